"""What happens to the counts between the converter and the file."""

from dataclasses import dataclass

import numpy as np

from slr_tracker.simulation.lettering import Caption


@dataclass(frozen=True)
class Readout:
    border_px: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Zeros at the left, top, right and bottom. Wide ones leave a subframe."""
    captions: tuple[Caption, ...] = ()
    snow_chance: float = 0.0
    """The share of frames that a broken transfer replaces with random counts."""
    jpeg_quality: int | None = None
    """For 8 bits only."""
    padding_bits: int = 0
    """Zeros below the converter's bits: 4 puts 12 bits in the top of 16."""
    signed: bool = False
    """The upper half of the range reads as negative."""

    def deliver(self, counts: np.ndarray, bits: int, time_s: float, rng: np.random.Generator) -> np.ndarray:
        """`counts` are floats within the range of `bits`, and are overwritten."""
        if self.snow_chance and rng.random() < self.snow_chance:
            counts[:] = rng.integers(2**bits, size=counts.shape)
        left, top, right, bottom = self.border_px
        sky_adu = float(np.median(counts[::8, ::8])) if self.captions else 0.0
        counts[:top] = counts[counts.shape[0] - bottom :] = counts[:, :left] = counts[:, counts.shape[1] - right :] = 0
        for caption in self.captions:
            caption.burn(counts, time_s, sky_adu, 2**bits - 1)
        pixels = (np.rint(counts) * 2**self.padding_bits).astype(
            np.uint8 if bits + self.padding_bits == 8 else np.uint16
        )
        if self.jpeg_quality:
            pixels = _compressed(pixels, self.jpeg_quality)
        return pixels.view(f"i{pixels.itemsize}") if self.signed else pixels


def _compressed(pixels: np.ndarray, quality: int) -> np.ndarray:
    # Imported late: the simulator otherwise does without OpenCV.
    import cv2

    _, packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))
