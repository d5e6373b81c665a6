"""Carry corrections to a mount, and what it says back to the daemon. With nothing valid to carry, it holds."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from slr_tracker.client import Corrections
from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time, parse_time
from slr_tracker.mounts.mount import Mount, MountStatus
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.publisher import Publisher
from slr_tracker.wire.values import named_pair

log = logging.getLogger(__name__)
_REPORT_EVERY_S, _RETRY_S = 0.1, 1.0


def find_mount(settings: Settings) -> Callable[[Settings], Mount]:
    kind = settings.bridge.kind
    if kind is None:
        raise Refusal('bridge.kind: should be "pwi4" or "indi"')
    if settings.station.address is None:
        raise Refusal('station.address: the bridge reports there; set it, as to "tcp://127.0.0.1:5557"')
    if kind == "indi" and (settings.mount.axes, settings.mount.applies) != ("radec", "offset_arcsec"):
        raise Refusal('guide pulses move in right ascension and declination: set mount.axes = "radec", and no applies')
    return resolve_name(f"slr_tracker.mounts.{kind}:{kind.title()}Mount")


def run_bridge(settings: Settings) -> None:
    connect, own, last_problem = find_mount(settings), settings.bridge, None
    Path(settings.storage.directory).mkdir(parents=True, exist_ok=True)
    keys = Keys.load(own.secret_key, [own.daemon_key]) if settings.curve.station_key else None
    address = settings.publisher.address.replace("//*:", "//127.0.0.1:").replace("//0.0.0.0:", "//127.0.0.1:")
    # Binding the reports' address also keeps a second bridge away from the mount.
    with (
        closing(Publisher(str(settings.station.address), "station.address", keys)) as reports,
        Corrections(address, None, own.secret_key, own.daemon_key) as corrections,
    ):
        while True:
            try:
                with closing(connect(settings)) as mount:
                    mount.status()
                    if last_problem is None:
                        log.info("connected to the mount")
                    _carry(corrections, mount, reports, settings)
            except (OSError, ValueError, KeyError, TypeError, Refusal) as error:
                reports.send(json.dumps({"time": iso_time(time.time_ns()), "inhibit": True}))
                if (problem := f"the mount: {error}") != last_problem:
                    log.warning("%s; holding, and trying again", last_problem := problem)
                time.sleep(_RETRY_S)


def _carry(corrections: Corrections, mount: Mount, reports: Publisher, settings: Settings) -> None:
    newest: dict[str, Any] | None = None
    status, report_s = MountStatus(False, None), 0.0
    # A pulse carries only part of an offset, so the same message is followed until it expires.
    repeats = settings.bridge.kind == "indi"
    while True:
        if time.monotonic() >= report_s:
            status, report_s = mount.status(), time.monotonic() + _REPORT_EVERY_S
            reports.send(_report(status))
        newest = corrections.receive(0.01 if repeats else report_s - time.monotonic()) or (newest if repeats else None)
        if newest and status.tracking and corrections.applies(newest):
            mount.follow(newest, (parse_time(newest["expires"]) - time.time_ns()) / 1e9)


def _report(status: MountStatus) -> str:
    said = status._asdict() | {"applied_arcsec": named_pair(status.applied_arcsec)}
    return json.dumps({"time": iso_time(time.time_ns()), **said, "setpoint": True, "inhibit": False}, allow_nan=False)
