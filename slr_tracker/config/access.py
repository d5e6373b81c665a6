"""Where the API is, and the secrets that open it."""

import os
import secrets
from pathlib import Path

from slr_tracker.config.settings import ApiSettings
from slr_tracker.errors import Refusal
from slr_tracker.files import decode, read_bytes

_SHORTEST_TOKEN = 16


def api_url(api: ApiSettings) -> str:
    """As seen from this computer."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(api.host, api.host)
    return f"http{'s' * bool(api.tls_certificate)}://{f'[{host}]' if ':' in host else host}:{api.port}"


def read_token(api: ApiSettings) -> str | None:
    if api.token_file is None:
        return None
    token = decode(read_bytes(Path(api.token_file), 4096), api.token_file).strip()
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise Refusal(f"api.token_file: should hold one line of at least {_SHORTEST_TOKEN} plain characters")
    return token


def make_keys(folder: Path, clients: list[str]) -> None:
    """A token, the daemon's keys, and keys for each client. What exists is left as it is."""
    from zmq.auth.certs import create_certificates

    if odd := [name for name in clients if not name.replace("-", "").replace("_", "").isalnum() or name == "daemon"]:
        raise Refusal(f"{odd[0]!r}: a client's name is letters, digits and dashes, and not `daemon`")
    before = os.umask(0o077)
    try:
        # Windows has no umask, but makes a folder with this mode private.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / "allowed").mkdir(exist_ok=True)
        if not (folder / "token").exists():
            (folder / "token").write_text(secrets.token_urlsafe(32) + "\n")
        for name in ("daemon", *clients):
            if not (folder / f"{name}.key_secret").exists():
                public = Path(create_certificates(folder, name)[0])
                if name != "daemon":
                    public.replace(folder / "allowed" / public.name)
    finally:
        os.umask(before)
