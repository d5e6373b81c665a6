"""Labelled tiles from the simulator, cut where a matched filter would propose them."""

import math
from dataclasses import replace

import numpy as np

from slr_tracker.imaging.tiles import cut, network_input, prepare
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.scene import Renderer, Satellite, Scene, Truth
from slr_tracker.simulation.sky import Stars
from slr_tracker.simulation.variety import log_uniform, random_psf, random_scene, random_vector

CLASSES = ("point", "trail")
POINT, TRAIL = 0, 1
MOST_LABELS = 10
SMALLEST_BOX_PX = 12
"""A box cannot be predicted from an anchor outside it, and anchors are 8 px apart."""
LONGEST_POINT_FWHM = 1.5
"""A source that moves further than this many spot widths in one exposure is a trail."""
FAINTEST_SNR = 3.0
"""Fainter sources are drawn but not labelled: one picture cannot tell them from noise."""
_SCENE_PX = 128


def random_still(rng: np.random.Generator, shape: tuple[int, int]) -> Scene:
    """A scene for one picture, rich in points and trails."""
    psf, area = random_psf(rng), shape[0] * shape[1] / _SCENE_PX**2
    # The longest trails stand for what a star leaves in a stack of frames.
    trail_px = rng.choice(
        [rng.uniform(0, 3) * psf.fwhm_px, rng.uniform(6, 40), rng.uniform(40, 200)], p=[0.3, 0.55, 0.15]
    )
    density = min(log_uniform(rng, 150, 3000), 60000 / max(trail_px, 2 * psf.fwhm_px))
    stars = Stars(density, log_uniform(rng, 1.5, 6), random_vector(rng, trail_px), rng.uniform(0.7, 1.5))
    scene = replace(random_scene(rng, shape, stars, psf), exposure_s=1.0)
    places = [rng.uniform(0, shape[::-1]) for _ in range(rng.poisson(4 * area))]
    if scene.laser and rng.random() < 0.4:
        places.append(scene.laser.tip_px + rng.normal(0, 5, 2))
    return replace(scene, satellites=tuple(_random_satellite(rng, place, psf) for place in places))


def _random_satellite(rng: np.random.Generator, place: np.ndarray, psf: Psf) -> Satellite:
    snr = log_uniform(rng, 2, 25) if rng.random() < 0.8 else log_uniform(rng, 25, 50000)
    smear_px = rng.uniform(0, LONGEST_POINT_FWHM) * rng.random() * psf.fwhm_px
    return Satellite((place[0], place[1]), random_vector(rng, smear_px), snr)


def label(source: Truth, fwhm_px: float, left: float, top: float, shape: tuple[int, ...]) -> list[float] | None:
    """Class and box of the part of `source` that lies in a window, in the window's box coordinates."""
    x, y, length = source.x - left + 0.5, source.y - top + 0.5, math.hypot(*source.trail_px)
    kind = POINT if length <= LONGEST_POINT_FWHM * fwhm_px else TRAIL
    first, last = (0.0, 0.0) if kind == POINT else (-0.5, 0.5)
    for centre, step, side in ((x, source.trail_px[0], shape[1]), (y, source.trail_px[1], shape[0])):
        enters, leaves = sorted((-centre / (step or 1e-9), (side - centre) / (step or 1e-9)))
        first, last = max(first, enters), min(last, leaves)
    if first > last or source.snr * math.sqrt(1 if kind == POINT else last - first) < FAINTEST_SNR:
        return None
    x, y = (centre + step * (first + last) / 2 for centre, step in zip((x, y), source.trail_px, strict=True))
    width, height = (max(SMALLEST_BOX_PX, 2 * fwhm_px + abs(step) * (last - first)) for step in source.trail_px)
    return [kind, x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def scene_tiles(rng: np.random.Generator, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """From one random scene: network input (n, 1, side, side) and labels (n, MOST_LABELS, 5)."""
    scene = random_still(rng, (max(_SCENE_PX, side_px), max(_SCENE_PX, side_px)))
    renderer = Renderer(scene, rng)
    rendering = renderer.render(0.0)
    image = prepare(rendering.pixels, "whitened")
    if rng.random() < 0.15:
        # Stacks are made of clipped frames.
        image = np.minimum(image, np.float32(log_uniform(rng, 16, 90)))

    sources = sorted(rendering.satellites + rendering.stars, key=lambda source: -source.snr)
    places = [(source.x, source.y) for source in rendering.satellites] + renderer.camera.last_hits[:2]
    places += [scene.laser.tip_px] * 2 if scene.laser else []
    places += _peaks(image, 9, rng)
    tiles, labels = [], np.full((len(places), MOST_LABELS, 5), -1, np.float32)
    for place, rows in zip(places, labels, strict=True):
        x, y = np.add(place, rng.normal(0, 1.5, 2))
        tile, left, top = cut(image, x, y, side_px)
        found = [row for source in sources if (row := label(source, scene.psf.fwhm_px, left, top, tile.shape))]
        found = [row for row in found if _centre_in_frame(row, left, top, image.shape)][:MOST_LABELS]
        rows[: len(found)] = np.reshape(found, (-1, 5))
        tiles.append(tile)
    return network_input(np.array(tiles)), labels


def _centre_in_frame(row: list[float], left: int, top: int, shape: tuple[int, ...]) -> bool:
    return 0 <= left + (row[1] + row[3]) / 2 <= shape[1] and 0 <= top + (row[2] + row[4]) / 2 <= shape[0]


def _peaks(image: np.ndarray, count: int, rng: np.random.Generator) -> list[tuple[float, float]]:
    """Some of the brightest blobs, whatever they are. The faint ones are the hard cases, so ranks are random."""
    distance = np.subtract.outer(*[np.arange(len(image), dtype=np.float32)] * 2)
    blur = np.exp(np.maximum(-0.5 * (distance / np.float32(rng.uniform(1, 2))) ** 2, -30))
    cells = len(image) // 16
    blocks = (blur @ image @ blur).reshape(cells, 16, cells, 16).swapaxes(1, 2).reshape(cells**2, 256)
    chosen = rng.choice(np.argsort(-blocks.max(axis=1))[: 3 * count], count, replace=False)
    row, column = np.divmod(blocks[chosen].argmax(axis=1), 16)
    return list(zip(chosen % cells * 16 + column, chosen // cells * 16 + row, strict=True))


def tile_set(rng: np.random.Generator, side_px: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` tiles and their labels, shuffled so that a batch mixes many scenes."""
    scenes, total = [], 0
    while total < count:
        scenes.append(scene_tiles(rng, side_px))
        total += len(scenes[-1][0])
    order = rng.permutation(total)[:count]
    return np.concatenate([tiles for tiles, _ in scenes])[order], np.concatenate([rows for _, rows in scenes])[order]
