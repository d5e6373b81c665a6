"""A GenICam camera, GigE Vision or USB3 Vision, through Aravis."""

from contextlib import suppress
from typing import Any

import numpy as np

from slr_tracker.cameras.camera import Camera, SpoiltFrame
from slr_tracker.config.settings import SourceSettings
from slr_tracker.errors import Refusal, import_extra
from slr_tracker.sources.picture import Picture, check_size, grey

try:
    import_extra("gi", "genicam").require_version("Aravis", "0.8")
except ValueError:
    raise Refusal("source.kind: genicam needs Aravis 0.8; on Debian, install gir1.2-aravis-0.8") from None
Aravis, GLib = (import_extra(f"gi.repository.{name}", "genicam") for name in ("Aravis", "GLib"))
_BUFFERS = 8
_PATIENCE_S = 2.0


class GenicamCamera(Camera):
    def __init__(self, settings: SourceSettings) -> None:
        """The camera keeps the region, the pixel format and the frame rate that it has, but for `source.options`."""
        if settings.device is None:
            Aravis.update_device_list()
            found = [Aravis.get_device_id(n) for n in range(Aravis.get_n_devices())]
            if len(found) != 1:
                raise Refusal(f"source.device: should be one of {', '.join(found)}" if found else "none was found")
        self._camera = camera = Aravis.Camera.new(settings.device)
        # Many cameras start with it on, and frames would then be timed by an exposure that has long changed.
        if camera.is_exposure_auto_available():
            camera.set_exposure_time_auto(Aravis.Auto.OFF)
        self._exposes_itself = "ExposureAuto" in settings.options
        for name, value in settings.options.items():
            if (feature := camera.get_device().get_feature(name)) is None:
                raise Refusal(f"source.options.{name}: the camera has no such feature")
            feature.set_value_from_string(value.get_secret_value())
        self._format, region = camera.get_pixel_format_as_string(), camera.get_region()
        check_size((region.height, region.width), "its region")
        self._binning = tuple(camera.get_binning()) if camera.is_binning_available() else (1, 1)
        if camera.is_exposure_time_available():
            low_us, high_us = camera.get_exposure_time_bounds()
            self.exposure_s, self.exposure_range_s = camera.get_exposure_time() / 1e6, (low_us / 1e6, high_us / 1e6)
        if camera.is_gain_available():
            self.gain, self.gain_range = camera.get_gain(), tuple(camera.get_gain_bounds())
        if (bits := self._format[-2:]) in ("10", "12", "14"):
            self.full_scale_adu = 2 ** int(bits) - 1
        camera.set_acquisition_mode(Aravis.AcquisitionMode.CONTINUOUS)
        self._stream = camera.create_stream(None, None)
        if camera.is_gv_device():
            self._stream.set_property("socket-buffer", Aravis.GvStreamSocketBuffer.AUTO)
        for _ in range(_BUFFERS):
            self._stream.push_buffer(Aravis.Buffer.new_allocate(camera.get_payload()))
        self._interval_s = 1 / max(camera.get_frame_rate(), 0.01) if camera.is_frame_rate_available() else 0.0
        camera.start_acquisition()

    def read(self) -> Picture:
        buffer = self._stream.timeout_pop_buffer(1e6 * (max(self.exposure_s or 0, self._interval_s) + _PATIENCE_S))
        if buffer is None:
            raise TimeoutError("no frame has come")
        # Frames are timed by their arrival, so one that has waited is of no use.
        while (newer := self._stream.try_pop_buffer()) is not None:
            self._stream.push_buffer(buffer)
            buffer = newer
        try:
            if buffer.get_status() != Aravis.BufferStatus.SUCCESS:
                raise SpoiltFrame(f"{buffer.get_status().value_nick}; check the cable, or raise the packet delay")
            if self._exposes_itself:
                self.exposure_s = self._camera.get_exposure_time() / 1e6
            left, top, _, _ = buffer.get_image_region()
            origin_px, bayer = (left * self._binning[0], top * self._binning[1]), self._format.startswith("Bayer")
            return Picture(self._pixels(buffer), None, self.exposure_s or 0, self._binning, origin_px, bayer, "arrival")
        finally:
            self._stream.push_buffer(buffer)

    def _pixels(self, buffer: Any) -> np.ndarray:
        bits, shape = (
            buffer.get_image_pixel_format() >> 16 & 0xFF,
            (buffer.get_image_height(), buffer.get_image_width()),
        )
        if bits == 24:
            return grey(np.frombuffer(buffer.get_data(), np.uint8, 3 * shape[0] * shape[1]).reshape(*shape, 3))
        if bits not in (8, 16) or not self._format.startswith(("Mono", "Bayer")):
            raise Refusal(f'{self._format} is not read; choose one such as PixelFormat = "Mono16" in [source.options]')
        return np.frombuffer(buffer.get_data(), f"<u{bits // 8}", shape[0] * shape[1]).reshape(shape)

    def set_exposure(self, exposure_s: float) -> None:
        if exposure_s != self.exposure_s:
            if self._camera.is_exposure_auto_available():
                self._camera.set_exposure_time_auto(Aravis.Auto.OFF)
            self._camera.set_exposure_time(exposure_s * 1e6)
            self.exposure_s = self._camera.get_exposure_time() / 1e6

    def set_gain(self, gain: float) -> None:
        if self._camera.is_gain_auto_available():
            self._camera.set_gain_auto(Aravis.Auto.OFF)
        self._camera.set_gain(gain)
        self.gain = self._camera.get_gain()

    def close(self) -> None:
        with suppress(GLib.Error):
            self._camera.stop_acquisition()
        # Aravis gives up its control of the camera when the last reference goes.
        del self._stream, self._camera
