"""Frames from files and folders on disk."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.sources.picture import Picture, check_size
from slr_tracker.sources.text import read_bytes

_FITS_NAME = re.compile(r"[^.].*\.((fits?|fts)(\.gz|\.fz)?|fz)", re.IGNORECASE)
_PICTURE_NAME = re.compile(r"[^.].*\.(png|tiff?|jpe?g|bmp)", re.IGNORECASE)


def is_fits_file(path: Path) -> bool:
    return bool(_FITS_NAME.fullmatch(path.name))


def is_frame_file(path: Path) -> bool:
    return is_fits_file(path) or bool(_PICTURE_NAME.fullmatch(path.name))


def natural_order(path: Path) -> list[int | str]:
    """Puts frame 9 before frame 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", path.name.casefold()))]


def frame_files(path: Path) -> list[Path]:
    """The file itself, or the frame files in a folder. Previews saved beside FITS files are not more frames."""
    if not path.is_dir():
        return [path]
    found = sorted((file for file in path.iterdir() if is_frame_file(file) and file.is_file()), key=natural_order)
    if not found:
        raise Refusal(f"{path}: holds no FITS, PNG, TIFF, JPEG or BMP files")
    return list(filter(is_fits_file, found)) or found


def read_pictures(path: Path, keep_colour: bool = False) -> Iterator[Picture]:
    """In grey, or with `keep_colour` as (rows, columns, RGB) where the file is a colour photograph."""
    if _PICTURE_NAME.fullmatch(path.name):
        yield _read_plain(path, keep_colour)
    else:
        # Imported late: a daemon on a camera stream need not pay for astropy.
        from slr_tracker.sources.fits import read_fits

        yield from read_fits(path)


def _read_plain(path: Path, keep_colour: bool) -> Picture:
    content = read_bytes(path, 2_000_000_000)
    if content.startswith(b"\x89PNG") and len(content) >= 24:
        check_size(struct.unpack(">II", content[16:24])[::-1], str(path))
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise Refusal(f"{path}: not a picture, or cut short")
    check_size(pixels.shape, str(path))
    if pixels.ndim == 3:
        pixels = (
            cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if keep_colour else pixels[..., :3].mean(axis=2, dtype=np.float32)
        )
    return Picture(pixels)
