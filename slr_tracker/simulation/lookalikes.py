"""Scenes of things that stay put as a satellite does, with the places where they look most like one."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slr_tracker.simulation.camera import FieldStop
from slr_tracker.simulation.chance import log_uniform
from slr_tracker.simulation.lettering import Caption
from slr_tracker.simulation.oddities import Plan, random_caption, with_oddities, with_readout, with_sensor
from slr_tracker.simulation.scene import Renderer, Scene
from slr_tracker.simulation.sky import backscatter
from slr_tracker.simulation.variety import random_cloud, random_laser

Places = list[tuple[str, float, float]]
"""What is there, and its x and y."""
Finder = Callable[[Renderer], Places]
"""Some faults are placed only when the camera is built."""
STILL = Plan(1.0, 1)


def beam(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    laser = replace(random_laser(rng, scene.shape), brightness=log_uniform(rng, 1, 600))
    down = np.array([math.cos(laser.angle_rad), math.sin(laser.angle_rad)])
    places = [("beam tip", x, y) for x, y in laser.tip_px + np.outer(rng.uniform(0, 8, 5), down)]
    places += [("beam body", x, y) for x, y in laser.tip_px + np.outer(rng.uniform(8, 70, 3), down)]
    return replace(scene, laser=laser), lambda _: places


def text(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    captions, places, top = list[Caption](), [], int(rng.integers(40))
    while len(captions) < 2 and top < scene.shape[0] - 10:
        caption = random_caption(rng, (int(rng.integers(30)), top), clock=rng.random() < 0.6)
        ink = caption.ink(0)
        glyphs = _weighted(ink[:, : scene.shape[1] - caption.corner_px[0]], 4, rng)
        dots = rng.permutation(_dots(caption, ink))[:4]
        for kind, found in (("glyph", glyphs[:2]), ("word", glyphs[2:]), ("text dot", dots)):
            places += [(kind, x + caption.corner_px[0], y + top) for x, y in found]
        captions.append(caption)
        top += len(ink) + int(rng.integers(20, 70) if rng.random() < 0.8 else 0)
    return with_readout(scene, captions=tuple(captions)), lambda _: places


def _dots(caption: Caption, ink: np.ndarray) -> np.ndarray:
    """The marks that are much smaller than a glyph."""
    # Imported late: the simulator otherwise does without OpenCV.
    import cv2

    _, _, sizes, centres = cv2.connectedComponentsWithStats((ink > 0.3 * ink.max()).view(np.uint8))
    return centres[sizes[:, 2:4].max(axis=1) < 0.45 * caption.font.height_px]


def hot_clusters(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    def find(renderer: Renderer) -> Places:
        dark = np.clip(renderer.camera.dark_e / scene.noise_e, 0, 15)
        # A pixel counts as much as it has hot neighbours.
        clustered = dark[:-1, :-1] * (dark[1:, :-1] + dark[:-1, 1:] + dark[1:, 1:])
        return [("hot cluster", x, y) for x, y in _weighted(clustered, 20, rng)]

    return with_sensor(scene, hot_share=log_uniform(rng, 1.5e-3, 8e-3), hot_clusters=1.0, bad_columns=0), find


def bad_columns(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    def find(renderer: Renderer) -> Places:
        bright = renderer.camera.dark_e > 0
        ends = [("column end", x, y + 1) for x, y in _weighted(bright[1:] & ~bright[:-1], 6, rng)]
        return ends + [("column", x, y) for x, y in _weighted(bright, 3, rng)]

    return with_sensor(scene, hot_share=0.0, pattern_e=0.0, bad_columns=int(rng.integers(5, 12))), find


def border(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    left, top, right, bottom = rng.integers(1, min(scene.shape) // rng.choice([3, 8, 30]), 4).tolist()
    xs, ys = (left, scene.shape[1] - right - 1), (top, scene.shape[0] - bottom - 1)
    places: Places = [("border", x, y) for x in xs for y in ys]
    places += [("border", rng.uniform(*xs), rng.choice(ys)), ("border", rng.choice(xs), rng.uniform(*ys))]
    return with_readout(scene, border_px=(left, top, right, bottom)), lambda _: places


def field_stop(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    centre, radius_px = rng.uniform(0.35, 0.65, 2) * scene.shape[::-1], rng.uniform(0.35, 0.6) * min(scene.shape)
    rim = complex(*centre) + (radius_px - rng.uniform(0, 8, 9)) * np.exp(2j * np.pi * rng.random(9))
    stop = FieldStop((centre[0], centre[1]), radius_px, log_uniform(rng, 0.3, 5))
    return with_sensor(scene, field_stop=stop), lambda _: [("field stop", place.real, place.imag) for place in rim]


def glow(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    def find(renderer: Renderer) -> Places:
        return [("glow", x, y) for x, y in _weighted(np.square(renderer.camera.glow_e), 7, rng)]

    return with_oddities(scene, rng, STILL, ["glow"]), find


def cloud(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    layer = replace(random_cloud(rng), depth=rng.uniform(0.3, 1.2), glow=rng.choice([-1, 1, 2]) * rng.uniform(0.1, 0.6))
    return replace(scene, cloud=layer), _anywhere("cloud", 9, scene, rng)


def bare_sky(scene: Scene, rng: np.random.Generator) -> tuple[Scene, Finder]:
    return scene, _anywhere("sky", 3, scene, rng)


def _anywhere(kind: str, count: int, scene: Scene, rng: np.random.Generator) -> Finder:
    return lambda _: [(kind, x, y) for x, y in rng.uniform(0, scene.shape[::-1], (count, 2))]


def _weighted(weights: np.ndarray, count: int, rng: np.random.Generator) -> list[tuple[float, float]]:
    """Pixels drawn by their weights, each once at most."""
    running = np.cumsum(weights, dtype=float)
    chosen = rng.permutation(np.unique(np.searchsorted(running, rng.random(count) * running[-1], "right")))
    return [(n % weights.shape[1], n // weights.shape[1]) for n in chosen.tolist()] if running[-1] else []


def open_sky(scene: Scene) -> np.ndarray:
    """The pixels where neither the camera nor the beam would hide a source."""
    left, top, right, bottom = scene.sensor.readout.border_px
    is_open = np.zeros(scene.shape, bool)
    is_open[top : scene.shape[0] - bottom, left : scene.shape[1] - right] = True
    for caption in scene.sensor.readout.captions:
        (tall_px, wide_px), (left, top) = caption.ink(0).shape, caption.corner_px
        is_open[max(top - 3, 0) : top + tall_px + 3, max(left - 3, 0) : left + wide_px + 3] = False
    if scene.sensor.field_stop:
        is_open &= scene.sensor.field_stop.transmission(scene.shape) > 0.7
    if scene.laser:
        is_open &= backscatter(scene.laser, scene.shape, scene.psf.fwhm_px / 2.2) < 3
    return is_open


LOOKALIKES = {
    bare_sky: 0.3,
    beam: 0.2,
    text: 0.17,
    hot_clusters: 0.1,
    bad_columns: 0.04,
    border: 0.04,
    field_stop: 0.05,
    glow: 0.05,
    cloud: 0.05,
}
"""Each with its share of the scenes."""
