"""Any camera as a live source: connected again whenever it fails, with its exposure and gain kept as wanted."""

import logging
import time
from contextlib import closing
from typing import Any

from slr_tracker.cameras.camera import Camera, SpoiltFrame, find_driver
from slr_tracker.config.settings import CameraSettings, SourceSettings
from slr_tracker.detection.imaging.exposure import AutoExposure
from slr_tracker.errors import Refusal
from slr_tracker.sources.live import ThreadedSource

log = logging.getLogger(__name__)
_RETRY_S = 1.0


class CameraSource(ThreadedSource):
    def __init__(self, settings: SourceSettings, wanted: CameraSettings) -> None:
        self._settings, self._wanted, self._driver = settings, wanted, find_driver(settings.kind)
        super().__init__()
        self._camera: Camera | None = None
        self._count = 0
        self._thread.start()

    def control(self, wanted: CameraSettings) -> None:
        """A camera that is away is told when it comes back."""
        if self._camera and (problem := _objection(self._camera, wanted)):
            raise Refusal(problem)
        self._wanted = wanted

    def controls(self) -> dict[str, Any] | None:
        names = "exposure_s", "exposure_range_s", "gain", "gain_range"
        return {name: getattr(camera, name) for name in names} if (camera := self._camera) else None

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                with closing(self._driver(self._settings)) as camera:
                    self._camera = camera
                    self._film(camera)
            except EOFError:
                self._complain("the video has ended")
                return
            except Exception as error:  # each library has errors of its own
                self._complain(f"the camera: {self._explain(error)}")
            finally:
                self._camera = None
            self._stop.wait(_RETRY_S)

    def _film(self, camera: Camera) -> None:
        told, own_s, automatic = None, camera.exposure_s, AutoExposure()
        while not self._stop.is_set():
            if (wanted := self._wanted) != told:
                self._tell(camera, told := wanted, own_s)
            try:
                picture = camera.read()
            except SpoiltFrame as spoilt:
                self.note_bad(str(spoilt))
                continue
            self._hand_over(picture.as_frame(self._count, time.time_ns()))
            self._count += 1
            now_s, longest_s, allowed_s = camera.exposure_s, wanted.exposure_s or own_s, camera.exposure_range_s
            if wanted.auto_exposure and now_s and longest_s and allowed_s:
                next_s = _clip(automatic.adjust_s(picture.pixels, now_s, longest_s, camera.full_scale_adu), allowed_s)
                if abs(next_s / now_s - 1) > 0.05:
                    camera.set_exposure(next_s)

    def _tell(self, camera: Camera, wanted: CameraSettings, own_s: float | None) -> None:
        if problem := _objection(camera, wanted):
            self._complain(problem)
        if camera.exposure_range_s and (exposure_s := wanted.exposure_s or own_s):
            camera.set_exposure(_clip(exposure_s, camera.exposure_range_s))
        if camera.gain_range and wanted.gain is not None:
            camera.set_gain(_clip(wanted.gain, camera.gain_range))

    def _explain(self, error: Exception) -> str:
        """Libraries like to quote the address, password and all."""
        text = str(getattr(error, "strerror", None) or getattr(error, "message", None) or error) or type(error).__name__
        for secret in filter(None, [self._settings.url]):
            text = text.replace(secret.get_secret_value(), "source.url")
        return text[:300]

    def _complain(self, problem: str) -> None:
        if problem != self.last_problem:
            log.warning("%s", problem)
        self.last_problem = problem


def _clip(value: float, allowed: tuple[float, float]) -> float:
    return min(max(value, allowed[0]), allowed[1])


def _objection(camera: Camera, wanted: CameraSettings) -> str | None:
    if wanted.auto_exposure and not camera.exposure_range_s:
        return "camera.auto_exposure: this camera's exposure cannot be set"
    for name, allowed in (("exposure_s", camera.exposure_range_s), ("gain", camera.gain_range)):
        if (value := getattr(wanted, name)) is not None and (not allowed or value != _clip(value, allowed)):
            return f"camera.{name}: this camera " + (
                "takes {:g} to {:g}".format(*allowed) if allowed else "cannot set it"
            )
    return None
