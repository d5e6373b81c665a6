"""A picture as a file or a camera gives it, before it is known when it arrived."""

from typing import NamedTuple

import numpy as np

from slr_tracker.detection.imaging.mosaic import level_mosaic
from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame

LARGEST_PICTURE_PX = 128_000_000
LONGEST_EXPOSURE_S = 86_400.0


class Picture(NamedTuple):
    pixels: np.ndarray
    stamp_ns: int | None = None
    """UTC, as a rule of the start of the exposure."""
    exposure_s: float = 0.0
    binning: tuple[int, int] | None = None
    origin_px: tuple[int, int] | None = None
    bayer: bool = False
    time_source: str = "header"
    """`header`; `command` if the stamp is when we ordered the exposure; `arrival` if there never is one."""
    bottom_up: bool = False

    def levelled(self) -> np.ndarray:
        """The pixels in this computer's byte order, without the chequer of a colour mosaic."""
        pixels = np.ascontiguousarray(self.pixels, self.pixels.dtype.newbyteorder("="))
        return level_mosaic(pixels) if self.bayer else pixels

    def as_frame(self, number: int, arrived_ns: int) -> Frame:
        told = self.stamp_ns, self.exposure_s, self.binning, self.origin_px, self.time_source, self.bottom_up
        return Frame(self.levelled(), number, arrived_ns, *told)


def check_size(shape: tuple[int, ...], origin: str) -> None:
    height, width = shape[:2]
    if height * width > LARGEST_PICTURE_PX:
        raise Refusal(
            f"{origin}: {width} x {height} px is more than the limit of {LARGEST_PICTURE_PX // 10**6} megapixels"
        )


def grey(colour: np.ndarray, axis: int = 2) -> np.ndarray:
    return colour.mean(axis=axis, dtype=np.float32)
