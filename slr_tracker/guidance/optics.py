"""Between pixels and the sky, for whatever binning and subframe the camera is set to."""

import cmath
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slr_tracker.config.settings import OpticsSettings
from slr_tracker.messages import Frame, InhibitReason, Reason


class Scale(NamedTuple):
    """What one pixel along x and along y is on the sky, in arcseconds."""

    per_x: complex
    per_y: complex

    @classmethod
    def from_matrix(cls, matrix: tuple[tuple[float, float], tuple[float, float]]) -> Scale:
        (a, b), (c, d) = matrix
        return cls(complex(a, c), complex(b, d))

    @property
    def matrix(self) -> list[list[float]]:
        return [[self.per_x.real, self.per_y.real], [self.per_x.imag, self.per_y.imag]]

    @property
    def determinant(self) -> float:
        return (self.per_x.conjugate() * self.per_y).imag

    @property
    def arcsec_per_px(self) -> float:
        return math.sqrt(abs(self.determinant))

    @property
    def angle_deg(self) -> float:
        """From axis1 to the frame's x."""
        return math.degrees(cmath.phase(self.per_x + self.per_y * (1j if self.determinant < 0 else -1j)))

    def over(self, gain: Scale) -> Scale:
        """The scale on which the picture would have answered with a gain of 1."""
        return Scale(gain.to_px(self.per_x), gain.to_px(self.per_y))

    def to_sky[Pairs: (complex, np.ndarray)](self, move_px: Pairs) -> Pairs:
        return self.per_x * move_px.real + self.per_y * move_px.imag

    def to_px[Pairs: (complex, np.ndarray)](self, arcsec: Pairs) -> Pairs:
        return ((arcsec.conjugate() * self.per_y).imag + 1j * (self.per_x.conjugate() * arcsec).imag) / self.determinant

    def turned(self, angle_deg: float) -> Scale:
        turn = cmath.rect(1, math.radians(angle_deg))
        return Scale(self.per_x * turn, self.per_y * turn)


class Geometry(NamedTuple):
    """Which part of the sensor a frame shows. Cameras need not tell their binning or origin."""

    size_px: tuple[int, int]
    binning: tuple[int, int] | None
    origin_px: tuple[int, int] | None
    bottom_up: bool = False

    @classmethod
    def of(cls, frame: Frame) -> Geometry:
        return cls((frame.pixels.shape[1], frame.pixels.shape[0]), frame.binning, frame.origin_px, frame.bottom_up)

    def __str__(self) -> str:
        binned = f", binned {self.binning[0]} x {self.binning[1]}" if self.binning else ""
        origin = f", from {self.origin_px}" if self.origin_px else ""
        return f"{self.size_px[0]} x {self.size_px[1]} px{binned}{origin}{', bottom-up' * self.bottom_up}"


class Rebinning(NamedTuple):
    """From the pixels that the settings speak of to those of the frames."""

    zoom: complex = 1 + 1j
    shift_px: complex = 0j

    def length_px(self, move_px: complex) -> complex:
        return complex(move_px.real * self.zoom.real, move_px.imag * self.zoom.imag)

    def place_px(self, place_px: complex) -> complex:
        return self.length_px(place_px) + self.shift_px

    def scale(self, scale: Scale) -> Scale:
        return Scale(scale.per_x / self.zoom.real, scale.per_y / self.zoom.imag)


def settings_geometry(optics: OpticsSettings, first_seen: Geometry) -> Geometry:
    """What the settings leave out is taken from the first frame."""
    bottom_up = first_seen.bottom_up if optics.bottom_up is None else optics.bottom_up
    if optics.frame_px is not None:
        return Geometry(optics.frame_px, optics.binning, optics.origin_px, bottom_up)
    binning, origin_px = optics.binning or first_seen.binning, optics.origin_px or first_seen.origin_px
    return Geometry(first_seen.size_px, binning, origin_px, bottom_up)


@lru_cache(maxsize=4)
def rebinning(old: Geometry, new: Geometry) -> Rebinning | InhibitReason:
    """Exact, or else the mismatch: a frame of another size that does not say how it was cut could be either."""
    told_binning, told_origin = bool(old.binning and new.binning), bool(old.origin_px and new.origin_px)
    old_bins, new_bins = (old.binning, new.binning) if old.binning and new.binning else ((1, 1), (1, 1))
    old_at, new_at = (old.origin_px, new.origin_px) if old.origin_px and new.origin_px else ((0, 0), (0, 0))
    same_field = all(
        abs(old.size_px[k] * old_bins[k] - new.size_px[k] * new_bins[k]) < max(old_bins[k], new_bins[k]) for k in (0, 1)
    )
    # Whether the rows were turned over, or only the card, cannot be told.
    if old.bottom_up != new.bottom_up or not ((told_binning and told_origin) or (same_field and old_at == new_at)):
        detail = f"the frames are {new}, but [optics] is for {old}; undo that, or set optics.frame_px and aim_px"
        return InhibitReason(Reason.GEOMETRY, detail)
    if new.bottom_up and told_origin:
        # The origin is that of the last row then, so the rows count back from the far edge.
        old_at, new_at = (
            (at[0], -at[1] - each.size_px[1] * bins[1])
            for at, each, bins in ((old_at, old, old_bins), (new_at, new, new_bins))
        )
    shifts = ((old_at[k] - new_at[k] + (old_bins[k] - new_bins[k]) / 2) / new_bins[k] for k in (0, 1))
    return Rebinning(complex(old_bins[0] / new_bins[0], old_bins[1] / new_bins[1]), complex(*shifts))


def field_turn_deg(optics: OpticsSettings, pointing_deg: tuple[float, float] | None) -> float | InhibitReason:
    """How far the picture has turned from what it would be at azimuth and elevation 0, at a Nasmyth or coudé focus."""
    if not (optics.turns_with_azimuth or optics.turns_with_elevation):
        return 0.0
    if pointing_deg is None:
        detail = "the picture turns with the mount, whose position is unknown; choose a target or set station.address"
        return InhibitReason(Reason.GEOMETRY, detail)
    return optics.turns_with_azimuth * pointing_deg[0] + optics.turns_with_elevation * pointing_deg[1]
