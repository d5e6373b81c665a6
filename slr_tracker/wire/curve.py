"""CURVE, ZeroMQ's encryption, on both ends of a socket."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import zmq
from zmq.auth.certs import load_certificate

from slr_tracker.errors import Refusal


class Keys(NamedTuple):
    public: bytes
    secret: bytes
    peers: tuple[bytes, ...]
    """The server that we call, or all who may call us."""

    @classmethod
    def load(cls, secret_key: str | Path | None, peers: Iterable[str | Path | None]) -> Keys | None:
        """None unless both an own key and a peer are named."""
        named = [peer for peer in peers if peer]
        if not (secret_key and named):
            return None
        public, secret = _read(Path(secret_key))
        if secret is None:
            raise Refusal(f"{secret_key}: holds no secret key; give the file that ends in .key_secret")
        files = [
            file for peer in map(Path, named) for file in (sorted(peer.glob("*.key")) if peer.is_dir() else [peer])
        ]
        return cls(public, secret, tuple(_read(file)[0] for file in files))

    def __repr__(self) -> str:
        return f"Keys({self.public!r})"

    def call_with(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = self.public, self.secret, self.peers[0]

    def serve_with(self, socket: zmq.Socket[bytes], resources: ExitStack) -> None:
        """Without an authenticator, CURVE admits anyone who knows the server's public key."""
        from zmq.auth.thread import ThreadAuthenticator

        authenticator = ThreadAuthenticator(socket.context)
        authenticator.configure_curve_callback("*", self)
        authenticator.start()
        resources.callback(authenticator.stop)
        socket.curve_secretkey, socket.curve_server = self.secret, True

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self.peers


def _read(path: Path) -> tuple[bytes, bytes | None]:
    try:
        public, secret = load_certificate(path)
    except OSError, ValueError:
        public = secret = b""
    if len(public) != 40 or (secret is not None and len(secret) != 40):
        raise Refusal(f"{path}: missing, unreadable or not a CURVE key file; `slr-tracker keys` makes them")
    return public, secret
