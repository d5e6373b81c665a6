"""Checks on the frames themselves."""

import statistics
import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import zmq

from slr_tracker.cli.doctor.finding import Finding
from slr_tracker.config.settings import Settings
from slr_tracker.daemon.open_source import open_source
from slr_tracker.detection.imaging.tiles import prepare
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.detection.spot import fit_spot
from slr_tracker.errors import Refusal
from slr_tracker.guidance.optics import Geometry, rebinning, settings_geometry
from slr_tracker.guidance.timing import FrameClock
from slr_tracker.messages import Frame, InhibitReason
from slr_tracker.session.loading import load_sensor
from slr_tracker.simulation.optics import FWHM_PER_SIGMA

_ENOUGH_FRAMES = 8
_WHERE_TO_LOOK = {
    "zmq": "start the camera program, and check that it binds source.address",
    "folder": "have the camera program save new files under source.path",
}


def examine_frames(settings: Settings, network: OnnxNetwork | None, wait_s: float) -> Iterator[Finding]:
    cure = _WHERE_TO_LOOK.get(
        settings.source.kind, "check the cable, the camera's server, source.url and source.device"
    )
    try:
        frames, problem = _collect(settings, wait_s)
        if frames:
            load_sensor(settings).check(frames[-1].pixels.shape)
    except Refusal as refusal:
        yield Finding("frames", "fail", str(refusal), "mend that setting")
        return
    if not frames:
        yield Finding("frames", "fail", problem or f"none came in {wait_s:g} s", cure)
        return
    last, span_s = frames[-1], (frames[-1].arrived_ns - frames[0].arrived_ns) / 1e9
    rate = f", {(len(frames) - 1) / span_s:.1f} a second" if span_s else ""
    found = f"{Geometry.of(last)}, {last.pixels.dtype}{rate}"
    yield Finding("frames", "warn", f"{found}; but {problem}", cure) if problem else Finding("frames", "ok", found)
    yield _time(settings, frames)
    yield _saturation(last.pixels)
    if network and min(last.pixels.shape) >= 16:
        yield _focus(frames, network)
    if isinstance(
        misfit := rebinning(settings_geometry(settings.optics, Geometry.of(last)), Geometry.of(last)), InhibitReason
    ):
        yield Finding("geometry", "fail", *misfit.detail.split("; ", 1))
    elif settings.optics.aim_px:
        aim_px, (height, width) = misfit.place_px(complex(*settings.optics.aim_px)), last.pixels.shape
        if not (0 <= aim_px.real <= width - 1 and 0 <= aim_px.imag <= height - 1):
            yield Finding("geometry", "fail", "the aim point lies outside the frame", "mend optics.aim_px")


def _collect(settings: Settings, wait_s: float) -> tuple[list[Frame], str | None]:
    frames: list[Frame] = []
    with closing(open_source(settings)) as source:
        until_s = time.monotonic() + wait_s
        while len(frames) < _ENOUGH_FRAMES and time.monotonic() < until_s:
            if zmq.zmq_poll([(source.waitable, zmq.POLLIN)], 100) and (frame := source.take()):
                frames.append(frame)
        return frames, source.last_problem


def _time(settings: Settings, frames: list[Frame]) -> Finding:
    clock = FrameClock()
    placed = [clock.place(frame, settings.source, frame.arrived_ns) for frame in frames]
    if inhibit := next((exposure.inhibit for exposure in reversed(placed) if exposure.inhibit), None):
        return Finding("time", "fail", *inhibit.detail.split("; ", 1))
    if placed[-1].source == "arrival":
        return Finding("time", "ok", f"frames are timed by their arrival, less {settings.source.latency_s:g} s")
    ages_s = [(f.arrived_ns - p.middle_ns) / 1e9 - f.exposure_s / 2 for f, p in zip(frames, placed, strict=True)]
    found = f"frames arrive {1000 * statistics.median(ages_s):.0f} ms after their exposure ends"
    if statistics.median(ages_s) > 0.25:
        return Finding("time", "warn", found, "synchronise the camera's clock, or shorten the readout with a subframe")
    return Finding("time", "ok", found)


def _saturation(pixels: np.ndarray) -> Finding:
    top = np.fmax.reduce(pixels, axis=None)
    share = np.count_nonzero(pixels == top) / pixels.size
    if not top > 0 or (share == 1 and top < 255):
        return Finding("saturation", "fail", "the frame is blank", "open the cover, or raise the exposure or the gain")
    if share > 0.002 and top >= 255:
        found = f"{share:.1%} of the pixels are at {top:g}"
        return Finding("saturation", "fail" if share > 0.2 else "warn", found, "shorten the exposure or lower the gain")
    return Finding("saturation", "ok", f"the sky is at {np.nanmedian(pixels):g}, the brightest pixel at {top:g}")


def _focus(frames: list[Frame], network: OnnxNetwork) -> Finding:
    widths_px = []
    for frame in frames[-2:]:
        image = prepare(frame.pixels, "whitened")
        points = [d for d in network.detect(frame.pixels, 0.3) if d.kind == "point" and (d.snr or 0) > 8]
        widths_px += [FWHM_PER_SIGMA * fit_spot(image, complex(d.x, d.y), 2.0)[1] for d in points[:20]]
    if not widths_px:
        return Finding(
            "focus", "warn", "no star is in view to judge it by", "point at a star, focus, and run this again"
        )
    found = f"spots are {(width_px := statistics.median(widths_px)):.1f} px wide at half height"
    if width_px > 8:
        return Finding("focus", "warn", found, "focus, or bin the pixels: 2 to 6 px is best")
    if width_px < 1.8:
        return Finding("focus", "warn", found, "defocus a little: so sharp a spot can pass for a hot pixel")
    return Finding("focus", "ok", found)
