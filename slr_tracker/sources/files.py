"""Frames from files and folders on disk."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.files import read_bytes
from slr_tracker.sources.picture import LARGEST_PICTURE_PX, Picture, check_size, grey
from slr_tracker.sources.ser import read_ser
from slr_tracker.sources.video import read_video

_ENDINGS = {
    "fits": r"(?:fits?|fts)(?:\.gz|\.fz)?|fz",
    "ser": "ser",
    "picture": "png|tiff?|jpe?g|bmp",
    "video": "avi|mp4|m4v|mkv|mov|webm|nut|mpe?g|m2?ts|ts",
}
"""The best first: previews and time-lapse films saved beside the real frames are not more frames."""
_NAME = re.compile(r"[^.].*\.(?:{})".format("|".join(f"(?P<{k}>{e})" for k, e in _ENDINGS.items())), re.IGNORECASE)
_PAGES_BYTES = 200_000_000


def file_kind(name: str) -> str | None:
    match = _NAME.fullmatch(name)
    return match.lastgroup if match else None


def natural_order(path: Path) -> list[int | str]:
    """Puts frame 9 before frame 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", str(path).casefold()))]


def frame_files(path: Path) -> list[Path]:
    """The file itself; or the frame files in a folder or, if it has none, in its subfolders."""
    if not path.is_dir():
        return [path]
    found: dict[str | None, list[Path]] = {}
    for folder, _, names in os.walk(path):
        for name in names:
            if kind := file_kind(name):
                found.setdefault(kind, []).append(Path(folder, name))
        if found and folder == str(path):
            break
    if not found:
        raise Refusal(f"{path}: holds no FITS, SER, PNG, TIFF, JPEG, BMP or video files")
    return sorted(next(found[kind] for kind in _ENDINGS if kind in found), key=natural_order)


def read_pictures(path: Path, keep_colour: bool = False) -> Iterator[Picture]:
    """At least one, in grey, or with `keep_colour` as (rows, columns, RGB) where the file is a colour photograph."""
    kind = file_kind(path.name)
    if kind == "picture":
        pictures = _read_plain(path, keep_colour)
    elif kind in ("ser", "video"):
        pictures = read_ser(path) if kind == "ser" else read_video(path)
    else:
        # Imported late: a daemon on a camera stream need not pay for astropy.
        from slr_tracker.sources.fits import read_fits

        pictures = read_fits(path)
    try:
        if (first := next(pictures, None)) is None:
            raise Refusal(f"{path}: holds no image")
        yield first
        yield from pictures
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from None


def _read_plain(path: Path, keep_colour: bool) -> Iterator[Picture]:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        for pixels in _tiff_pages(path) if path.suffix.lower().startswith(".tif") else [_decode(path)]:
            if pixels is None:
                raise Refusal(f"{path}: not a picture, or cut short")
            check_size(pixels.shape, str(path))
            if pixels.ndim == 3:
                pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if keep_colour else grey(pixels[..., :3])
            yield Picture(pixels, time_source="arrival")
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise Refusal(f"{path}: more than the limit of {LARGEST_PICTURE_PX // 10**6} megapixels") from None
        raise Refusal(f"{path}: not a picture, or cut short") from None


def _decode(path: Path) -> np.ndarray | None:
    return cv2.imdecode(np.frombuffer(read_bytes(path, 2_000_000_000), np.uint8), cv2.IMREAD_UNCHANGED)


def _tiff_pages(path: Path) -> Iterator[np.ndarray | None]:
    """A few at a time, since a stack may be larger than memory."""
    path.stat()
    first, count = 0, 1
    while pages := cv2.imreadmulti(str(path), first, count, flags=cv2.IMREAD_UNCHANGED)[1]:
        yield from pages
        first, count = first + len(pages), _PAGES_BYTES // pages[0].nbytes + 1
    if not first:
        yield None
