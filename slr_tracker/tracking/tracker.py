"""Searching, locked or coasting: one estimate a frame, read from the table of tracks."""

import math
from dataclasses import dataclass

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.detection.classifier import Classification, Network
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.detection.imaging.sensor import SensorModel
from slr_tracker.errors import Refusal
from slr_tracker.messages import Detection, InhibitReason, Reason, State
from slr_tracker.tracking.choice import NO_TARGET, REACH_PX, Choice, Mark, is_refuted, lock_threshold, pickable, spots
from slr_tracker.tracking.full_frame import FullFrameDetector
from slr_tracker.tracking.track import ON_SKY, OUT_OF_QUESTION, Explanation, moved_px
from slr_tracker.tracking.view import Estimate, Measurement, View
from slr_tracker.wire.message import Target
from slr_tracker.wire.packing import Given

_FULL_FRAME_EVERY_S, _SETTLED_EVERY_S, _SETTLED_FRAMES = 0.035, 0.095, 30
"""Around a target that each frame shows, the rest is followed this often; less often, once it has long been held."""
_CLEAR_SNR = 6.0
"""A target this bright, or brighter if the mount shakes, is found without the stars: the full frame can wait."""
_HIDDEN_FRAMES = 3.5
"""A star in the way for this long does not unsay the newest frames."""
_RIVAL_FRAMES = 15
"""A rival that is hidden still counts for this long."""
_LEAST_ERROR_PX = 0.01
"""However bright the spot, it is not quite symmetric and the pixels are not quite alike."""
_SATURATED = InhibitReason(Reason.SATURATED, "the sky saturates the camera; shorten the exposure or lower the gain")
_FROZEN = InhibitReason(Reason.FROZEN, "the camera repeats one picture")
_MOTIONS = {Explanation.STAR: "star", Explanation.OTHER: "other", Explanation.FIXED: "other"}


@dataclass(kw_only=True)
class Tracker:
    """For frames of one size."""

    settings: Given[Settings]
    full_frame: FullFrameDetector
    choice: Choice
    view: View | None = None
    _target_id: int = 0
    _detected_all: bool = True

    def __init__(
        self, shape: tuple[int, ...], settings: Settings, network: Network, corrections: SensorCorrections
    ) -> None:
        masked = settings.camera.mask if isinstance(settings.camera.mask, tuple) else ()
        self.settings, self.choice = settings, Choice()
        self.full_frame = FullFrameDetector(network, SensorModel(shape, corrections, masked))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.full_frame.shape

    @property
    def _target(self) -> np.ndarray:
        return self.full_frame.table.find(self._target_id)

    @property
    def _threshold(self) -> float:
        return lock_threshold(self.settings.tracking.false_locks_per_hour)

    def restart(self) -> None:
        """Forget the target and the sky, but not the camera."""
        self.full_frame.restart()
        self._target_id, self._detected_all = 0, True

    def step(self, view: View) -> Estimate:
        previous, self.view = self.view, view
        frozen = previous is not None and _same_picture(view.pixels, previous.pixels)
        target, self._detected_all, inhibit, jump_px = self._target, frozen, _FROZEN if frozen else None, 0.0
        clear_snr = _CLEAR_SNR * (1 + min(self.full_frame.field.shake_px2, 2))
        if len(target) and (frozen or (target["visible"][0] and target["snr"][0] > clear_snr)):
            self.full_frame.follow(view, target, blind=frozen)
        if not frozen and not (len(target) and target["seen_s"][0] == view.time_s):
            self._detect_all(view)
            inhibit, target = _SATURATED if self.full_frame.saturated else None, self._target
        if len(target) and view.time_s - target["seen_s"][0] > self._coast_s(view):
            target = self._drop()
        if not inhibit and not (len(target) and target["visible"][0]):
            tracks = self.full_frame.table.tracks
            lately = (view.time_s - tracks["seen_s"] < _RIVAL_FRAMES * view.interval_s) & (
                tracks["id"] != self._target_id
            )
            if not self.choice.picked:
                lately &= tracks["explanations"][:, Explanation.SATELLITE] > OUT_OF_QUESTION
            found = self.choice.choose(tracks.compress(lately), view.time_s, view.mount_px, self._threshold)
            if isinstance(found, InhibitReason):
                inhibit = None if len(target) else found
            elif self.full_frame.time_s == view.time_s:
                jump_px = abs(found["place_px"] - target["place_px"][0]) if len(target) else 0.0
                self._target_id = int(found["id"])
                self.full_frame.claim(found)
                target = self._target
        if not len(target):
            return Estimate(State.SEARCHING, inhibit or NO_TARGET)
        return _estimate(target[0], view, inhibit, jump_px)

    def catch_up(self) -> bool:
        """The work on the newest frame that can wait until its message has gone. False if none was due."""
        target, every_s = self._target, _FULL_FRAME_EVERY_S
        if self.view and len(target) and target["frames"][0] > _SETTLED_FRAMES and target["appearance"][0] > 0:
            # A track lasts only so many frames unseen, and a star without one could take the lock.
            every_s = max(every_s, min(_SETTLED_EVERY_S, 2.5 * self.view.interval_s))
        if not self.view or self._detected_all or self.view.time_s - self.full_frame.time_s < every_s:
            return False
        self._detect_all(self.view)
        return True

    def _coast_s(self, view: View) -> float:
        return max(self.settings.tracking.coast_s, 2.5 * view.interval_s)

    def _detect_all(self, view: View) -> None:
        self._detected_all, table = True, self.full_frame.table
        rejected = self.choice.rejected_ids(table.tracks, self.full_frame.time_s, view.mount_px)
        self.full_frame.add(view, self._target_id, rejected, self._coast_s(view))
        self.choice.follow(table.tracks, view.time_s, view.mount_px)
        if not len(target := self._target):
            self._target_id = 0
        elif is_refuted(target[0], table.tracks, self._threshold, self.choice.picked is not None):
            self._drop()
        elif target["seen_s"][0] == view.time_s:
            tracks = table.tracks
            beside = np.abs(tracks["place_px"] - target["place_px"]) > 4 * target["width_px"]
            beside &= target["odds"][0] > self._threshold - 1.5 or self.choice.picked is not None
            tracks["bystander"] |= beside & (tracks["seen_s"] == view.time_s) & (tracks["frames"] > 2)
            self.choice.picked = self.choice.picked and Mark.of(target[0], view.mount_px)

    def _drop(self) -> np.ndarray:
        """If the target has turned out to be something else, what was seen beside it may be the satellite."""
        if len(target := self._target) and target["visible"][0]:
            self.full_frame.table.tracks["bystander"] = False
        self._target_id = 0
        return target[:0]

    def pick(self, x: float, y: float) -> None:
        """Follow the object at this pixel of the newest frame, and no other."""
        mark, is_target = self._mark_at(complex(x, y))
        self.choice.picked = mark
        self.choice.rejected = [
            m for m in self.choice.rejected if abs(m.place_at(mark.time_s) - mark.place_px) > REACH_PX
        ]
        if not is_target:
            self._drop()

    def reject(self, x: float, y: float) -> None:
        """Never follow the object at this pixel of the newest frame."""
        mark, is_target = self._mark_at(complex(x, y))
        self.choice.rejected = [*self.choice.rejected[-99:], mark]
        if is_target:
            self.choice.picked = None
            self._drop()

    def _mark_at(self, place_px: complex) -> tuple[Mark, bool]:
        """The known object nearest to a pixel, and whether that is the target."""
        assert self.view is not None
        tracks, pointed = self.full_frame.table.tracks, Mark(place_px + self.view.mount_px, 0j, self.view.time_s)
        real = pickable(tracks, self._threshold)
        if self._target_id:
            # A lock is left only for something that the operator has been shown.
            real = (real & self._scores_enough(tracks)) | (tracks["id"] == self._target_id)
        if (track := pointed.nearest(tracks.compress(real), self.view.time_s, self.view.mount_px)) is None:
            raise Refusal(f"there is no object within {REACH_PX:g} px of that place; nothing has changed")
        return Mark.of(track, self.view.mount_px), track["id"] == self._target_id

    def _scores_enough(self, tracks: np.ndarray) -> np.ndarray:
        return np.maximum(tracks["point"], tracks["trail"]) >= self.settings.detector.min_score

    def brightest_still_spot(self) -> tuple[complex, float] | None:
        """Its pixel and its signal-to-noise ratio."""
        tracks = self.full_frame.table.tracks
        still = tracks.compress(spots(tracks) & (tracks["explanations"][:, Explanation.SATELLITE] > -3))
        return max(
            zip(still["place_px"].tolist(), still["snr"].tolist(), strict=True), key=lambda s: s[1], default=None
        )

    def detections(self, estimate: Estimate) -> list[Detection]:
        """In pixels of the newest frame: the target first, then all that shows and that the network has classified."""
        if self.view is None or self.full_frame.saturated:
            return []
        tracks, found = self.full_frame.table.tracks, []
        now, is_target = self.full_frame.circumstances(self.view), tracks["id"] == estimate.track
        listed = self._scores_enough(tracks)
        listed &= tracks["visible"] & (tracks["seen_s"] >= self.full_frame.time_s) & ~is_target
        for n in [*np.flatnonzero(is_target & (estimate.state is State.LOCKED)), *np.flatnonzero(listed)]:
            track, classification = tracks[n], Classification(*tracks[["point", "trail", "box_px"]][n].tolist())
            place_px = track["place_px"] + (0 if is_target[n] else moved_px(track, now))
            best, second = np.argsort(-track["explanations"])[:2]
            sure = track["explanations"][best] - track["explanations"][second] > math.log(9)
            motion = _MOTIONS.get(Explanation(best), "undecided") if sure else "undecided"
            if is_target[n]:
                classification, motion = classification._replace(trail=0.0), "target"
            found.append(classification.as_detection(complex(place_px), float(track["snr"]), motion))
        return found


def _estimate(track: np.void, view: View, inhibit: InhibitReason | None, jump_px: float) -> Estimate:
    place_px, age_s = complex(track["place_px"]), float(view.time_s - track["seen_s"])
    sigma_px, width_px = math.sqrt(track["variance_px2"] + _LEAST_ERROR_PX**2), float(track["width_px"])
    locked = (
        track["visible"]
        and age_s < _HIDDEN_FRAMES * view.interval_s
        and sigma_px < (0.3 if age_s else 0.7) * width_px + 0.3
    )
    snr = max(float(track["frame_snr"]), 0.0)
    return Estimate(
        State.LOCKED if locked and not inhibit else State.COASTING,
        inhibit,
        target=Target(place_px.real, place_px.imag, sigma_px, snr, float(track["point"]), age_s),
        track=int(track["id"]),
        measurement=None if age_s else Measurement(complex(track["measured_px"]), float(track["measured_px2"])),
        velocity_px_s=complex(track["velocity_px_s"]),
        usual_snr=float(track["snr"]),
        width_px=width_px,
        on_sky=bool(track["moved"] >= ON_SKY),
        jump_px=jump_px,
    )


def _same_picture(pixels: np.ndarray, previous: np.ndarray) -> bool:
    """One row settles it for all but a repeated frame. Two blank frames are alike without being repeats."""
    middle = len(pixels) // 2
    if pixels[middle].tobytes() != previous[middle].tobytes():
        return False
    return pixels.tobytes() == previous.tobytes() and bool(np.fmin.reduce(pixels, None) < np.fmax.reduce(pixels, None))
