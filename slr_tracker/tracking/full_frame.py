"""Bring the table up to date with a frame: its target alone, from a small window, or all of it."""

import math
import statistics
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from slr_tracker.config.kinds import Place
from slr_tracker.detection.blobs import binned, excess_noise, filter_octaves, find_blobs
from slr_tracker.detection.classifier import Network
from slr_tracker.detection.imaging.sensor import SensorModel
from slr_tracker.detection.imaging.tiles import Window, window_around
from slr_tracker.detection.spot import NARROWEST_PX, USUAL_WIDTH_PX, WIDEST_PX, width_across
from slr_tracker.tracking.appearance import Appearances
from slr_tracker.tracking.explain import explain, remember
from slr_tracker.tracking.faint_search import FaintSearch
from slr_tracker.tracking.likelihood import BLOB_SNR
from slr_tracker.tracking.star_field import StarField
from slr_tracker.tracking.table import TrackTable
from slr_tracker.tracking.track import OUT_OF_QUESTION, Circumstances, Explanation, moved_px
from slr_tracker.tracking.update import advance
from slr_tracker.tracking.view import View
from slr_tracker.tracking.voters import SPOT_APPEARANCE, voters
from slr_tracker.wire.packing import LEFT_OUT, Given, Image, Owned

_SURROUNDINGS_PX = 640
"""While there is a target, a larger frame is searched only this far around it, so that the next frame never waits."""
_SLOW_ARCSEC_S, _SLOW_WIDTHS_PER_FRAME, _SLOW_PX_S = 10.0, 0.4, 8.0
"""The mount follows our satellite's orbit, so that is slow: on the sky or, while the scale is unknown, in pixels."""
_DRIFT_SHARES = 0.15, 0.6
"""Of the stars' speed: what is always slow, and what never is."""
_USUAL_DUTY = 0.7
"""The share of the time that a camera exposes, if it does not say."""
_CALM_SHARE = 0.125
"""A rim or a beam must not hide what lies elsewhere. In rougher parts, each blob is judged by the sky beside it."""
_SHAKE_DOUBT = 0.15
_SPARED_WIDTHS = 7.0
_WIDTHS = 25
"""So many measured widths are kept. Once there are, a new one is needed less often."""


@dataclass(kw_only=True)
class FullFrameDetector:
    _network: Given[Network]
    sensor: Owned[SensorModel]
    table: TrackTable
    field: StarField
    _appearances: Appearances
    _sides: tuple[Place, Place, Place, Place]
    """Top, bottom, left and right of the part of the frames that is searched."""
    time_s: float
    _mount_px: complex
    _widths_px: list[float]
    faint: Annotated[FaintSearch | None, LEFT_OUT] = None
    width_px: float | None = None
    """That of this camera's spots, once one has shown it."""
    saturated: bool = False
    _star_width_px: float = 0.0
    _excess: float = 1.0
    _clutter: float = 1e-4
    _turn: int = 0
    _surveys: int = 0
    _coarse: Image | None = None
    """The newest frame's third octave."""

    def __init__(self, network: Network, sensor: SensorModel) -> None:
        self._network, self.sensor, self._widths_px = network, sensor, []
        self.restart()

    def restart(self) -> None:
        """Forget the sky, but not the camera."""
        self.table, self.field, self._appearances = TrackTable(), StarField(), Appearances(self._network, self.sensor)
        self._sides, self.time_s, self._mount_px, self.faint = (0, self.shape[0], 0, self.shape[1]), -math.inf, 0j, None

    def forget_what_is_not_saved(self) -> None:
        self.faint = self.sensor.sky = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sensor.bad.shape

    @property
    def window(self) -> Window:
        return slice(*self._sides[:2]), slice(*self._sides[2:])

    def circumstances(self, view: View) -> Circumstances:
        field, slow_widths_s = self.field, _SLOW_WIDTHS_PER_FRAME / view.interval_s
        slow_px_s = min(slow_widths_s * USUAL_WIDTH_PX, _SLOW_PX_S)
        slow_px_s = _SLOW_ARCSEC_S / view.arcsec_per_px if view.arcsec_per_px else slow_px_s
        drift_px_s, since_s = field.drift_px_s or 0j, min(view.time_s - self.time_s, 1e6)
        if field.drift_px_s is not None:
            always_px_s, never_px_s = (share * abs(drift_px_s) for share in _DRIFT_SHARES)
            slow_px_s = max(min(slow_px_s, never_px_s), always_px_s * field.is_sure)
        return Circumstances(
            float(view.time_s),
            float(view.interval_s),
            float(view.exposure_s or _USUAL_DUTY * view.interval_s),
            complex(view.mount_px - field.jumps_px - (0 if since_s else field.shake_px)),
            float(view.mount_sigma_px**2 + (0 if since_s else _SHAKE_DOUBT * abs(field.shake_px)) ** 2),
            float(view.untried_px),
            field.gone_px + drift_px_s * since_s,
            field.step_px2,
            drift_px_s,
            slow_px_s,
            0.0 if view.arcsec_per_px or drift_px_s else min(slow_widths_s, _SLOW_PX_S / 4),
            self._star_width_px,
            self.sensor.bad_pixels,
            self.sensor.lasting_noise,
            self._clutter,
            self._excess,
        )

    def follow(self, view: View, target: np.ndarray, blind: bool = False) -> None:
        """Update one row. With `blind`, as if the frame showed nothing."""
        now, track = self.circumstances(view), target[0]
        place_px, width_px = track["place_px"] + moved_px(track, now), track["width_px"]
        window = window_around(self.shape, place_px.real, place_px.imag, 16 * math.ceil(3.5 + 0.8 * width_px))
        if blind:
            image = np.zeros((0, 0), np.float32)
        else:
            image = self.sensor.scenery.remove(self.sensor.clean(view.pixels, window, width_px).image, window)
        advance(target, image, image, _corner_px(window), now, self.table.footprints(now))

    def add(self, view: View, target_id: int, ignored: list[int], coast_s: float) -> None:
        """`ignored` are tracks that are no stars."""
        table, target = self.table, self.table.find(target_id)
        self._choose_window(target)
        cleaned, corner_px = self.sensor.clean(view.pixels, self.window), _corner_px(self.window)
        self.saturated, image = cleaned.saturated, cleaned.image
        if not self.saturated:
            octaves = filter_octaves(image, calm_share=_CALM_SHARE)
            share = 1 if self._coarse is None else 0.25
            self._excess += (excess_noise(octaves[2].image, self._coarse) - self._excess) * share
            self._coarse = octaves[2].image
            blobs = find_blobs(octaves, BLOB_SNR, min(64 + image.size // 800, 1500), self._excess)
            self._follow_stars(view, blobs, [target_id, *ignored])
        if self.saturated or self.field.has_jumped:
            if len(target):
                self.follow(view, target, blind=True)
            return
        self._clutter, self.time_s, self._mount_px = (len(blobs) + 2) / image.size, view.time_s, view.mount_px
        now = self.circumstances(view)
        if self.field.is_new:
            since_s = table.tracks["time_s"] - table.tracks["anchor_s"]
            table.tracks["anchor_stars_px"] = table.tracks["stars_px"] - now.drift_px_s * since_s
        if len(target) and target["time_s"][0] < view.time_s:
            self.follow(view, target)
        elif len(target):
            target["mount_px"], target["stars_px"] = view.mount_px - self.field.jumps_px, now.stars_px
        sources = table.footprints(now)
        resting = len(target) and target["visible"][0]
        bare = self.sensor.scenery.remove(image, self.window)
        advance(table.tracks, image, bare, corner_px, now, sources)
        remember(table.tracks, now)
        spared = None
        if len(target):
            spared = _spared(self.shape, target["place_px"][0], target["width_px"][0])
        blobs["place_px"] += corner_px
        table.take_up(blobs, now, image, corner_px)

        width_px = max(self.width_px or USUAL_WIDTH_PX, 1.0)
        if resting or (self.faint and not 0.7 < self.faint.stack.width_px / width_px < 1.4):
            self.faint = None
        if not resting:
            self.faint = self.faint or FaintSearch(corner_px, width_px, self.sensor)
            halved = octaves[1] if bare is image else filter_octaves(binned(bare), 1, _CALM_SHARE)[0]
            self.faint.take_up(self.faint.add(image, halved, now, sources), table, self._appearances)
        explain(table.tracks, now, -math.inf)
        self._appearances.update(table.tracks, image, bare, corner_px, sources, target_id)
        explain(table.tracks, now, OUT_OF_QUESTION)
        table.prune(now, coast_s, target_id)
        self._learn_width(image, corner_px)
        bad = self.sensor.learn(cleaned, self.window, spared, self.width_px, sources[sources["id"] < 0])
        if self.faint:
            self.faint.correct_pixels(bad)

    def claim(self, track: np.void) -> None:
        """This is the target: what the sensor's model has learnt of its light is no scenery."""
        self.sensor.disown(_spared(self.shape, track["place_px"], track["width_px"]))

    def _choose_window(self, target: np.ndarray) -> None:
        window = window_around(self.shape, 0, 0, max(self.shape))
        if len(target) and math.prod(self.shape) > 1.5 * _SURROUNDINGS_PX**2:
            place_px = target["place_px"][0]
            centred = window_around(self.shape, place_px.real, place_px.imag, _SURROUNDINGS_PX)
            near = self.window != window and abs(_corner_px(centred) - _corner_px(self.window)) < _SURROUNDINGS_PX / 4
            window = self.window if near else centred
        if window != self.window:
            self._sides, self.faint = (window[0].start, window[0].stop, window[1].start, window[1].stop), None

    def _follow_stars(self, view: View, blobs: np.ndarray, ignored: list[int]) -> None:
        rows, columns = self.window
        self.field.update(
            voters(self.table.tracks, np.array(ignored), self.time_s, _corner_px(self.window), blobs),
            blobs,
            complex(self._mount_px - view.mount_px),
            min(view.time_s - self.time_s, 1e6),
            complex(columns.stop - columns.start, rows.stop - rows.start),
            view.star_drift_px_s,
            self.circumstances(view).slowest_px_s * view.interval_s + 1,
            view.untried_px,
        )

    def _learn_width(self, image: np.ndarray, corner_px: complex) -> None:
        """From the stars or, with none, from whatever looks like a spot. Faint ones have no shape to speak of."""
        tracks, width_px, self._surveys = self.table.tracks, self.width_px or USUAL_WIDTH_PX, self._surveys + 1
        if self._star_width_px and len(self._widths_px) == _WIDTHS and self._surveys % 4:
            return
        clear = (tracks["seen_s"] == self.time_s) & (tracks["snr"] > 7) & (tracks["frames"] > 1)
        # The brightest may be saturated.
        stars = clear & (tracks["explanations"].argmax(axis=1) == Explanation.STAR) & (tracks["snr"] < 300)
        # Where stars leap across the frame, two different ones often pass for one.
        stars &= (tracks["frames"] > 2) | (np.abs(tracks["trail_px"]) < 8 * USUAL_WIDTH_PX)
        if stars.any() and not self._star_width_px:
            self._widths_px.clear()
        index = np.flatnonzero(
            stars if self._star_width_px or stars.any() else clear & (tracks["appearance"] > SPOT_APPEARANCE)
        )
        if not len(index):
            return
        self._turn += 1
        track = tracks[index[self._turn % len(index)]]
        if abs(track["trail_px"]) > 2 * width_px:
            self._widths_px.append(width_across(image, track["place_px"] - corner_px, track["trail_px"], width_px))
        else:
            self._widths_px.append(float(track["width_px"]))
        del self._widths_px[:-_WIDTHS]
        self.width_px = min(max(statistics.median(self._widths_px), NARROWEST_PX), WIDEST_PX)
        self._star_width_px = self.width_px * bool(stars.any() or self._star_width_px)


def _corner_px(window: Window) -> complex:
    return complex(window[1].start, window[0].start)


def _spared(shape: tuple[int, ...], place_px: complex, width_px: float) -> Window:
    return window_around(shape, place_px.real, place_px.imag, 2 * math.ceil(_SPARED_WIDTHS * width_px / 2) + 1)
