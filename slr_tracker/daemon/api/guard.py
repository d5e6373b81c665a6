"""Who may call. Loopback alone keeps no web page out: any page in the operator's browser can post to it."""

import base64
import binascii
import ipaddress
import re
import secrets
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")
LARGEST_BODY_BYTES = 1_000_000
"""Of anything but an orbit file."""
_PAGE_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, names: tuple[str, ...]) -> None:
        self._app, self._token, self._names = app, token, {"localhost", *map(str.lower, names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                # The reference page has a script of its own in it.
                policy = "frame-ancestors 'none'" if scope["path"] == "/docs" else _PAGE_POLICY
                headers.update({"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"})
                headers.update({"Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-cache"})
            await send(message)

        if (refusal := self._refusal(scope)) is None:
            await self._app(scope, receive, send_guarded)
        elif scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        else:
            # The browser's own prompt would freeze a console that is open, which says for itself what is wrong.
            may_ask = refusal[0] == 401 and "x-console" not in Headers(scope=scope)
            ask = {"WWW-Authenticate": 'Basic realm="slr-tracker", charset="UTF-8"'} if may_ask else None
            await JSONResponse({"detail": refusal[1]}, refusal[0], ask)(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return 403, "foreign Host; use this computer's address, or list the name in api.names"
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return 403, "foreign Origin"
        if self._token and not secrets.compare_digest(_credentials(headers)[1], self._token.encode()):
            return 401, "give the token as `Authorization: Bearer TOKEN`, or in a browser as the password"
        if scope["path"] != "/api/v1/predictions" and int(headers.get("content-length", 0)) > LARGEST_BODY_BYTES:
            return 413, "the body is larger than 1 MB"
        return None

    def _is_ours(self, host: str) -> bool:
        """A name can be made to point here by anyone; a number cannot."""
        if not (match := _HOST.fullmatch(host)):
            return False
        try:
            return ipaddress.ip_address(match[1] or match[2]).is_loopback or bool(self._token)
        except ValueError:
            return match[2] in self._names


def _credentials(headers: Headers) -> tuple[str, bytes]:
    """The user's name, if any, and the secret."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return "", given.strip().encode()
    try:
        name, _, secret = base64.b64decode(given).partition(b":")
    except binascii.Error, ValueError:
        return "", b""
    return name.decode(errors="replace"), secret


async def _who(request: HTTPConnection) -> str:
    """The name is the caller's own word; the address is not."""
    name, secret = _credentials(request.headers)
    name = unquote(request.headers.get("x-operator", "")) or name
    # Somebody may have typed the token into both fields.
    name = "" if secret and secret.decode(errors="replace") in name else "".join(filter(str.isprintable, name))[:60]
    address = request.client.host if request.client else "unknown"
    return f"{name} ({address})" if name else address


Who = Annotated[str, Depends(_who)]
