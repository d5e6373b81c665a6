"""Compile a function with numba, and keep the result for the next start."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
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
