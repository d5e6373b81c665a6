"""Text files as editors save them."""

import json
from pathlib import Path

from slr_tracker.errors import Refusal


def read_bytes(path: Path, largest_bytes: int) -> bytes:
    try:
        if path.stat().st_size > largest_bytes:
            raise Refusal(f"{path}: larger than the limit of {largest_bytes / 1e6:g} MB")
        return path.read_bytes()
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from None


def decode(content: bytes, origin: str) -> str:
    """Bytes that are not Unicode, such as an old editor's degree sign in a comment, survive being saved again."""
    try:
        return content.decode(json.detect_encoding(content), "surrogateescape")
    except UnicodeError:
        raise Refusal(f"{origin}: not a text file") from None
