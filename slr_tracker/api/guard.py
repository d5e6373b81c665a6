"""Keep web pages out. Loopback alone does not: any page in the operator's browser can post to it."""

import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_OWN_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)


class OwnOriginOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _OWN_HOST.fullmatch(host):
            await JSONResponse({"detail": "foreign Host; use 127.0.0.1 or localhost"}, 403)(scope, receive, send)
        elif headers.get("origin", f"http://{host}") != f"http://{host}":
            await JSONResponse({"detail": "foreign Origin"}, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)
