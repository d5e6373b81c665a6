"""Automatic exposure. A faint satellite wants all the light it can get, so only a bright sky shortens it."""

import numpy as np

_WANTED_SHARE, _TOLERANCE = 0.25, 1.3
_SHORTEST_S = 1e-5


class AutoExposure:
    def __init__(self) -> None:
        self._ceiling_adu: float | None = None

    def adjust_s(self, pixels: np.ndarray, exposure_s: float, longest_s: float, full_scale_adu: float | None) -> float:
        sample = pixels[:: max(len(pixels) // 48, 1), :: max(pixels.shape[1] // 48, 1)]
        sky_adu, top_adu = float(np.median(sample)), float(sample.max())
        if sky_adu == top_adu >= 255:
            # Twelve bits are often sent as sixteen; only a saturated sky shows the true range.
            self._ceiling_adu = top_adu
        elif self._ceiling_adu and top_adu > self._ceiling_adu:
            self._ceiling_adu = None
        ceiling_adu = self._ceiling_adu or full_scale_adu or (255 if pixels.dtype == np.uint8 else 65535)
        factor = min(_WANTED_SHARE * ceiling_adu / sky_adu, 2.0) if sky_adu > 0 else 2.0
        if 1 / _TOLERANCE < factor < _TOLERANCE:
            factor = 1.0
        return min(max(exposure_s * factor, _SHORTEST_S), longest_s)
