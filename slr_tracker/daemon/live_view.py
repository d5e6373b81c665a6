"""What the consoles show: made once, however many are open, and only while one is."""

import base64
import json
import threading
import time
from collections import deque
from collections.abc import Callable

from slr_tracker.messages import Counts, Json
from slr_tracker.records.pictures import TargetStack, chances_png, preview_jpeg
from slr_tracker.records.telemetry import Preview, SearchMap, Sent

EVERY_S = 0.1
_RATE_OVER_S = _MAP_LASTS_S = 1.0


class LiveView:
    def __init__(self) -> None:
        self._preview: Preview | None = None
        self._map: tuple[float, SearchMap] | None = None
        self._counts: deque[tuple[float, Counts]] = deque(maxlen=200)
        self.listeners: set[Callable[[str], None]] = set()
        """Each is called with every message, and must not block."""
        self._stack, self._lock = TargetStack(), threading.Lock()
        self._latest: Sent | None = None
        self._drawn: Preview | None = None
        self._picture, self._rest, self._made_s = "null", "", 0.0

    def show(self, item: Preview | SearchMap) -> None:
        if isinstance(item, Preview):
            self._preview = item
        else:
            self._map = time.monotonic(), item

    def forget(self) -> None:
        """Nobody is watching, and the next to come must not be shown an old picture."""
        self._preview = None

    def add(self, sent: Sent) -> None:
        self._stack.add(sent)
        if sent.counts:
            self._counts.append((time.monotonic(), sent.counts))
        if sent.message.frame is not None:
            self._latest = sent
        if listeners := list(self.listeners):
            text = sent.message.as_json()
            for listener in listeners:
                listener(text)

    def view(self, status: Callable[[], Json | None], shown: object) -> tuple[str, object]:
        """As JSON, with a picture if there is a newer one than `shown`; and what is then shown."""
        with self._lock:
            if time.monotonic() - self._made_s > EVERY_S / 2:
                self._made_s, preview, latest = time.monotonic(), self._preview, self._latest
                if preview is not self._drawn and preview:
                    self._drawn, self._picture = preview, json.dumps(self._draw(preview))
                newest = latest and {"latency_ms": latest.latency_ms, "error_arcsec": latest.error_arcsec}
                rest = {"status": status(), "newest_frame": newest, "returns": self._returns(), "map": self._draw_map()}
                self._rest = json.dumps(rest)[1:-1]
            return f'{{{self._rest}, "picture": {"null" if shown is self._picture else self._picture}}}', self._picture

    def _returns(self) -> Json | None:
        if not (recent := [counts for time_s, counts in list(self._counts) if self._made_s - time_s < _RATE_OVER_S]):
            return None
        count, noise, span_s = map(sum, zip(*recent, strict=True))
        return {"count_rate_s": count / span_s, "noise_rate_s": noise / span_s}

    def _draw_map(self) -> Json | None:
        if not self._map or self._made_s - self._map[0] > _MAP_LASTS_S:
            return None
        chances, overlay = self._map[1]
        return overlay | {"png": base64.b64encode(chances_png(chances)).decode()}

    def _draw(self, preview: Preview) -> Json:
        return preview.overlay | {
            "jpeg": base64.b64encode(preview_jpeg(preview.pixels)).decode(),
            "stack_png": (png := self._stack.png()) and base64.b64encode(png).decode(),
            "stacked": len(self._stack),
            "size_px": preview.pixels.shape[::-1],
        }
