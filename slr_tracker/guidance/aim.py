"""Where in the frame the satellite should be held, and what a pixel is on the sky just now."""

from dataclasses import dataclass, field
from typing import Any

from slr_tracker.config.settings import OpticsSettings
from slr_tracker.guidance.optics import Geometry, Rebinning, Scale, field_turn_deg, rebinning, settings_geometry
from slr_tracker.messages import InhibitReason, Reason
from slr_tracker.tracking.beam_tip import BeamTip

_NO_SCALE = InhibitReason(Reason.UNCALIBRATED, "optics.arcsec_per_px is not set; run `slr-tracker calibrate`")
_NO_AIM_PX = InhibitReason(Reason.UNCALIBRATED, 'optics.aim_px is not set; set it, or set optics.aim = "beam"')
_NO_BEAM = InhibitReason(Reason.NO_AIM, "the tip of the beam has not been found within 128 px of optics.aim_px")


def missing_calibration(optics: OpticsSettings) -> InhibitReason | None:
    if optics.arcsec_per_px is None:
        return _NO_SCALE
    return _NO_AIM_PX if optics.aim_px is None and optics.aim == "fixed" else None


@dataclass
class Aim:
    beam: BeamTip = field(default_factory=BeamTip)
    nudge_arcsec: complex = 0j
    """What the operator has added during this pass."""
    geometry: Geometry | None = None
    scale: Scale | None = None
    fixed_px: complex = 0j
    """The configured pixel, or the middle of the frame."""
    place_px: complex | None = None
    is_set: bool = False
    """Otherwise `place_px` only stands in for an aim point."""
    inhibit: InhibitReason | None = None
    _first_seen: Geometry | None = None
    _rebinning: Rebinning | InhibitReason = Rebinning()

    def update(
        self,
        optics: OpticsSettings,
        geometry: Geometry,
        pointing_deg: tuple[float, float] | None,
        point_ahead_arcsec: complex,
        flipped: bool = False,
    ) -> None:
        self.beam = self.beam if geometry == self.geometry else BeamTip()
        self.geometry, self._first_seen = geometry, self._first_seen or geometry
        self._rebinning = rebinning(settings_geometry(optics, self._first_seen), geometry)
        rebinned, (width, height) = self._rebinning, geometry.size_px
        self.scale, self.is_set = None, False
        self.place_px = self.fixed_px = complex(width - 1, height - 1) / 2
        if isinstance(rebinned, InhibitReason):
            self.inhibit = missing_calibration(optics) or rebinned
            return
        if optics.aim_px is not None:
            self.fixed_px = rebinned.place_px(complex(*optics.aim_px))
        tip_px = self.beam.tip_px if optics.aim == "beam" else self.fixed_px
        self.place_px = (self.fixed_px if tip_px is None else tip_px) + rebinned.length_px(complex(*optics.trim_px))
        self.is_set = (tip_px if optics.aim == "beam" else optics.aim_px) is not None
        turn_deg = field_turn_deg(optics, pointing_deg)
        if optics.arcsec_per_px is not None and not isinstance(turn_deg, InhibitReason):
            self.scale = rebinned.scale(Scale.from_matrix(optics.arcsec_per_px)).turned(turn_deg + 180 * flipped)
            # The beam must lead, so the spot is held behind its axis.
            self.place_px -= self.scale.to_px(point_ahead_arcsec + self.nudge_arcsec)

        self.inhibit = missing_calibration(optics) or (turn_deg if isinstance(turn_deg, InhibitReason) else None)
        if not self.inhibit and tip_px is None:
            self.inhibit = _NO_BEAM
        if not self.inhibit and not (0 <= self.place_px.real <= width - 1 and 0 <= self.place_px.imag <= height - 1):
            self.inhibit = InhibitReason(
                Reason.GEOMETRY, f"the aim point lies outside the frame of {geometry}; see optics.aim_px"
            )

    @property
    def mismatch(self) -> InhibitReason | None:
        return self._rebinning if isinstance(self._rebinning, InhibitReason) else None

    def trim_to(self, optics: OpticsSettings, place_px: complex) -> dict[str, Any]:
        """The change of settings that makes this pixel the aim point, the operator's nudges included."""
        assert self.place_px is not None
        move_px = place_px - self.place_px - (self.scale.to_px(self.nudge_arcsec) if self.scale else 0)
        self.nudge_arcsec, self.place_px = 0j, place_px
        return self.trim_by(optics, move_px)

    def trim_by(self, optics: OpticsSettings, move_px: complex) -> dict[str, Any]:
        return {"trim_px": _rounded(complex(*optics.trim_px) + self._unbinned(move_px))}

    def move_to(self, optics: OpticsSettings, place_px: complex) -> dict[str, Any]:
        """The change of settings that makes this pixel the aim point: the first time `aim_px`, and then its trim."""
        assert isinstance(self._rebinning, Rebinning) and self.place_px is not None
        change = self.trim_to(optics, place_px)
        if optics.aim_px is None and optics.aim == "fixed":
            axis_px = self._unbinned(self.fixed_px - self._rebinning.shift_px) + complex(*change["trim_px"])
            return {"aim_px": _rounded(axis_px), "trim_px": [0.0, 0.0]}
        return change

    def _unbinned(self, move_px: complex) -> complex:
        assert isinstance(self._rebinning, Rebinning)
        return complex(move_px.real / self._rebinning.zoom.real, move_px.imag / self._rebinning.zoom.imag)

    def recalibrated(self, optics: OpticsSettings, scale: Scale) -> dict[str, Any]:
        """The change of settings that stores a scale measured on the present frames, and ties it to them."""
        assert self.geometry is not None
        change: dict[str, Any] = {"arcsec_per_px": [[round(value, 6) for value in row] for row in scale.matrix]}
        change |= dict(zip(("frame_px", "binning", "origin_px", "bottom_up"), self.geometry, strict=True))
        if isinstance(self._rebinning, Rebinning) and self._rebinning != Rebinning():
            change["trim_px"] = _rounded(self._rebinning.length_px(complex(*optics.trim_px)))
            change["aim_px"] = optics.aim_px and _rounded(self.fixed_px)
        return change


def _rounded(pair: complex) -> list[float]:
    return [round(pair.real, 3), round(pair.imag, 3)]
