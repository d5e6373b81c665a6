"""Checks on the computer, the settings and the mount."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from slr_tracker.cli.api_client import Client
from slr_tracker.cli.doctor.finding import Finding
from slr_tracker.cli.doctor.frames import examine_frames
from slr_tracker.config.access import api_url
from slr_tracker.config.settings import Settings
from slr_tracker.daemon.daemon import bind_api
from slr_tracker.errors import Refusal
from slr_tracker.guidance.aim import missing_calibration
from slr_tracker.mounts.bridge import find_mount
from slr_tracker.session.loading import load_catalogue, load_network
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.publisher import Publisher


def examine(config: Path, settings: Settings, wait_s: float) -> Iterator[Finding]:
    network = None
    try:
        network = load_network(settings)
        yield Finding("model", "ok", network.name)
    except Refusal as refusal:
        yield Finding("model", "fail", str(refusal), 'set detector.model = "gmf-net" and detector.device = "auto"')
    if network:
        yield Finding("gpu", "ok", "CUDA" if network.device == "cuda" else "none is used; the CPU is enough")
    try:
        client = Client(settings.api)
        running = client.is_up()
        yield (
            Finding("ports", "ok", f"the daemon is running at {api_url(settings.api)}") if running else _ports(settings)
        )
    except (Refusal, OSError) as refusal:
        running = False
        yield Finding("ports", "fail", str(refusal), "stop what uses it, or mend that setting")
    yield _disk(config, settings)
    if running and settings.source.kind not in ("zmq", "folder"):
        # A second client would take exposures away from the daemon.
        frames = client.call("GET", "/api/v1/status")["frames"]
        found = f"the daemon gets {frames['rate_hz']} a second" if frames["rate_hz"] else frames["last_problem"]
        cure = "stop the daemon to have the frames themselves checked"
        yield Finding("frames", "ok" if frames["rate_hz"] else "fail", found or "none are coming", cure)
    else:
        yield from examine_frames(settings, network, wait_s)
    if settings.bridge.kind:
        yield _mount(settings)
    yield _point_ahead(settings)
    if missing := missing_calibration(settings.optics):
        yield Finding("calibration", "fail", *missing.detail.split("; ", 1))
    else:
        yield Finding("calibration", "ok", "the scale and the aim point are set")


def _point_ahead(settings: Settings) -> Finding:
    if not settings.guidance.point_ahead:
        return Finding("point-ahead", "ok", "off, so the transmit optics must lead the beam")
    if settings.site.latitude_deg is None:
        found = "there is no site, so the beam will trail the satellite by up to 10 arcseconds"
        cure = "fill in [site], send point_ahead_arcsec in the reports, or set guidance.point_ahead = false"
        return Finding("point-ahead", "warn", found, cure)
    try:
        catalogue, now_ns = load_catalogue(settings), time.time_ns()
    except Refusal as refusal:
        return Finding("point-ahead", "fail", str(refusal), "mend orbits.path")
    age_days = settings.orbits.max_age_days
    if not (usable := sum(prediction.is_usable(now_ns, age_days) for prediction in catalogue.predictions)):
        found = "; ".join(["no orbit is usable now, and nothing is steered without one", *catalogue.refused[:3]])
        return Finding("point-ahead", "warn", found, "put fresh predictions in orbits.path, or upload them")
    return Finding("point-ahead", "ok", f"{usable} orbits are usable now")


def _ports(settings: Settings) -> Finding:
    api, curve = settings.api, settings.curve
    bind_api(api).close()
    Keys.load(curve.secret_key, [curve.allowed_keys, curve.camera_key, curve.station_key])
    Publisher(settings.publisher.address, "publisher.address").close()
    return Finding("ports", "ok", f"{api_url(api)} and {settings.publisher.address} are free")


def _disk(config: Path, settings: Settings) -> Finding:
    folder = Path(settings.storage.directory)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for place in (folder, config.resolve().parent):
            with tempfile.TemporaryFile(dir=place, buffering=0) as file:
                file.write(b"?")
    except OSError as error:
        cure = "let this user write to storage.directory and beside the settings file"
        return Finding("disk", "fail", f"{error.filename or folder}: {error.strerror}", cure)
    free_gb = shutil.disk_usage(folder).free / 1e9
    found = f"{free_gb:.1f} GB free in {folder}"
    if free_gb < 1 + settings.recording.budget_gb * (settings.recording.when != "on-demand"):
        return Finding("disk", "warn", found, "free some space, or lower recording.budget_gb")
    return Finding("disk", "ok", found)


def _mount(settings: Settings) -> Finding:
    try:
        find_mount(settings)
    except Refusal as refusal:
        return Finding("mount", "fail", str(refusal), "mend that setting")
    try:
        # In a folder of its own, so that a running bridge keeps its count of the pulses to itself.
        with tempfile.TemporaryDirectory() as folder:
            apart = settings.model_copy(update={"storage": settings.storage.model_copy(update={"directory": folder})})
            with closing(find_mount(settings)(apart)) as mount:
                tracking = mount.status().tracking
    except (OSError, ValueError, KeyError, Refusal) as error:
        return Finding("mount", "fail", str(error), "start the mount's server, and check bridge.url and bridge.device")
    if not tracking:
        return Finding("mount", "warn", "it answers, but is not tracking", "track a star before calibrating")
    return Finding("mount", "ok", "it answers, and is tracking")
