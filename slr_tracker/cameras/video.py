"""A frame grabber, a network stream, or a video file played at its own pace."""

import time

from slr_tracker.cameras.camera import Camera
from slr_tracker.config.settings import SourceSettings
from slr_tracker.errors import import_extra
from slr_tracker.sources.picture import Picture
from slr_tracker.sources.video import Video

import_extra("av", "video")


class VideoCamera(Camera):
    def __init__(self, settings: SourceSettings) -> None:
        place = settings.url.get_secret_value() if settings.url else str(settings.path)
        self._video = Video(place, {name: value.get_secret_value() for name, value in settings.options.items()})
        self._frames, self._began_s = self._video.frames(), 0.0

    def read(self) -> Picture:
        try:
            pixels, time_s = next(self._frames)
        except StopIteration, EOFError:
            raise (EOFError if self._video.is_file else ConnectionError)("the stream has ended") from None
        if self._video.is_file and time_s is not None:
            self._began_s = self._began_s or time.monotonic() - time_s
            time.sleep(min(max(self._began_s + time_s - time.monotonic(), 0), 5))
        return Picture(pixels, time_source="arrival")

    def close(self) -> None:
        self._video.close()
