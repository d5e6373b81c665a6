"""The little that the commands need to call the daemon's API."""

import json
import urllib.error
import urllib.request
from typing import Any

from slr_tracker.errors import Refusal


class Client:
    def __init__(self, url: str) -> None:
        # A proxy set for the internet cannot reach this computer's loopback.
        self._url, self._opener = url, urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, method: str, path: str) -> dict[str, Any]:
        try:
            with self._opener.open(urllib.request.Request(self._url + path, method=method), timeout=5) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            from_daemon = error.headers.get_content_type() == "application/json"
            raise Refusal(json.load(error).get("detail") if from_daemon else f"{self._url}: {error}") from None
        except (OSError, ValueError):
            raise Refusal(f"{self._url}: no daemon answers") from None

    def is_up(self) -> bool:
        try:
            return bool(self.call("GET", "/health"))
        except Refusal:
            return False
