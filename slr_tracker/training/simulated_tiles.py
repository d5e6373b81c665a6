"""Labelled tiles from the simulator, cut where a matched filter would propose them."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from slr_tracker.detection.imaging.spikes import correct_spikes
from slr_tracker.detection.imaging.tiles import cut, network_input, prepare, shrinking
from slr_tracker.detection.imaging.whiten import whiten
from slr_tracker.simulation.camera import SimulatedCamera
from slr_tracker.simulation.chance import log_uniform, random_vector
from slr_tracker.simulation.lookalikes import open_sky
from slr_tracker.simulation.optics import FWHM_PER_SIGMA, Psf
from slr_tracker.simulation.scene import Renderer, Satellite, Scene, Truth
from slr_tracker.simulation.sky import Stars
from slr_tracker.simulation.stacks import StackedScene, random_stack
from slr_tracker.simulation.variety import random_psf, random_scene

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
_TRACK_SHARE = 0.8
"""Of the scenes. The rest are crowded single frames, as `detect` meets them."""
_SIGMAS_PX = 0.9 * 1.4 ** np.arange(9)
_SCALES = {"text dot": (0, 3), "hot cluster": (0, 2), "column end": (0, 3), "word": (4, 9), "cloud": (4, 9)}
"""The range of those widths at which a search finds a lookalike, where that is not nearly all."""


class TrackTile(NamedTuple):
    tile: np.ndarray
    labels: list[list[float]]
    kind: str
    """What the tile is centred on: `satellite`, or a lookalike."""
    snr: float
    """Of the round Gaussian that matches it best."""


class _Sum(NamedTuple):
    image: np.ndarray
    snrs: np.ndarray
    """The image under each of the Gaussian filters."""
    sources: list[tuple[Truth, float]]
    """Those that can be seen, brightest first, each with its sigma in pixels."""
    satellite_scale: int


def random_still(rng: np.random.Generator, shape: tuple[int, int]) -> Scene:
    """A scene for one picture, rich in points and trails."""
    psf, area = random_psf(rng), shape[0] * shape[1] / _SCENE_PX**2
    # The longest trails stand for what a star leaves in a stack of frames.
    trails_px = rng.uniform(0, 3) * psf.fwhm_px, rng.uniform(6, 40), rng.uniform(40, 200)
    trail_px = trails_px[rng.choice(3, p=[0.3, 0.55, 0.15])]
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


def track_tiles(rng: np.random.Generator, side_px: int) -> list[TrackTile]:
    """From one random stack of frames, what the tracker would keep of the things that stay put in it."""
    stack = random_stack(rng)
    summed, renderer = _sum(stack, rng)
    # Where a satellite is buried under something much brighter, the track would be that thing's.
    places = [
        ("satellite", source.x, source.y)
        for source, _ in summed.sources
        if source.trail_px == (0, 0)
        and summed.snrs[summed.satellite_scale][_pixel(source, len(summed.image))] < 3 * source.snr
    ]
    tiles, last_px = [], len(summed.image) - 1
    for kind, x, y in places + stack.lookalikes(renderer):
        if not (0 <= x <= last_px and 0 <= y <= last_px):
            continue
        column, row, scale = _blob(summed, kind, round(x), round(y), rng)
        snr = float(summed.snrs[scale, row, column])
        if kind != "satellite" and snr < 4 and rng.random() < 0.85:
            continue
        shrink = shrinking(_SIGMAS_PX[scale] * rng.lognormal(0, 0.15))
        place = np.add((column, row), rng.normal(0, 0.6 * shrink, 2))
        tile, labels = _shrunk(summed, place, round(shrink * side_px), side_px)
        # The tracker knows the noise only roughly, and less well under a fixed pattern.
        tile *= rng.lognormal(0, 0.12) * stack.excess_noise ** (0.5 * rng.random())
        tiles.append(TrackTile(tile, labels, kind, snr))
    return tiles


def _sum(stack: StackedScene, rng: np.random.Generator) -> tuple[_Sum, Renderer]:
    scene, depth = stack.scene, math.sqrt(stack.frames)
    renderer = Renderer(scene, rng)
    # Faults add up from frame to frame, unless the tracker has learnt them.
    renderer.camera = SimulatedCamera(scene.sensor, scene.shape, scene.noise_e * depth ** rng.random(), rng)
    rendering = renderer.render(0.0)
    # Each frame is corrected on its own, so a warm pixel can survive to stand out in the sum.
    image = whiten(rendering.pixels).image / np.float32(depth)
    correct_spikes(image)
    image *= depth
    if rng.random() < 0.3:
        correct_spikes(image)
    if rng.random() < 0.1:
        image = np.minimum(image, np.float32(depth * log_uniform(rng, 16, 90)))
    snrs = _filters(len(image)) @ image @ _filters(len(image))

    own_sigma_px = _sigma_px(scene.satellites[0].psf or scene.psf) if scene.satellites else 1.0
    is_open, sources = open_sky(scene), []
    for source in sorted(rendering.satellites + rendering.stars, key=lambda source: -source.snr):
        pixel, still = _pixel(source, len(image)), source.trail_px == (0, 0)
        if is_open[pixel] and (not still or snrs[_scale(own_sigma_px)][pixel] > FAINTEST_SNR):
            sigma_px = own_sigma_px if still else scene.psf.fwhm_px / FWHM_PER_SIGMA
            sources.append((replace(source, snr=source.snr / stack.excess_noise), sigma_px))
    return _Sum(image, snrs, sources, _scale(own_sigma_px)), renderer


@cache
def _filters(side_px: int) -> np.ndarray:
    """For each width, the matrix that applies a Gaussian of unit norm along one axis."""
    distance, sigmas = np.subtract.outer(*[np.arange(side_px)] * 2), _SIGMAS_PX[:, None, None]
    return (np.exp(np.maximum(-0.5 * (distance / sigmas) ** 2, -20)) / (np.pi * sigmas**2) ** 0.25).astype(np.float32)


def _sigma_px(psf: Psf) -> float:
    """Of the round Gaussian that matches a spot best."""
    light, middles = np.zeros((64, 64), np.float32), _filters(64)[:, 32]
    psf.draw(light, 32, 32, 1)
    return float(_SIGMAS_PX[(middles @ light * middles).sum(axis=1).argmax()])


def _scale(sigma_px: float) -> int:
    return int(np.abs(np.log(_SIGMAS_PX / sigma_px)).argmin())


def _pixel(source: Truth, side_px: int) -> tuple[int, int]:
    return min(max(round(source.y), 0), side_px - 1), min(max(round(source.x), 0), side_px - 1)


def _blob(summed: _Sum, kind: str, column: int, row: int, rng: np.random.Generator) -> tuple[int, int, int]:
    """The column, row and scale at which a search would report the thing near a place."""
    scale = summed.satellite_scale if kind == "satellite" else int(rng.integers(*_SCALES.get(kind, (0, 7))))
    if kind != "satellite" or rng.random() < 0.5:
        reach = math.ceil(_SIGMAS_PX[scale] * (5 if kind == "sky" else 1))
        top, left = max(row - reach, 0), max(column - reach, 0)
        near = summed.snrs[scale, top : row + reach + 1, left : column + reach + 1]
        down, across = divmod(int(near.argmax()), near.shape[1])
        row, column = top + down, left + across
    # Saturation and neighbours make a thing seem wider than it is.
    wider = summed.snrs[scale : scale + rng.choice([1, 1, 2, 3]), row, column]
    return column, row, scale + int(np.argmin(np.append(np.diff(wider) > 0, False)))


def _shrunk(summed: _Sum, place: np.ndarray, window_px: int, side_px: int) -> tuple[np.ndarray, list[list[float]]]:
    """The window around a place, averaged down to `side_px` with its noise kept at 1, and its labels."""
    window, left, top = cut(summed.image, place[0], place[1], window_px)
    shrink, frame_px, labels = window_px / side_px, len(summed.image), []
    for source, sigma_px in summed.sources:
        # Shrinking drowns a narrow source in the noise, or merges it with something brighter.
        seen_px = max(sigma_px, shrink)
        kept, snrs = 2 * sigma_px * seen_px / (sigma_px**2 + seen_px**2), summed.snrs[:, *_pixel(source, frame_px)]
        if seen_px > sigma_px and kept * snrs[_scale(sigma_px)] < 0.5 * snrs[_scale(seen_px)]:
            continue
        x, y = (source.x - left + 0.5) / shrink - 0.5, (source.y - top + 0.5) / shrink - 0.5
        seen = Truth(x, y, kept * source.snr, (source.trail_px[0] / shrink, source.trail_px[1] / shrink))
        if row := label(seen, FWHM_PER_SIGMA * sigma_px / shrink, 0, 0, (side_px, side_px)):
            x, y = left + shrink * (row[1] + row[3]) / 2, top + shrink * (row[2] + row[4]) / 2
            labels += [row] * (0 <= x <= frame_px and 0 <= y <= frame_px)
    return _averaging(window_px, side_px) @ window @ _averaging(window_px, side_px).T, labels[:MOST_LABELS]


@cache
def _averaging(window_px: int, side_px: int) -> np.ndarray:
    edges = np.arange(side_px + 1)[:, None] * window_px / side_px
    shares = np.diff(np.clip(edges - np.arange(window_px), 0, 1), axis=0)
    return (shares / np.sqrt((shares**2).sum() / side_px)).astype(np.float32)


def _stack_tiles(rng: np.random.Generator, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    tracks = track_tiles(rng, side_px)
    labels = np.full((len(tracks), MOST_LABELS, 5), -1, np.float32)
    for track, rows in zip(tracks, labels, strict=True):
        rows[: len(track.labels)] = np.reshape(track.labels, (-1, 5))
    return network_input(np.array([track.tile for track in tracks], np.float32).reshape(-1, side_px, side_px)), labels


def tile_set(rng: np.random.Generator, side_px: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` tiles and their labels, shuffled so that a batch mixes many scenes."""
    scenes, total = [], 0
    while total < count:
        scenes.append((_stack_tiles if rng.random() < _TRACK_SHARE else scene_tiles)(rng, side_px))
        total += len(scenes[-1][0])
    order = rng.permutation(total)[:count]
    return np.concatenate([tiles for tiles, _ in scenes])[order], np.concatenate([rows for _, rows in scenes])[order]
