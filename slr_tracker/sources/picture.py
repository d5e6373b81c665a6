"""A picture as a file or a stream gives it, before it is known when it arrived."""

from typing import NamedTuple

import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame

LARGEST_PICTURE_PX = 128_000_000
LONGEST_EXPOSURE_S = 86_400.0


class Picture(NamedTuple):
    pixels: np.ndarray
    stamp_ns: int | None = None
    exposure_s: float = 0.0
    binning: tuple[int, int] | None = None
    origin_px: tuple[int, int] | None = None

    def as_frame(self, number: int, arrived_ns: int) -> Frame:
        return Frame(self.pixels, number, arrived_ns, self.stamp_ns, self.exposure_s, self.binning, self.origin_px)


def check_size(shape: tuple[int, ...], origin: str) -> None:
    height, width = shape[:2]
    if height * width > LARGEST_PICTURE_PX:
        raise Refusal(
            f"{origin}: {width} x {height} px is more than the limit of {LARGEST_PICTURE_PX // 10**6} megapixels"
        )
