"""The real daemon on a simulated station."""

import math
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from slr_tracker.config.access import api_url
from slr_tracker.daemon.api.server import Weather
from slr_tracker.daemon.daemon import running_daemon
from slr_tracker.guidance.optics import Scale
from slr_tracker.messages import Json
from slr_tracker.records.recording import KEEP
from slr_tracker.simulation.loopback import LoopbackStation, free_port
from slr_tracker.simulation.mount import Drive, SimulatedMount, random_disturbance
from slr_tracker.simulation.ranging import Ranging
from slr_tracker.simulation.scene import Satellite
from slr_tracker.simulation.sky import Laser
from slr_tracker.simulation.station import SimulatedStation, plain_scene

_RATE_HZ, _EXPOSURE_S = 20, 0.04
_AIM_PX = 168 + 112j


class _DemoStation(LoopbackStation):
    def __init__(self, folder: Path, seed: int, port: int, daylight: bool) -> None:
        rng, self.weather = np.random.default_rng(seed), Weather()
        satellite = Satellite((0, 0), snr=1, light_curve=lambda time_s: self.weather.snr)
        laser = Laser(tip_px=(_AIM_PX.real - 6, _AIM_PX.imag + 16))
        scene = replace(plain_scene(shape=(240, 320), exposure_s=_EXPOSURE_S), laser=laser, satellites=(satellite,))
        scale, mount = Scale(0.8, -0.8j).turned(25), SimulatedMount(Drive())
        self._station = SimulatedStation(scene, _AIM_PX, scale, random_disturbance(rng, 25, 0.7), mount, rng)
        self._ranging, self._daylight = Ranging(self._station.error_arcsec, rng, self._echoes_s), daylight
        if daylight:
            self._station.disturbance = random_disturbance(rng, 25, 0.15)
        super().__init__(
            folder,
            mount,
            reporting=daylight,
            api={"port": port},
            optics=self._station.optics,
            guidance={"start_armed": True, "autonomous": daylight},
            orbits={"target": "demo"} if daylight else {},
            recording={"budget_gb": 0.5},
        )
        self.newest: Json = {"state": "-", "mode": "-"}
        self.counts = np.zeros(3, int)
        """Of frames answered, locked and steered on; by day, of messages, those on echoes, and those valid."""

    def _echoes_s(self, time_s: float) -> float:
        return 20 * self.weather.snr * (1 - self.weather.cloud) ** 2

    def _pixels(self, clear_share: float, start_s: float) -> np.ndarray:
        return self._station.expose(start_s, clear_share).pixels

    def hear(self, message: Json) -> None:
        super().hear(message)
        self.newest = message
        is_found = message["state"] == "locked" or message["guided_by"] == "echoes"
        self.counts += (self._daylight or message["frame"] is not None) * np.array([1, is_found, message["valid"]])

    def film(self, until_s: float) -> np.ndarray:
        """Returns the mean squares of the pointing error, and of what it would have been without us."""
        station, errors = self._station, [(0j, 0j)]
        # A slow computer drops frames, as a camera would, rather than send old ones.
        while (due_s := math.floor((time.time() - self.began_s) * _RATE_HZ + 1) / _RATE_HZ) <= until_s:
            if self._daylight:
                self.listen(self.began_s + due_s)
                for report in self._ranging.take_reports(due_s, round(self.began_s * 1e9)):
                    self.tell(report)
            else:
                clear_share = 1 - self.weather.cloud
                self.shoot(self.began_s + due_s, _EXPOSURE_S, partial(self._pixels, clear_share))
            errors.append((station.error_arcsec(due_s), station.disturbance(due_s)))
        return np.mean(np.abs(errors[1:] or errors) ** 2, axis=0)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Recordings that are marked to keep outlive it, in the working folder."""
    folder, home = Path(tempfile.mkdtemp()), Path("demo-recordings").absolute()
    try:
        yield folder
    finally:
        try:
            for mark in sorted(folder.glob(f"state/recordings/*/{KEEP}")):
                home.mkdir(exist_ok=True)
                print(f"Kept: {shutil.move(mark.parent, home)}")
        except OSError as error:
            print(f"The recordings stay in {folder / 'state/recordings'}, as they cannot be moved: {error}")
        else:
            shutil.rmtree(folder, ignore_errors=True)


def run_demo(duration_s: float, port: int | None, seed: int, daylight: bool) -> bool:
    """Returns whether it steered."""
    seconds = deque[np.ndarray](maxlen=3600)
    with (
        _scratch_folder() as folder,
        closing(_DemoStation(folder, seed, port or free_port(), daylight)) as station,
        running_daemon(station.config, station.weather) as (service, _),
    ):
        print(f"Console:     {api_url(service.settings.api)}/\nCorrections: slr-tracker listen {station.address}\n")
        print("second  state      mode   by      pointing error  without us  (arcseconds)", flush=True)
        station.began_s, second = time.time(), 0
        with suppress(KeyboardInterrupt):
            while (second := second + 1) < duration_s + 1:
                seconds.append(station.film(min(second, duration_s)))
                (ours, without), last = np.sqrt(seconds[-1]), station.newest
                words = f"{last['state']:9}  {last['mode']:5}  {last.get('guided_by') or '-':6}"
                print(f"{second:6d}  {words}  {ours:14.2f}  {without:10.2f}", flush=True)
        status = service.status()
    if seconds:
        ours, without = np.sqrt(np.mean(list(seconds)[len(seconds) // 2 :], axis=0))
        nouns = ("messages", "on echoes") if daylight else ("frames", "locked")
        print("\nSimulated station, {2} {0}:\n  {1} in {3}\n  steered in {4}".format(*nouns, *station.counts))
        print(f"  pointing error in the second half: {ours:.2f} arcseconds RMS\n  without us: {without:.2f}")
        latency_ms, device = status["latency_ms"]["from_arrival"]["p50"], status["model"]["device"]
        if not daylight:
            print(f"  frame to correction: {latency_ms} ms, on the {device}")
    return bool(station.counts[2])
