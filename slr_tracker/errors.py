"""The one kind of error that is meant for users."""

import importlib
from typing import Any


class Refusal(Exception):
    """Input that cannot be used. The text is one line that names the file or key and the cause."""


class NotFound(Refusal):
    pass


def import_extra(module: str, extra: str) -> Any:
    """A library that only some stations need."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Refusal(f"this needs the `{extra}` extra: pip install '.[{extra}]' in slr-tracker's folder") from None
