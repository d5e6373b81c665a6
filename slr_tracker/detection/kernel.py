"""Compile a function with numba, and keep the result for the next start."""

import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event

log = logging.getLogger(__name__)


class _Progress(event.Listener):  # type: ignore[misc]
    """Only what is not in the cache is compiled."""

    count = 0

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("slr_tracker"):
            if self.count % 20 == 0:
                log.info("compiling, once after installing; %d of about 100 functions are done", self.count)
            self.count += 1

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Progress())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """numba would not notice a change, or an upgrade, in another file that a kernel calls. So the name carries them.

    With `fastmath`, the last digits would differ between the run that compiles a kernel and later ones.
    """
    function.__qualname__ += f"_{_fingerprint(function.__module__.split('.')[1]):08x}"
    return njit(cache=True, nogil=True)(function)


@cache
def _fingerprint(folder: str) -> int:
    root = Path(__file__).parents[1]
    sources = (
        file.read_bytes() for name in sorted({"detection", folder}) for file in sorted((root / name).rglob("*.py"))
    )
    return zlib.crc32(b"".join(source for source in sources if b"@kernel" in source or b"numba" in source))
