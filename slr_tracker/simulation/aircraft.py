"""An aircraft at night: a rigid group of lamps, one of which flashes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Aircraft:
    passes_px: tuple[float, float]
    passes_s: float
    """When it is at `passes_px`."""
    drift_px_s: tuple[float, float]
    lamps: tuple[tuple[float, float, float], ...] = ((-8, 0, 40), (8, 0, 40))
    """Each as x and y from the strobe in pixels, and its signal-to-noise ratio."""
    strobe_snr: float = 200.0
    strobe_period_s: float = 1.0

    def lights(self, time_s: float, exposure_s: float) -> list[tuple[float, float, float, bool]]:
        """Place, ratio and whether it is steady, for each light in the exposure centred on `time_s`."""
        lights = [(*self._place(time_s, x, y), snr, True) for x, y, snr in self.lamps]
        flash_s = time_s + exposure_s / 2 - (time_s + exposure_s / 2 - self.passes_s) % self.strobe_period_s
        while flash_s > time_s - exposure_s / 2:
            lights.append((*self._place(flash_s, 0, 0), self.strobe_snr, False))
            flash_s -= self.strobe_period_s
        return lights

    def _place(self, time_s: float, x: float, y: float) -> tuple[float, float]:
        since_s = time_s - self.passes_s
        return self.passes_px[0] + x + self.drift_px_s[0] * since_s, self.passes_px[1] + y + self.drift_px_s[
            1
        ] * since_s
