"""Reading files as editors save them, and writing them whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def replacing(path: Path, content: bytes) -> Iterator[None]:
    """Write a draft, and put it in the file's place in one step if the block succeeds."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield
        draft.replace(path)
    finally:
        if draft.is_file():
            draft.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path, content):
        pass
