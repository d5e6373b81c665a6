"""What the station has said of its camera: a dark frame, a flat field and a mask, all optional."""

from dataclasses import dataclass

import numpy as np

from slr_tracker.detection.imaging.whiten import unwrap
from slr_tracker.errors import Refusal
from slr_tracker.wire.packing import Pixels

WHOLE = (slice(0, None), slice(0, None))


@dataclass(frozen=True)
class SensorCorrections:
    dark: Pixels | None = None
    gain: Pixels | None = None
    """The reciprocal of the flat field."""
    mask: Pixels | None = None
    """Not 0 where there is never sky."""

    @classmethod
    def from_frames(
        cls, dark: np.ndarray | None, flat: np.ndarray | None, mask: np.ndarray | None = None
    ) -> "SensorCorrections":
        gain = None
        if flat is not None:
            level = np.nanmedian(flat)
            if not level > 0:
                raise Refusal("camera.flat: the frame is dark; give one of an evenly lit field")
            # NaN marks pixels that see too little light to be corrected; they count as sky.
            gain = (level / np.where(flat > 0.05 * level, flat, np.nan)).astype(np.float32)
        return cls(
            None if dark is None else dark.astype(np.float32),
            gain,
            None if mask is None else (mask != 0).view(np.uint8),
        )

    def check(self, shape: tuple[int, ...]) -> None:
        for key, frame in (("camera.dark", self.dark), ("camera.flat", self.gain), ("camera.mask", self.mask)):
            if frame is not None and frame.shape != shape:
                raise Refusal(
                    f"the frame is {shape[1]} x {shape[0]} px but {key} is {frame.shape[1]} x {frame.shape[0]}"
                )

    def apply(self, pixels: np.ndarray, window: tuple[slice, slice] = WHOLE) -> np.ndarray:
        pixels = unwrap(pixels[window])
        if self.dark is not None:
            pixels = pixels - self.dark[window]
        return pixels if self.gain is None else pixels * self.gain[window]
