"""The ways in which a terminal or a service manager asks a process to end."""

import signal
from typing import Any

_NAMES = "SIGINT", "SIGTERM", "SIGBREAK"
"""The last is Windows' Ctrl+Break."""


def on_stop(handler: Any) -> None:
    for name in _NAMES:
        if number := getattr(signal, name, None):
            signal.signal(number, handler)
