"""Simulated skies, stations and orbits that many tests use."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from slr_tracker.config.settings import Settings, SiteSettings, merged
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.guidance.optics import Scale
from slr_tracker.guidance.orbits.cpf import parse_cpf
from slr_tracker.guidance.orbits.earth import RADIUS_M, SPIN_RAD_S
from slr_tracker.guidance.orbits.ephemeris import Ephemeris
from slr_tracker.messages import DAY_NS, UNIX_EPOCH_MJD, Frame, iso_time, utc_moment
from slr_tracker.session.entry import Entry
from slr_tracker.session.session import Session
from slr_tracker.simulation.closed_loop import START_NS, ClosedLoop
from slr_tracker.simulation.mount import Drive, SimulatedMount
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.scene import Renderer, Satellite, Scene
from slr_tracker.simulation.station import SimulatedStation, plain_scene
from slr_tracker.wire.values import named_pair

SCALE, AIM_PX = Scale(0.9, -0.9j).turned(30), 70 + 52j
OPTICS = {"aim_px": (AIM_PX.real, AIM_PX.imag), "arcsec_per_px": SCALE.matrix}
SITE = {"latitude_deg": 0.0, "longitude_deg": 0.0}


@cache
def network():
    return OnnxNetwork()


def spot(shape, x, y, snr, rng, fwhm_px=3.7, trail_px=(0, 0)):
    """A whitened picture with one source."""
    image, psf = rng.standard_normal(shape, np.float32), Psf.gaussian(fwhm_px)
    psf.draw(image, x, y, snr / psf.response(math.hypot(*trail_px)), trail_px)
    return image


def sky(snr=15, drift_px_s=(1.5, -1.0), **changes):
    satellites = (Satellite((80.3, 60.6), drift_px_s, snr),) if snr else ()
    return replace(Scene(shape=(120, 160), seeing_px=0.15, satellites=satellites), **changes)


class Watcher:
    """A disarmed session fed from a scene, one frame at a time."""

    def __init__(self, scene, interval_s=0.1, seed=1, **settings):
        self.renderer, self.interval_s, self.frames = Renderer(scene, np.random.default_rng(seed)), interval_s, 0
        self.session, self.now_ns = Session(settings, mount_follows=False, network=network()), START_NS

    def feed(self, pixels):
        self.now_ns = now_ns = START_NS + round(self.frames * self.interval_s * 1e9)
        message = self.session.answer(Entry.of(Frame(pixels, round(self.frames), now_ns, now_ns), now_ns))
        self.frames += 1
        return message

    def run(self, frames, alter=lambda pixels: pixels, of=0, **conditions):
        """For each frame the message, and how far its target is from satellite `of` (NaN without either)."""
        messages, misses_px = [], []
        for _ in range(frames):
            rendering = self.renderer.render(self.frames * self.interval_s, **conditions)
            messages.append(self.feed(alter(rendering.pixels)))
            target, self.truths = messages[-1].target, rendering.satellites
            truth = rendering.satellites[of] if rendering.satellites else None
            misses_px.append(math.hypot(target.x - truth.x, target.y - truth.y) if target and truth else math.nan)
        return messages, np.array(misses_px)


def closed_loop(disturbance=lambda time_s: 6 - 4j, drive=None, scale=SCALE, scene=None, armed=True, seed=1, **settings):
    """`scale` is the true one; the settings hold SCALE unless they say otherwise."""
    usual = merged(Settings(), {"optics": OPTICS, "guidance": {"start_armed": armed}})
    session = Session(merged(usual, settings), network=network())
    scene, rng = scene or plain_scene(25, (112, 144)), np.random.default_rng(seed)
    return ClosedLoop(
        session, SimulatedStation(scene, AIM_PX, scale, disturbance, SimulatedMount(drive or Drive()), rng), 0.05
    )


def do(loop, path, **body):
    loop.session.command(path, body, utc_moment(loop.now_ns))


def begin_pass(loop, prediction):
    loop.session.apply(Entry("orbits", loop.now_ns, {"predictions": [prediction.prediction]}))
    do(loop, "pass", target_id=prediction.prediction.name)


def report(loop, **said):
    said = {name: named_pair(complex(value)) if name.endswith("_arcsec") else value for name, value in said.items()}
    loop.session.report({"time": iso_time(loop.now_ns)} | said, utc_moment(loop.now_ns))


def report_always(loop, **said):
    """The station reports before every message. Each value is a function of the time."""
    loop.before_message = lambda: report(loop, **{name: value(loop.time_s) for name, value in said.items()})


def rms(moments):
    return math.sqrt(np.mean([abs(moment.error_arcsec) ** 2 for moment in moments]))


def largest_step(moments):
    offsets = [moment.message.offset_arcsec for moment in moments if moment.message.valid]
    return np.abs(np.diff(offsets)).max()


def orbit_m(seconds, height_m, aside_deg=0.0, spin=True):
    """A circular polar orbit that passes northward over the equator, `aside_deg` east of Greenwich, at second 0."""
    radius_m = RADIUS_M + height_m
    angle = np.sqrt(3.986004418e14 / radius_m**3) * seconds
    across = np.cos(angle) * np.exp(1j * (math.radians(aside_deg) - spin * SPIN_RAD_S * seconds))
    return radius_m * np.column_stack([across.real, across.imag, np.sin(angle)])


def cpf_text(name, number, height_m, top_ns=START_NS, aside_deg=0.0, version=2, step_s=60, spin=True):
    seconds = np.arange(-20, 21) * step_s
    lines = [f"H1 CPF {version} SLR 2026 3 14 12 100 {'01 ' if version == 2 else ''}{name}"]
    lines += [f"H2 {number}01 1155 {number} 2026 3 14 0 0 0 2026 3 15 0 0 0 {step_s} 1 1 0 0 0 1", "H9"]
    for second, (x, y, z) in zip(seconds.tolist(), orbit_m(seconds, height_m, aside_deg, spin), strict=True):
        day, rest_ns = divmod(top_ns + second * 10**9, DAY_NS)
        lines.append(f"10 0 {day + UNIX_EPOCH_MJD} {rest_ns / 1e9:.6f} 0 {x:.3f} {y:.3f} {z:.3f}")
    return "\n".join([*lines, "99", ""])


def ephemeris(*arguments, **keywords):
    return seen_from(SITE, parse_cpf(cpf_text(*arguments, **keywords), "test")[0])


def seen_from(site, prediction, ut1_minus_utc_s=0.0, equatorial=False):
    return Ephemeris(prediction, SiteSettings(**site), equatorial, 7, ut1_minus_utc_s)
