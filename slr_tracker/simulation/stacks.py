"""Random scenes in which one picture stands for a sum of frames: what moves is a streak, and what stays is strong."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slr_tracker.simulation import spots
from slr_tracker.simulation.chance import log_uniform, random_vector
from slr_tracker.simulation.lookalikes import LOOKALIKES, STILL, Finder, bare_sky, open_sky
from slr_tracker.simulation.oddities import random_spot, with_oddities, with_readout, with_sensor
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.scene import Satellite, Scene
from slr_tracker.simulation.sky import Stars
from slr_tracker.simulation.variety import random_psf, random_scene

_FAULTS = ("fixed-pattern", "hot-pixels", "coarse-steps", "jpeg", "signed", "clipped-sky", "interlace")
_ROUNDING_NOISE_ADU = 0.4


class StackedScene(NamedTuple):
    scene: Scene
    frames: int
    lookalikes: Finder
    excess_noise: float
    """How much a fixed pattern or rounding adds to the noise. The scene's sources are brighter by as much."""


def random_stack(rng: np.random.Generator) -> StackedScene:
    frames = round(log_uniform(rng, 1, 100))
    psf = random_spot(rng, log_uniform(rng, 2, 30)) if rng.random() < 0.5 else random_psf(rng)
    own_psf = _own_shape(rng, psf)
    side_px = 192 if (own_psf or psf).fwhm_px > 12 or rng.random() < 0.1 else 128
    scene = replace(random_scene(rng, (side_px, side_px), Stars(), psf), exposure_s=1.0, laser=None, cloud=None)
    scene = with_sensor(scene, hits_per_frame=scene.sensor.hits_per_frame / frames)
    scene = with_oddities(scene, rng, STILL, [name for name in _FAULTS if rng.random() < 0.05])
    scene = _noiseless(scene, rng) if rng.random() < 0.05 else scene
    chosen = list(LOOKALIKES)[rng.choice(len(LOOKALIKES), p=list(LOOKALIKES.values()))]
    scene, lookalikes = chosen(scene, rng)

    sensor = scene.sensor
    excess = (
        max(math.hypot(scene.noise_e, sensor.pattern_e), _ROUNDING_NOISE_ADU * sensor.gain_e_per_adu) / scene.noise_e
    )
    # Shorter trails than these look like ovals. Single frames teach them.
    trail_px = log_uniform(rng, 4 * psf.fwhm_px, 200) if psf.fwhm_px < 12 else rng.uniform(4, 7) * psf.fwhm_px
    density = min(log_uniform(rng, 20, 500), 60_000 / (trail_px * psf.fwhm_px))
    stars = Stars(density, excess * log_uniform(rng, 2, 12), random_vector(rng, trail_px), rng.uniform(0.7, 1.5))
    # A craft large enough to be resolved, or to bloom, is seldom faint.
    gain = excess * (log_uniform(rng, 1, 8) if own_psf else 1)
    satellites = tuple(
        Satellite(place, snr=gain * _random_snr(rng, (own_psf or psf).fwhm_px), psf=own_psf)
        for place in _places(scene, (own_psf or psf).fwhm_px, rng)[: 8 if chosen is bare_sky else 3]
    )
    return StackedScene(replace(scene, stars=stars, satellites=satellites, seeing_px=0.0), frames, lookalikes, excess)


def _own_shape(rng: np.random.Generator, psf: Psf) -> Psf | None:
    kind = rng.random() if psf.fwhm_px < 6 else 1
    if kind < 0.2:
        return spots.station(rng.uniform(8, 32), psf.fwhm_px, rng)
    return spots.bloom(psf.fwhm_px, rng.uniform(2, 36 / psf.fwhm_px), rng.uniform(0.3, 0.7)) if kind < 0.28 else None


def _noiseless(scene: Scene, rng: np.random.Generator) -> Scene:
    """A flat sky at 8 bits, whose noise is far below one count."""
    gain = scene.noise_e / log_uniform(rng, 0.02, 0.3)
    flat = with_readout(replace(scene, gradient=(0.0, 0.0)), padding_bits=0, signed=False)
    return with_sensor(flat, bits=8, gain_e_per_adu=gain, bias_adu=rng.uniform(0, 60), vignetting=0.0)


def _random_snr(rng: np.random.Generator, width_px: float) -> float:
    kind = rng.random()
    if kind < 0.7:
        return log_uniform(rng, 6, 60) if kind > 0.07 else rng.uniform(3, 6)
    return log_uniform(rng, 60, 50_000 if kind > 0.85 else 200 * width_px)


def _places(scene: Scene, width_px: float, rng: np.random.Generator) -> list[tuple[float, float]]:
    """Far enough apart that most tiles hold one satellite, and often one just clear of the beam's tip."""
    is_open, places = open_sky(scene), list[tuple[float, float]]()
    offers = rng.uniform(0, len(is_open) - 1, (12, 2))
    if scene.laser and rng.random() < 0.45:
        offers[0] = np.add(scene.laser.tip_px, random_vector(rng, rng.uniform(6, 14) + max(width_px - 5, 0)))
    for x, y in offers.clip(0, len(is_open) - 1):
        if is_open[round(y), round(x)] and all(math.dist((x, y), other) > 16 + 2.2 * width_px for other in places):
            places.append((x, y))
    return places
