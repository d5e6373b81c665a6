"""An ASCOM Alpaca camera."""

import struct
import time
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from slr_tracker.cameras.camera import PATIENCE_S, USUAL_EXPOSURE_S, Camera, http_authority
from slr_tracker.config.settings import SourceSettings
from slr_tracker.errors import Refusal, import_extra
from slr_tracker.sources.picture import Picture, check_size, grey

_library, _errors = import_extra("alpaca.camera", "alpaca"), import_extra("alpaca.exceptions", "alpaca")
_ABSENT = _errors.NotImplementedException, _errors.InvalidOperationException, _errors.ValueNotSetException
_HEADER = struct.Struct("<11i")
_WIRE_TYPES = {1: "<i2", 2: "<i4", 3: "<f8", 4: "<f4", 6: "u1", 8: "<u2", 9: "<u4"}
_FIRST_MOSAIC = 2
_POLL_S = 0.002


class AlpacaCamera(Camera):
    exposure_s: float

    def __init__(self, settings: SourceSettings) -> None:
        if not (settings.device or "0").isdecimal():
            raise Refusal("source.device: should be the Alpaca camera's number, such as 0")
        self._camera = camera = _library.Camera(
            http_authority(settings.url, 11111, "source.url"), int(settings.device or 0)
        )
        # A proxy set for the internet does not reach the dome.
        camera.rqs.trust_env = False
        try:
            camera.Connected = True
        except OSError:
            raise ConnectionError("no Alpaca server answers") from None
        # An exposure that an earlier client left running would have ours refused until its end.
        with suppress(*_ABSENT):
            camera.AbortExposure()
        self.exposure_s, self.exposure_range_s = USUAL_EXPOSURE_S, (camera.ExposureMin, camera.ExposureMax)
        self.full_scale_adu, self._bayer = camera.MaxADU, False
        with suppress(*_ABSENT):
            self.gain, self.gain_range = camera.Gain, (camera.GainMin, camera.GainMax)
        with suppress(*_ABSENT):
            self._bayer = camera.SensorType.value >= _FIRST_MOSAIC

    def read(self) -> Picture:
        camera = self._camera
        # The camera's own record of the start is mostly in whole seconds, and by another computer's clock.
        asked_ns = time.time_ns()
        camera.StartExposure(self.exposure_s, True)
        answered_ns, ends_s = time.time_ns(), time.monotonic() + self.exposure_s
        binning = camera.BinX, camera.BinY
        origin_px = camera.StartX * binning[0], camera.StartY * binning[1]
        time.sleep(max(ends_s - self.exposure_s * 0.02 - time.monotonic(), 0))
        while not camera.ImageReady:
            if time.monotonic() > ends_s + PATIENCE_S:
                raise TimeoutError("no frame has come")
            time.sleep(_POLL_S)
        # Some drivers answer only when the exposure is over.
        start_ns = asked_ns + (answered_ns - asked_ns) % round(self.exposure_s * 1e9 + 1) // 2
        bayer = self._bayer and binning == (1, 1)
        return Picture(self._fetch(), start_ns, self.exposure_s, binning, origin_px, bayer, "command")

    def _fetch(self) -> np.ndarray:
        """The library's own fetch has no timeout, and copies the pixels three times."""
        url, accept = f"{self._camera.base_url}/imagearray", {"Accept": "application/imagebytes"}
        with self._camera.rqs.get(url, headers=accept, timeout=PATIENCE_S, stream=True) as answer:
            answer.raise_for_status()
            answer.raw.decode_content = True
            if "imagebytes" in answer.headers.get("Content-Type", ""):
                columns = _read_bytes(answer.raw)
            elif (body := answer.json())["ErrorNumber"]:
                raise OSError(body["ErrorMessage"])
            else:
                columns = np.array(body["Value"], np.float32)
        return cv2.transpose(grey(columns) if columns.ndim == 3 else columns)

    def set_gain(self, gain: float) -> None:
        self.gain = self._camera.Gain = round(gain)

    def close(self) -> None:
        self._camera.rqs.close()


def _read_bytes(stream: Any) -> np.ndarray:
    """Indexed [x, y], as Alpaca sends it."""
    _, error, _, _, start, _, wire_type, rank, *sizes = _HEADER.unpack(stream.read(_HEADER.size))
    stream.read(min(max(start - _HEADER.size, 0), 65536))
    if error:
        raise OSError(stream.read(300).decode(errors="replace"))
    if wire_type not in _WIRE_TYPES or rank not in (2, 3) or min(sizes[:rank]) < 1 or sizes[2] > 4:
        raise OSError("its image has a form that Alpaca does not define")
    check_size(tuple(sizes[1::-1]), "its image")
    dtype, shape = np.dtype(_WIRE_TYPES[wire_type]), sizes[:rank]
    return np.frombuffer(stream.read(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)
