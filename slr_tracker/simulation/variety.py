"""Random scenes over a range wider than any one station's, because the network will meet unknown cameras."""

import math
from dataclasses import replace

import numpy as np

from slr_tracker.simulation.camera import Sensor
from slr_tracker.simulation.chance import log_uniform, random_vector
from slr_tracker.simulation.oddities import Plan, with_oddities
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.scene import Satellite, Scene
from slr_tracker.simulation.sky import Cloud, Laser, Stars


def random_psf(rng: np.random.Generator) -> Psf:
    fwhm_px = log_uniform(rng, 1.6, 5.5) if rng.random() < 0.85 else rng.uniform(5.5, 12)
    kind = rng.random()
    if kind < 0.2 and fwhm_px > 4:
        return Psf.defocused(fwhm_px, rng.random())
    return Psf.moffat(fwhm_px) if kind > 0.65 else Psf.gaussian(fwhm_px)


def random_sensor(rng: np.random.Generator, shape: tuple[int, int], sky_e: float) -> Sensor:
    def sometimes(chance: float, value: float) -> float:
        return value if rng.random() < chance else 0.0

    bits, read_noise_e = int(rng.choice([8, 8, 10, 12, 14, 16, 16])), log_uniform(rng, 1.5, 20)
    noise_e = math.sqrt(sky_e + read_noise_e**2)
    # The gain leaves the sky in the lower part of the range, and the noise above the rounding if it can.
    gain = max(noise_e / log_uniform(rng, 0.9, 2 ** (bits - 5.5)), sky_e / (0.35 * 2**bits))
    return Sensor(
        bits=bits,
        gain_e_per_adu=gain,
        bias_adu=rng.uniform(2, 6) * noise_e / gain,
        read_noise_e=read_noise_e,
        vignetting=sometimes(0.5, rng.uniform(0, 0.5)),
        hot_share=sometimes(0.8, log_uniform(rng, 1e-4, 2e-2)),
        hot_clusters=rng.uniform(0, 0.3),
        bad_columns=int(sometimes(0.25, rng.uniform(1, 4))),
        banding_e=sometimes(0.3, rng.uniform(0, 0.5) * noise_e),
        correlation=sometimes(0.35, rng.uniform(0, 0.2)),
        hits_per_frame=sometimes(0.5, log_uniform(rng, 10, 300) * shape[0] * shape[1] / 1e6),
    )


def random_laser(rng: np.random.Generator, shape: tuple[int, int]) -> Laser:
    return Laser(
        tip_px=(rng.uniform(0.15, 0.85) * shape[1], rng.uniform(0.15, 0.85) * shape[0]),
        angle_rad=rng.uniform(0, 2 * math.pi),
        half_width_rad=log_uniform(rng, 0.02, 0.3),
        brightness=log_uniform(rng, 1.5, 100),
        fade_px=log_uniform(rng, 1, 80),
        flicker=rng.uniform(0, 0.5),
    )


def random_cloud(rng: np.random.Generator) -> Cloud:
    drift_px_s = random_vector(rng, log_uniform(rng, 5, 200))
    return Cloud(log_uniform(rng, 0.2, 4), log_uniform(rng, 60, 400), rng.uniform(-0.4, 0.6), drift_px_s)


def random_scene(rng: np.random.Generator, shape: tuple[int, int], stars: Stars, psf: Psf) -> Scene:
    """Sky and camera at random, with the given stars and no satellite."""
    sky_e = log_uniform(rng, 5, 5000)
    return Scene(
        shape=shape,
        sky_e=sky_e,
        gradient=random_vector(rng, rng.uniform(0, 0.6) * rng.integers(2)),
        seeing_px=rng.uniform(0, 0.1) * psf.fwhm_px,
        psf=psf,
        sensor=random_sensor(rng, shape, sky_e),
        stars=stars,
        cloud=random_cloud(rng) if rng.random() < 0.2 else None,
        laser=random_laser(rng, shape) if rng.random() < 0.25 else None,
    )


def random_pass(
    rng: np.random.Generator, shape: tuple[int, int], snr: float, interval_s: float, frames: int, oddities: bool = True
) -> Scene:
    """A satellite (none if `snr` is 0) that drifts slowly and stays in view, among stars that drift faster.

    With `oddities`, about half the passes have some. One that overexposes the satellite raises its `snr`.
    """
    psf = Psf.moffat(rng.uniform(2.5, 5)) if rng.random() < 0.4 else Psf.gaussian(rng.uniform(2.5, 5))
    drift_px_s = random_vector(rng, log_uniform(rng, 1.2, 30) / interval_s)
    stars = Stars(log_uniform(rng, 150, 1500), log_uniform(rng, 1, 3), drift_px_s, rng.uniform(0.7, 1.2))
    scene = replace(random_scene(rng, shape, stars, psf), exposure_s=interval_s * rng.uniform(0.5, 0.95))
    start_px = rng.uniform(0.3, 0.7) * shape[1], rng.uniform(0.3, 0.7) * shape[0]
    step_px = min(rng.uniform(0, 0.5), 0.25 * min(shape) / frames)
    satellites = (Satellite(start_px, random_vector(rng, step_px / interval_s), snr),) if snr else ()
    scene = replace(scene, satellites=satellites)
    # A generator of their own leaves the frames of a pass that draws none as they are without.
    return with_oddities(scene, rng.spawn(1)[0], Plan(interval_s, frames)) if oddities else scene
