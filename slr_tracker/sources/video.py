"""Video through FFmpeg: files, frame grabbers and network streams."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from slr_tracker.errors import Refusal, import_extra
from slr_tracker.sources.picture import LARGEST_PICTURE_PX, Picture, check_size

_PATIENCE_S = 3.0
_LIVE = {"fflags": "nobuffer", "rtsp_transport": "tcp", "analyzeduration": "200000"}


class Video:
    def __init__(self, place: str, options: dict[str, str]) -> None:
        av = import_extra("av", "video")
        self.is_file, is_grabber = Path(place).is_file(), Path(place).is_char_device()
        # A file may be a playlist, which must not lead to the network.
        options = ({"protocol_whitelist": "file"} if self.is_file else _LIVE) | options
        self._container = av.open(
            f"file:{place}" if self.is_file else place,
            format="v4l2" if is_grabber else None,
            options=options | {"max_pixels": str(LARGEST_PICTURE_PX)},
            timeout=None if self.is_file else _PATIENCE_S,
        )
        if not self._container.streams.video:
            self.close()
            raise ValueError("it holds no video")
        self._stream = self._container.streams.video[0]

    def frames(self) -> Iterator[tuple[np.ndarray, float | None]]:
        """Each in grey, with its seconds into the video."""
        codec = self._stream.codec_context
        if codec is None:
            raise ValueError("FFmpeg has no decoder for it")
        check_size((codec.height, codec.width), "the video")
        codec.options = {"max_pixels": str(LARGEST_PICTURE_PX)}
        for frame in self._container.decode(self._stream):
            yield _grey(frame), frame.time

    def close(self) -> None:
        self._container.close()


def _grey(frame: Any) -> np.ndarray:
    deep = frame.format.components[0].bits > 8 or frame.format.name.endswith(("16le", "16be"))
    if frame.format.has_palette:
        return frame.to_ndarray(format="rgb24").mean(axis=2).round().astype(np.uint8)
    # FFmpeg would take the luma to run from 16 to 235, and a night sky lies at or below 16.
    grey = frame.reformat(format="gray16le" if deep else "gray", src_color_range="JPEG", dst_color_range="JPEG")
    return grey.to_ndarray()


def read_video(path: Path) -> Iterator[Picture]:
    """A video tells the time between its frames but not the time of day, so they count from 1970."""
    errors = import_extra("av", "video").FFmpegError, ValueError
    path.stat()
    try:
        video = Video(str(path), {})
        try:
            for pixels, time_s in video.frames():
                yield Picture(pixels, None if time_s is None else round(time_s * 1e9), time_source="arrival")
        finally:
            video.close()
    except errors as error:
        raise Refusal(f"{path}: not a video, or cut short: {getattr(error, 'strerror', error)}") from None
