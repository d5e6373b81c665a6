"""One device on an INDI server, for a caller that wants to wait rather than be called back."""

import asyncio
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import SecretStr

from slr_tracker.cameras.camera import host_and_port
from slr_tracker.errors import Refusal, import_extra

indipyclient = import_extra("indipyclient", "indi")
# It logs every attempt to connect; what goes wrong is reported by the caller.
logging.getLogger("indipyclient").setLevel(logging.CRITICAL)
CAMERA, MOUNT = 2, 1
"""Bits of DRIVER_INTERFACE."""


class _Client(indipyclient.IPyClient):  # type: ignore[name-defined,misc]
    def __init__(self, host: str, port: int) -> None:
        super().__init__(host, port)
        self.changed = asyncio.Event()
        self.blob: tuple[bytes, str] | None = None
        self.resend_enableBLOB_on_def = False

    async def rxevent(self, event: Any) -> None:
        if event.eventtype == "ConnectionMade":
            await self.send_getProperties()
        elif event.eventtype == "SetBLOB" and event.vectorname == "CCD1":
            self.blob = next(((content, event.sizeformat[name][1]) for name, content in event.items()), None)
        self.changed.set()


class IndiDevice:
    """The connection is served only inside `wait` and `send`, so it needs no thread."""

    def __init__(self, url: SecretStr | None, name: str | None, interface: int, section: str) -> None:
        self._loop, self.client = asyncio.new_event_loop(), _Client(*host_and_port(url, 7624, f"{section}.url"))
        self._running = self._loop.create_task(self.client.asyncrun())
        try:
            self.wait(lambda: self._offered(interface), 2, "no INDI server answers with such a device")
            # The server's other drivers may be a moment behind.
            self.serve(0.2)
            offered = self._offered(interface)
            if name not in offered and (name or len(offered) > 1):
                raise Refusal(f"{section}.device: should be one of {', '.join(map(repr, offered))}")
            self.name = name or offered[0]
            if self.vector("CONNECTION")["CONNECT"] != "On":
                self.send("CONNECTION", CONNECT="On", DISCONNECT="Off")
            self.wait(lambda: self.vector("CONNECTION").state == "Ok", 10, f"{self.name} does not connect")
            self.serve(0.3)
        except BaseException:
            self.close()
            raise

    def _offered(self, interface: int) -> list[str]:
        known = ((name, device.get("DRIVER_INFO") or {}) for name, device in self.client.items())
        return [name for name, info in known if int(info.get("DRIVER_INTERFACE", 0)) & interface]

    def has(self, name: str) -> bool:
        vector = self.client.get(self.name, {}).get(name)
        return vector is not None and vector.enable

    def vector(self, name: str) -> Any:
        if not self.has(name):
            raise ConnectionError(f"{self.name} is disconnected, or has no {name}")
        return self.client[self.name][name]

    def number(self, vector: str, member: str) -> float:
        return self.vector(vector).getfloatvalue(member)

    def limits(self, vector: str, member: str) -> tuple[float, float]:
        held = self.vector(vector).member(member)
        return held.getfloat(held.min), held.getfloat(held.max)

    def find(self, vectors: tuple[str, ...], member: str) -> tuple[str, str] | None:
        """Drivers differ in where they keep a number, and in its case."""
        found = ((name, key) for name in filter(self.has, vectors) for key in self.vector(name))
        return next((place for place in found if re.fullmatch(member, place[1], re.IGNORECASE)), None)

    def send(self, vector: str, **members: str | float) -> None:
        self.vector(vector)
        self._loop.run_until_complete(self.client.send_newVector(self.name, vector, members=members))

    def receive_images(self) -> None:
        self._loop.run_until_complete(self.client.send_enableBLOB("Also", self.name, "CCD1"))

    def wait(self, condition: Callable[[], object], timeout_s: float, problem: str) -> None:
        async def until() -> None:
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self.client.changed.clear()
                    await self.client.changed.wait()

        try:
            self._loop.run_until_complete(until())
        except TimeoutError:
            raise TimeoutError(problem) from None

    def serve(self, duration_s: float) -> None:
        self._loop.run_until_complete(asyncio.sleep(duration_s))

    def close(self) -> None:
        self.client.shutdown()
        with suppress(Exception):
            self._loop.run_until_complete(asyncio.wait_for(self._running, 0.3))
        if left := asyncio.all_tasks(self._loop):
            for task in left:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(left, timeout=0.2))
        self._loop.close()
