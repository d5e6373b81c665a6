"""The spots, cameras and skies that most stations never meet, and some meet every night."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slr_tracker.simulation import spots
from slr_tracker.simulation.aircraft import Aircraft
from slr_tracker.simulation.camera import AmplifierGlow, FieldStop
from slr_tracker.simulation.chance import log_uniform, random_vector
from slr_tracker.simulation.lettering import Caption, Font
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.scene import Jump, Scene

_BRIGHT_SNR = 10.0
"""A fainter satellite is never overexposed: whoever asks for one is measuring sensitivity."""
_LARGEST_JUMP_PX = 12.0
_WORDS = ("{clock}", "{clock} UTC", "2027-03-14 {clock}", "CAM 1", "EXP: 40.0 ms", "G:30 T:-5.2", "REC.", "AZ 213.7")


class Plan(NamedTuple):
    interval_s: float
    frames: int


def random_spot(rng: np.random.Generator, width_px: float) -> Psf:
    """One of the shapes that optics give to stars and satellite alike."""
    angle_rad, kind = rng.uniform(0, 2 * math.pi), rng.random()
    if kind < 0.3 and width_px > 5:
        tilt = rng.uniform(0, 0.6) * rng.integers(2)
        return spots.ring(width_px, rng.uniform(0.25, 0.7), rng.uniform(0.03, 0.1), tilt, angle_rad)
    if kind < 0.42 and width_px > 3:
        return spots.flat_top(width_px, rng.uniform(0.03, 0.12))
    if 0.42 < kind < 0.56 and width_px > 4.5:
        return spots.lobes(width_px, rng.uniform(0.5, 0.67), rng.uniform(0.5, 1), angle_rad)
    if 0.56 < kind < 0.7 and width_px > 2.5:
        return spots.coma(min(width_px, 20), rng.uniform(1, 2.2), angle_rad)
    if rng.random() < 0.35 and width_px < 14:
        return spots.halo(width_px, rng.uniform(1.5, 3))
    ratio = rng.uniform(1, min(2.2, (width_px / 1.5) ** 2 + 0.01))
    return spots.oval(min(width_px, 30 / math.sqrt(ratio)), ratio, angle_rad)


def random_caption(rng: np.random.Generator, corner_px: tuple[int, int] = (0, 0), clock: bool = False) -> Caption:
    hershey = int(rng.integers(8)) if rng.random() < 0.45 else None
    softness = rng.uniform(0.1, 0.33) * rng.integers(2)
    font = Font(round(log_uniform(rng, 7, 30)), hershey, int(rng.integers(100_000)), softness)
    level = rng.uniform(0.7, 1) if rng.random() < 0.6 else log_uniform(rng, 0.03, 0.7)
    return Caption(_WORDS[rng.integers(3 if clock else len(_WORDS))], corner_px, font, level, rng.random() < 0.35)


def with_sensor(scene: Scene, **changes: Any) -> Scene:
    return replace(scene, sensor=replace(scene.sensor, **changes))


def with_readout(scene: Scene, **changes: Any) -> Scene:
    return with_sensor(scene, readout=replace(scene.sensor.readout, **changes))


def _with_satellites(scene: Scene, **changes: Any) -> Scene:
    return replace(scene, satellites=tuple(replace(satellite, **changes) for satellite in scene.satellites))


def _with_bits(scene: Scene, bits: int, noise_adu: float) -> Scene:
    gain = max(scene.noise_e / noise_adu, scene.sky_e / (0.35 * 2**bits))
    scene = with_readout(scene, padding_bits=0, jpeg_quality=None)
    return with_sensor(scene, bits=bits, gain_e_per_adu=gain, bias_adu=4 * scene.noise_e / gain)


def _clear_box(scene: Scene, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest x and y that must stay open for the satellite to be found."""
    if not scene.satellites:
        return np.array(scene.shape[::-1]) * 0.35, np.array(scene.shape[::-1]) * 0.65
    ours = scene.satellites[0]
    ends = np.add(ours.start_px, np.outer([0, plan.interval_s * plan.frames], ours.drift_px_s))
    margin_px = 6 + (ours.psf or scene.psf).fwhm_px + 3 * scene.seeing_px
    margin_px += sum(math.hypot(*jump.by_px) for jump in scene.jumps)
    return ends.min(axis=0) - margin_px, ends.max(axis=0) + margin_px


def _spot(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    psf = random_spot(rng, log_uniform(rng, 1.5, 30) if rng.random() < 0.5 else rng.uniform(5, 16))
    # Spreading the light sinks the faint stars, so the sky does not fill up.
    density = scene.stars.per_megapixel * min(5 / psf.fwhm_px, 1)
    return replace(scene, psf=psf, stars=replace(scene.stars, per_megapixel=density))


def _station(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    if scene.psf.fwhm_px > 8:
        return scene
    return _with_satellites(scene, psf=spots.station(rng.uniform(10, 30), scene.psf.fwhm_px, rng))


def _overexposure(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    if not scene.satellites or scene.satellites[0].snr < _BRIGHT_SNR:
        return scene
    psf, sensor, patch = scene.satellites[0].psf or scene.psf, scene.sensor, np.zeros((65, 65), np.float32)
    psf.draw(patch, 32, 32, scene.noise_e / psf.response())
    full_snr = 2**sensor.bits * sensor.gain_e_per_adu / float(patch.max())
    return _with_satellites(scene, snr=max(full_snr * log_uniform(rng, 1.2, 10), scene.satellites[0].snr))


def _bloom(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    width_px = min(scene.psf.fwhm_px, 6)
    psf = spots.bloom(width_px, rng.uniform(2, 28 / width_px), rng.uniform(0.3, 0.7))
    return _overexposure(_with_satellites(scene, psf=psf), rng, plan)


def _shake(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    times_s = rng.uniform(0, plan.interval_s * plan.frames, rng.integers(3))
    jumps = tuple(Jump(time_s, random_vector(rng, rng.uniform(3, _LARGEST_JUMP_PX))) for time_s in times_s)
    shaken = replace(scene, seeing_px=rng.uniform(0.4, 1.5), jumps=jumps)
    low, high = _clear_box(shaken, plan)
    return shaken if low.min() > 0 and (high < scene.shape[::-1]).all() else replace(shaken, jumps=())


def _scintillation(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    return replace(scene, scintillation=rng.uniform(0.1, 0.5))


def _aircraft(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    place_px = rng.uniform(0.15, 0.85) * scene.shape[1], rng.uniform(0.15, 0.85) * scene.shape[0]
    drift_px_s, snr = random_vector(rng, log_uniform(rng, 2, 20) / plan.interval_s), log_uniform(rng, 10, 300)
    lamps = tuple(
        (*random_vector(rng, rng.uniform(4, 20)), snr * rng.uniform(0.3, 1)) for _ in range(rng.integers(1, 5))
    )
    passes_s = rng.uniform(0.1, 0.9) * plan.interval_s * plan.frames
    strobe = snr * rng.uniform(2, 10), max(rng.uniform(0.7, 1.5), plan.interval_s / 4)
    return replace(scene, aircraft=(Aircraft(place_px, passes_s, drift_px_s, lamps, *strobe),))


def _fixed_pattern(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    pattern_e, sensor = scene.noise_e * log_uniform(rng, 0.1, 10), scene.sensor
    # The black level is raised to keep the darkest pixels above zero, as far as the range allows.
    lift_adu = min(3 * pattern_e / sensor.gain_e_per_adu, 0.25 * 2**sensor.bits)
    return with_sensor(scene, pattern_e=pattern_e, bias_adu=sensor.bias_adu + lift_adu)


def _hot_pixels(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    return with_sensor(scene, hot_share=log_uniform(rng, 0.02, 0.08))


def _glow(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    x, y = rng.permutation(np.array([rng.random(), rng.choice([-0.02, 1.02])])) * scene.shape[::-1]
    glow = AmplifierGlow((x, y), log_uniform(rng, 3, 100), log_uniform(rng, 10, 60), int(rng.integers(12)))
    return with_sensor(scene, glow=glow)


def _interlace(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    return replace(with_sensor(scene, field_mismatch=rng.uniform(0, 0.04)), field_lag_s=plan.interval_s / 2)


def _coarse_steps(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    return with_readout(_with_bits(scene, 12, log_uniform(rng, 0.6, 8)), padding_bits=4)


def _jpeg(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    return with_readout(_with_bits(scene, 8, rng.uniform(2, 8)), jpeg_quality=int(rng.integers(50, 96)))


def _signed(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    # The wrap lies anywhere from within the noise to above the brighter stars.
    scene = _with_bits(scene, 16, log_uniform(rng, 100, 1000))
    wrap_adu = (scene.sky_e + scene.noise_e * log_uniform(rng, 1, 30)) / scene.sensor.gain_e_per_adu
    return with_readout(with_sensor(scene, bias_adu=max(2**15 - wrap_adu, scene.sensor.bias_adu)), signed=True)


def _clipped_sky(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    black_e = scene.sky_e + scene.noise_e * rng.uniform(0.2, 1.5)
    # An uneven sky would sink whole parts of the picture, and the satellite with them.
    even = replace(scene, gradient=(0.0, 0.0), cloud=None)
    return with_sensor(even, vignetting=0.0, bias_adu=-black_e / scene.sensor.gain_e_per_adu)


def _snow(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    return with_readout(scene, snow_chance=rng.uniform(0.01, 0.06))


def _border(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    low, high = _clear_box(scene, plan)
    room_px = np.maximum([*low, *(scene.shape[::-1] - high)], 0)
    subframe_px, strips_px = room_px * rng.uniform(0.3, 1, 4), rng.uniform(2, 24, 4) * (rng.random(4) < 0.7)
    widths_px = np.minimum(subframe_px if rng.random() < 0.4 else strips_px, room_px)
    return with_readout(scene, border_px=tuple(widths_px.astype(int).tolist()))


def _field_stop(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    (low, high), centre = _clear_box(scene, plan), rng.uniform(0.42, 0.58, 2) * scene.shape[::-1]
    least_px = math.hypot(*np.maximum(centre - low, high - centre))
    radius_px = max(rng.uniform(0.4, 0.6) * min(scene.shape), least_px)
    return with_sensor(scene, field_stop=FieldStop((centre[0], centre[1]), radius_px, log_uniform(rng, 0.5, 5)))


def _text(scene: Scene, rng: np.random.Generator, plan: Plan) -> Scene:
    low, high = _clear_box(scene, plan)
    captions: list[Caption] = []
    for at_top in rng.permutation([True, False])[: rng.integers(1, 3)]:
        caption = random_caption(rng, clock=not captions)
        tall_px, wide_px = caption.ink(0).shape
        spare_px = int(low[1] if at_top else scene.shape[0] - high[1]) - tall_px
        if spare_px >= 0:
            left, inset_px = rng.integers(max(scene.shape[1] - wide_px, 4)), rng.integers(min(spare_px, 12) + 1)
            top = inset_px if at_top else scene.shape[0] - tall_px - inset_px
            captions.append(replace(caption, corner_px=(int(left), int(top))))
    return with_readout(scene, captions=tuple(captions))


ODDITIES: dict[str, tuple[float, Callable[[Scene, np.random.Generator, Plan], Scene]]] = {
    "spot": (0.10, _spot),
    "station": (0.04, _station),
    "shake": (0.05, _shake),
    "scintillation": (0.04, _scintillation),
    "aircraft": (0.04, _aircraft),
    "coarse-steps": (0.03, _coarse_steps),
    "jpeg": (0.03, _jpeg),
    "signed": (0.03, _signed),
    "fixed-pattern": (0.04, _fixed_pattern),
    "clipped-sky": (0.03, _clipped_sky),
    "hot-pixels": (0.04, _hot_pixels),
    "glow": (0.04, _glow),
    "interlace": (0.03, _interlace),
    "snow": (0.03, _snow),
    "overexposure": (0.03, _overexposure),
    "bloom": (0.03, _bloom),
    "border": (0.05, _border),
    "field-stop": (0.04, _field_stop),
    "text": (0.07, _text),
}
"""Each with its chance. The order matters: what covers the sky comes last, once the satellite's size is known."""


def with_oddities(scene: Scene, rng: np.random.Generator, plan: Plan, names: list[str] | None = None) -> Scene:
    """The scene with the named oddities, or with each by its chance."""
    if names is None:
        names = [name for name, (chance, _) in ODDITIES.items() if rng.random() < chance]
    for name in sorted(names, key=list(ODDITIES).index):
        scene = ODDITIES[name][1](scene, rng, plan)
    return scene
