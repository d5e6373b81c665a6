"""The settings file. Saving changes only the keys that changed, and keeps the operator's comments."""

import json
import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from slr_tracker.config.plugins import check_kind
from slr_tracker.config.settings import Settings, every_key, merged, validate
from slr_tracker.errors import Refusal
from slr_tracker.files import decode, read_bytes, replacing

_LARGEST_BYTES = 1_000_000


def load_settings(path: Path) -> Settings:
    return _load(path)[0]


def load_changes(path: Path) -> dict[str, Any]:
    """Only the keys that the file sets."""
    settings, values = _load(path)
    checked = settings.model_dump()
    return {section: {key: checked[section][key] for key in keys} for section, keys in values.items()}


def _load(path: Path) -> tuple[Settings, dict[str, Any]]:
    """Paths in the file count from its own folder, so that it works from wherever the daemon is started."""
    values = _parse(path, read_bytes(path, _LARGEST_BYTES)).unwrap()
    try:
        settings = validate(values)
        check_kind(settings.source.kind, "source.kind")
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from None
    absolute: dict[str, dict[str, str]] = {}
    model_file = [("detector", "model")] if settings.detector.model.lower().endswith(".onnx") else []
    for section, key in [marked[:2] for marked in every_key("path")] + model_file:
        if isinstance(value := getattr(getattr(settings, section), key), str):
            absolute.setdefault(section, {})[key] = str(path.absolute().parent / os.path.expanduser(value))  # noqa: PTH111
    return merged(settings, absolute), values


def _parse(path: Path, content: bytes) -> tomlkit.TOMLDocument:
    text = decode(content, str(path))
    try:
        return tomlkit.parse(text)
    except (TOMLKitError, RecursionError) as error:
        line = "".join(text.splitlines()[getattr(error, "line", 1) - 1 :][:1]).partition("#")[0]
        raise Refusal(f"{path}: not valid TOML: {error}{_hint(line)}") from None


def _hint(line: str) -> str:
    if "\\" in line:
        return "; write a Windows path in single quotes, as in 'C:\\frames'"
    if any(mark in line for mark in "“”‘’\xa0\N{MINUS SIGN}"):
        return "; the line has typographic quotes, minus signs or spaces: type plain ones"
    return (
        "; text needs quotes, numbers a decimal point and no unit, and switches are true or false"
        if "=" in line
        else ""
    )


@contextmanager
def saving(path: Path, changes: dict[str, Any]) -> Iterator[None]:
    """Prepare the changed file, and put it in place in one step if the block succeeds."""
    path = path.resolve()
    document = _parse(path, content := read_bytes(path, _LARGEST_BYTES))
    _apply(document, changes)
    try:
        with replacing(path, document.as_string().encode(json.detect_encoding(content), "surrogateescape")):
            yield
    except OSError as error:
        raise Refusal(f"{path}: the settings cannot be saved: {error.strerror}") from None


def _apply(table: MutableMapping[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, dict):
            if not isinstance(table.get(key), MutableMapping):
                table[key] = {}
            _apply(table[key], value)
        else:
            table[key] = list(value) if isinstance(value, tuple) else value
