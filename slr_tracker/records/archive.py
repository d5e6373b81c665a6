"""A folder as a ZIP file, a piece at a time, since a recording may be larger than the memory."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PIECE_BYTES = 1 << 20


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self._waiting = bytearray()

    def write(self, data: Any) -> int:
        self._waiting += data
        return len(data)

    def take(self) -> bytes:
        taken, self._waiting = self._waiting, bytearray()
        return bytes(taken)


def zipped(folder: Path) -> Iterator[bytes]:
    """Not compressed, which would take a core from the loop. Links are left out, as they may lead anywhere."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for path in sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
            about = zipfile.ZipInfo.from_file(path, path.relative_to(folder.parent), strict_timestamps=False)
            with path.open("rb") as file, archive.open(about, "w") as member:
                while piece := file.read(_PIECE_BYTES):
                    member.write(piece)
                    yield pipe.take()
    yield pipe.take()
