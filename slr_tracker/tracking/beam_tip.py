"""Follow the tip of the laser's backscatter: slowly, and not at all while it cannot be trusted."""

import math
from dataclasses import dataclass, field

import numpy as np

from slr_tracker.detection.beam import Beam, find_beam
from slr_tracker.detection.imaging.tiles import window_around
from slr_tracker.wire.packing import Image

_WINDOW_PX = 256
_SAMPLE_EVERY_S = 0.1
_AGREE_PX = 3.0
_GAIN, _LARGEST_MOVE_PX = 0.15, 0.5
_SATELLITE_REACH_PX = 14.0


@dataclass
class BeamTip:
    tip_px: complex | None = None
    following: bool = False
    """False while the tip is frozen."""
    _centre_px: complex = 0j
    _pictures: list[Image] = field(default_factory=list)
    _recent: list[complex] = field(default_factory=list)
    _time_s: float = -math.inf

    def add(self, pixels: np.ndarray, time_s: float, near_px: complex, satellite_px: complex | None) -> None:
        """Looks within 128 px of the last tip, or at first of `near_px`."""
        if time_s - self._time_s < 0.9 * _SAMPLE_EVERY_S:
            return
        self._time_s = time_s
        if not self._pictures:
            self._centre_px = near_px if self.tip_px is None else self.tip_px
        window = window_around(pixels.shape, self._centre_px.real, self._centre_px.imag, _WINDOW_PX)
        self._pictures.append(np.nan_to_num(pixels[window].astype(np.float32), posinf=0, neginf=0))
        if len(self._pictures) == 5:
            # The median loses the stars.
            picture, self._pictures = np.sort(self._pictures, axis=0)[2], []
            origin_px = complex(window[1].start, window[0].start)
            beam = find_beam(picture, None if satellite_px is None else satellite_px - origin_px)
            self.following = beam is not None and self._follow(
                Beam(beam.tip_px + origin_px, beam.direction), satellite_px
            )

    def _follow(self, beam: Beam, satellite_px: complex | None) -> bool:
        self._recent = [*self._recent[-3:], beam.tip_px]
        middle_px = sum(self._recent) / len(self._recent)
        steady = len(self._recent) == 4 and all(abs(tip - middle_px) < _AGREE_PX for tip in self._recent)
        crowded = satellite_px is not None and abs(satellite_px - beam.tip_px) < _SATELLITE_REACH_PX
        if self.tip_px is None:
            if steady:
                self.tip_px = middle_px
            return steady
        move = (beam.tip_px - self.tip_px) / beam.direction
        if crowded:
            # The satellite lengthens the beam. Following that would push the satellite on, and the tip again.
            move = complex(0, move.imag)
        if move.real < -_AGREE_PX or (abs(move) > _AGREE_PX and not steady):
            return False
        move *= _GAIN
        self.tip_px += beam.direction * move / max(abs(move) / _LARGEST_MOVE_PX, 1)
        return True
