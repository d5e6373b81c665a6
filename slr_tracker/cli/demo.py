"""A simulated station that talks to the real daemon over its real sockets."""

import math
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit
import zmq

from slr_tracker.guidance.optics import Scale
from slr_tracker.simulation.mount import Drive, SimulatedMount, random_disturbance
from slr_tracker.simulation.scene import Satellite
from slr_tracker.simulation.sky import Laser
from slr_tracker.simulation.station import SimulatedStation, plain_scene
from slr_tracker.sources.stream import encode_frame

_INTERVAL_S = 0.05
_AIM_PX = 168 + 112j


class Second(NamedTuple):
    """What happened in one second of the demo."""

    number: int
    messages: list[dict[str, Any]]
    errors_arcsec: list[float]
    uncorrected_arcsec: list[float]


@dataclass
class Weather:
    """The console changes it while the demo runs."""

    cloud: float = 0.0
    snr: float = 15.0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class DemoStation:
    """It uses ports of its own, so that a real mount on the usual one never hears it."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        laser = Laser(tip_px=(_AIM_PX.real - 6, _AIM_PX.imag + 16))
        self.weather = weather = Weather()
        satellite = Satellite((0, 0), snr=1, light_curve=lambda time_s: weather.snr)
        scene = replace(plain_scene(shape=(240, 320)), laser=laser, satellites=(satellite,))
        scale = Scale(0.8, -0.8j).turned(25)
        self._station = SimulatedStation(
            scene, _AIM_PX, scale, random_disturbance(rng, 25, 0.7), SimulatedMount(Drive()), rng
        )
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._frames, self._corrections = self._context.socket(zmq.PUB), self._context.socket(zmq.SUB)
        self._frames_port = self._frames.bind_to_random_port("tcp://127.0.0.1")
        self.address = f"tcp://127.0.0.1:{free_port()}"

    def write_config(self, path: Path, api_port: int | None) -> None:
        settings = {
            "source": {"address": f"tcp://127.0.0.1:{self._frames_port}"},
            "publisher": {"address": self.address},
            "api": {"port": api_port or free_port()},
            "storage": {"directory": "state"},
            "optics": {"aim_px": [_AIM_PX.real, _AIM_PX.imag], "arcsec_per_px": self._station.scale.matrix},
            "guidance": {"start_armed": True},
            "recording": {"budget_gb": 0.5},
        }
        path.write_text(tomlkit.dumps(settings))

    def run(self, duration_s: float) -> Iterator[Second]:
        station, exposure_s = self._station, self._station.renderer.scene.exposure_s
        self._corrections.subscribe(b"")
        self._corrections.connect(self.address)
        self._corrections.poll(2000)
        began_s, number, second = time.time(), 0, Second(1, [], [], [])
        while (start_s := number * _INTERVAL_S) < duration_s:
            while self._corrections.poll(math.ceil(1000 * max(began_s + start_s + exposure_s - time.time(), 0))):
                message: Any = self._corrections.recv_json()
                second.messages.append(message)
                if message["valid"]:
                    station.mount.order(time.time() - began_s, complex(*message["offset_arcsec"].values()))
            pixels = station.expose(start_s, clear_share=1 - self.weather.cloud).pixels
            self._frames.send_multipart(encode_frame(pixels, number, round((began_s + start_s) * 1e9), exposure_s))
            second.errors_arcsec.append(abs(station.error_arcsec(start_s)))
            second.uncorrected_arcsec.append(abs(station.disturbance(start_s)))
            # A slow computer drops frames, as a camera would, rather than send old ones.
            number = max(number + 1, int((time.time() - began_s) / _INTERVAL_S))
            if int(number * _INTERVAL_S) > int(start_s) or number * _INTERVAL_S >= duration_s:
                yield second
                second = Second(int(number * _INTERVAL_S) + 1, [], [], [])

    def close(self) -> None:
        self._context.destroy(linger=0)
