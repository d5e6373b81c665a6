"""Carry corrections to a mount, and what it says back to the daemon. With nothing valid to carry, it holds."""

import json
import logging
import math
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

    def recovered() -> None:
        nonlocal last_problem
        if last_problem:
            log.info("the mount works again")
        last_problem = None

    Path(settings.storage.directory).mkdir(parents=True, exist_ok=True)
    keys = Keys.load(own.secret_key, [own.daemon_key]) if settings.curve.station_key else None
    address = (
        settings.publisher.address.replace("//*:", "//127.0.0.1:")
        .replace("//0.0.0.0:", "//127.0.0.1:")
        .replace("//[::]:", "//[::1]:")
    )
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
                    _carry(corrections, mount, reports, settings, recovered)
            except (OSError, ValueError, KeyError, TypeError, Refusal) as error:
                reports.send(json.dumps({"time": iso_time(time.time_ns()), "inhibit": True}))
                if (problem := f"the mount: {error}") != last_problem:
                    log.warning("%s; holding, and trying again", last_problem := problem)
                time.sleep(_RETRY_S)


def _carry(
    corrections: Corrections, mount: Mount, reports: Publisher, settings: Settings, recovered: Callable[[], None]
) -> None:
    order: dict[str, Any] | None = None
    status, report_s, is_drop = MountStatus(False, None), 0.0, False
    # A mount that answers and then refuses the first order has not recovered.
    sound_s = time.monotonic() + 2 * _RETRY_S
    # A pulse carries only part of an offset, so the same order is followed until it ends.
    repeats = settings.bridge.kind == "indi"
    while True:
        if time.monotonic() >= report_s:
            status, report_s = mount.status(), time.monotonic() + _REPORT_EVERY_S
            reports.send(_report(status))
            if report_s > sound_s:
                recovered()
        message = corrections.receive(0.01 if repeats else report_s - time.monotonic())
        # Dropping the last pass's offset stays due, whatever messages that are not valid follow.
        if message and ((new := corrections.order(message)) or not is_drop):
            order, is_drop = new, bool(new) and new is not message
        if order and (is_drop or (status.tracking and corrections.applies(order))):
            mount.follow(order, math.inf if is_drop else (parse_time(order["expires"]) - time.time_ns()) / 1e9)
            order = order if repeats else None


def _report(status: MountStatus) -> str:
    said = status._asdict() | {"applied_arcsec": named_pair(status.applied_arcsec)}
    return json.dumps({"time": iso_time(time.time_ns()), **said, "setpoint": True, "inhibit": False}, allow_nan=False)
