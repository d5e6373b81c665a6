"""An INDI camera, by repeated exposures. Its video stream has 8 bits and no time, too little for a faint target."""

import zlib

from slr_tracker.cameras.camera import PATIENCE_S, USUAL_EXPOSURE_S, Camera, SpoiltFrame
from slr_tracker.cameras.indi_device import CAMERA, IndiDevice
from slr_tracker.config.settings import SourceSettings
from slr_tracker.errors import Refusal
from slr_tracker.sources.fits import decode_fits
from slr_tracker.sources.picture import LARGEST_PICTURE_PX, Picture

_EXPOSURE = "CCD_EXPOSURE", "CCD_EXPOSURE_VALUE"
_SWITCHES = {"CCD_FRAME_TYPE": "FRAME_LIGHT", "CCD_TRANSFER_FORMAT": "FORMAT_FITS", "CCD_FAST_TOGGLE": "INDI_DISABLED"}
"""The driver keeps what its last client chose, such as darks with the shutter closed."""


class IndiCamera(Camera):
    exposure_s: float

    def __init__(self, settings: SourceSettings) -> None:
        self._device = device = IndiDevice(settings.url, settings.device, CAMERA, "source")
        try:
            self.exposure_s, self.exposure_range_s = USUAL_EXPOSURE_S, device.limits(*_EXPOSURE)
            self._gain = device.find(("CCD_GAIN", "CCD_CONTROLS"), "gain")
            if self._gain:
                self.gain, self.gain_range = device.number(*self._gain), device.limits(*self._gain)
            if device.has("UPLOAD_MODE") and device.vector("UPLOAD_MODE").get("UPLOAD_LOCAL") == "On":
                device.send("UPLOAD_MODE", UPLOAD_BOTH="On", UPLOAD_LOCAL="Off")
            for vector, wanted in _SWITCHES.items():
                if device.has(vector) and device.vector(vector).get(wanted) == "Off":
                    device.send(vector, **dict.fromkeys(device.vector(vector), "Off") | {wanted: "On"})
            device.receive_images()
        except BaseException:
            device.close()
            raise

    def read(self) -> Picture:
        device, client = self._device, self._device.client
        client.blob = None
        device.send(_EXPOSURE[0], **{_EXPOSURE[1]: self.exposure_s})
        device.wait(
            lambda: client.blob or device.vector(_EXPOSURE[0]).state == "Alert",
            self.exposure_s + PATIENCE_S,
            "no frame has come",
        )
        if not client.blob:
            raise OSError("the exposure failed; the INDI driver's log says why")
        content, ending = client.blob
        try:
            if ending.endswith(".z"):
                content = zlib.decompressobj().decompress(content, 2 * LARGEST_PICTURE_PX + 10**6)
            picture = decode_fits(content, f"the camera's {ending} frame")
        except (Refusal, zlib.error) as error:
            raise SpoiltFrame(error) from None
        if device.has("CCD_FRAME"):
            left, top = (round(device.number("CCD_FRAME", name)) for name in "XY")
            picture = picture._replace(origin_px=(left, top))
        return picture if picture.exposure_s else picture._replace(exposure_s=self.exposure_s)

    def set_gain(self, gain: float) -> None:
        assert self._gain is not None
        self._device.send(self._gain[0], **{self._gain[1]: gain})
        self.gain = gain

    def close(self) -> None:
        self._device.close()
