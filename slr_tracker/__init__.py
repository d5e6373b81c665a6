"""Finds a satellite in camera frames and steers a laser ranging telescope onto it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slr_tracker.errors import Refusal

if TYPE_CHECKING:
    from slr_tracker.session.loading import detect
    from slr_tracker.session.session import Session

__version__ = "0.3.0"
__all__ = ["Refusal", "Session", "__version__", "detect"]


def __getattr__(name: str) -> Any:
    """The core takes a second to load, which the client, training and --help have no use for."""
    if module := {"Session": "session", "detect": "loading"}.get(name):
        return getattr(import_module(f"slr_tracker.session.{module}"), name)
    raise AttributeError(f"module 'slr_tracker' has no attribute {name!r}")
