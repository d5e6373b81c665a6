"""The little that the commands need to call the daemon's API."""

import json
import ssl
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any

from slr_tracker.config.access import api_url, read_token
from slr_tracker.config.settings import ApiSettings
from slr_tracker.errors import Refusal


class Client:
    def __init__(self, api: ApiSettings) -> None:
        # A proxy set for the internet cannot reach this computer's loopback.
        handlers: list[urllib.request.BaseHandler] = [urllib.request.ProxyHandler({})]
        if api.tls_certificate:
            # The daemon must show the very certificate in our settings, whatever name that bears.
            trust = ssl.create_default_context(cafile=api.tls_certificate)
            trust.check_hostname, trust.verify_flags = False, ssl.VERIFY_X509_PARTIAL_CHAIN
            handlers.append(urllib.request.HTTPSHandler(context=trust))
        self._url, self._opener = api_url(api), urllib.request.build_opener(*handlers)
        self._headers = {"X-Operator": "command line"}
        if token := read_token(api):
            self._headers["Authorization"] = f"Bearer {token}"

    def call(self, method: str, path: str) -> dict[str, Any]:
        try:
            request = urllib.request.Request(self._url + path, headers=self._headers, method=method)
            with self._opener.open(request, timeout=5) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            from_daemon = error.headers.get_content_type() == "application/json"
            raise Refusal(json.load(error).get("detail") if from_daemon else f"{self._url}: {error}") from None
        except OSError, ValueError, HTTPException:
            raise Refusal(f"{self._url}: no daemon answers") from None

    def is_up(self) -> bool:
        try:
            return self.call("GET", "/health") == {"ok": True}
        except Refusal:
            return False
