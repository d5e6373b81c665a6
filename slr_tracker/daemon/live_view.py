"""What the consoles show: made once, however many are open, and only while one is."""

import base64
import json
import threading
import time
from collections.abc import Callable

from slr_tracker.messages import Json
from slr_tracker.records.pictures import TargetStack, preview_jpeg
from slr_tracker.records.telemetry import Preview, Sent

EVERY_S = 0.1


class LiveView:
    def __init__(self) -> None:
        self.preview: Preview | None = None
        self.listeners: set[Callable[[str], None]] = set()
        """Each is called with every message, and must not block."""
        self._stack, self._lock = TargetStack(), threading.Lock()
        self._latest: Sent | None = None
        self._drawn: Preview | None = None
        self._picture, self._rest, self._made_s = "null", "", 0.0

    def add(self, sent: Sent) -> None:
        self._stack.add(sent)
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
                self._made_s, preview, latest = time.monotonic(), self.preview, self._latest
                if preview is not self._drawn and preview:
                    self._drawn, self._picture = preview, json.dumps(self._draw(preview))
                newest = latest and {"latency_ms": latest.latency_ms, "error_arcsec": latest.error_arcsec}
                self._rest = f'"status": {json.dumps(status())}, "newest_frame": {json.dumps(newest)}'
            return f'{{{self._rest}, "picture": {"null" if shown is self._picture else self._picture}}}', self._picture

    def _draw(self, preview: Preview) -> Json:
        return preview.overlay | {
            "jpeg": base64.b64encode(preview_jpeg(preview.pixels)).decode(),
            "stack_png": (png := self._stack.png()) and base64.b64encode(png).decode(),
            "stacked": len(self._stack),
            "size_px": preview.pixels.shape[::-1],
        }
