"""Plain frames made far faster than the tracker can work on them, for timing it."""

import math

import numpy as np

_WIDTH_PX, _REACH_PX = 1.6, 7
_DRIFT_PX_S = 60 - 25j


class QuickSky:
    def __init__(self, side_px: int, bits: int = 16, stars_per_mpx: float = 30, seed: int = 1) -> None:
        self.side_px, self._rng = side_px, np.random.default_rng(seed)
        dtype, sky_adu, self._noise_adu = (np.uint16, 1000, 12) if bits == 16 else (np.uint8, 40, 3)
        # Each frame is another stretch of one long run of noise.
        noise = self._rng.standard_normal(side_px**2 + 2**21, np.float32)
        self._noise = (sky_adu + self._noise_adu * noise).round().astype(dtype)
        count = max(round(stars_per_mpx * side_px**2 / 1e6), 3)
        self._stars_px = self._rng.uniform(0, side_px, (count, 2)) @ [1, 1j]
        self._snrs = 6 / self._rng.uniform(0.03, 1, count)

    def frame(
        self, time_s: float, target_px: complex, snr: float, clear_share: float = 1.0, shift_px: complex = 0j
    ) -> np.ndarray:
        side, first = self.side_px, self._rng.integers(2**21)
        pixels = self._noise[first : first + side**2].reshape(side, side).copy()
        places = np.append(self._stars_px + _DRIFT_PX_S * time_s, target_px) + shift_px
        around = np.arange(-_REACH_PX, _REACH_PX + 1)
        x, y = places.real[:, None] % side, places.imag[:, None] % side
        columns, rows = np.rint(x).astype(int) + around, np.rint(y).astype(int) + around
        across, down = (np.exp(-0.5 * (apart / _WIDTH_PX) ** 2) for apart in (columns - x, rows - y))
        peaks_adu = np.append(self._snrs, snr) * clear_share * self._noise_adu / (math.sqrt(math.pi) * _WIDTH_PX)
        light = peaks_adu[:, None, None] * down[:, :, None] * across[:, None, :]
        where = rows[:, :, None] % side, columns[:, None, :] % side
        # The target is drawn last and alone, so that no star's square covers it.
        for some in (slice(-1), slice(-1, None)):
            part = where[0][some], where[1][some]
            pixels[part] = np.minimum(pixels[part] + light[some].round(), 256**pixels.itemsize - 1)
        return pixels
