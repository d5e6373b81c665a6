"""Settings of the process that make frames quicker to work on."""

import ctypes
from contextlib import suppress

import cv2

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # Its threads would compete with the camera and the API for a second core.
    cv2.setNumThreads(1)
    # glibc gives large blocks back to the system, and the next frame then pays for every page again.
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
