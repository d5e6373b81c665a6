"""What one picture can tell: the tracker's detection path with a stack of one frame."""

import math

import numpy as np

from slr_tracker.detection.blobs import Blobs, find_blobs
from slr_tracker.detection.evidence import evidence_map
from slr_tracker.detection.fit import centroid, fit_width
from slr_tracker.detection.judge import Network, Verdict, judge_places
from slr_tracker.imaging.tiles import prepare
from slr_tracker.messages import Detection

# One picture gives no time to learn the spot's width, so a narrow and a wide filter both propose.
_FILTER_WIDTHS_PX = (1.1, 2.6)
_LEAST_SNR = 4.0
_BATCH = 64


def detect(pixels: np.ndarray, network: Network, min_score: float) -> list[Detection]:
    """Points and trails, surest first."""
    image = prepare(pixels, "whitened")
    found: list[Detection] = []
    for width_px in _FILTER_WIDTHS_PX:
        blobs = find_blobs(evidence_map(image, width_px)[0], _LEAST_SNR, width_px, most=100 + image.size // 200)
        for first in range(0, len(blobs), _BATCH):
            verdicts = judge_places(network, image, blobs.places_px[first : first + _BATCH])
            found += [describe(image, blobs, n, v) for n, v in enumerate(verdicts, first) if v.score >= min_score]
    # The end of a trail that pokes into the frame looks like a point.
    height, width = image.shape
    return _without_repeats([d for d in found if d.kind == "trail" or (1 < d.x < width - 2 and 1 < d.y < height - 2)])


def describe(image: np.ndarray, blobs: Blobs, index: int, verdict: Verdict) -> Detection:
    """A judged blob as a detection. A point is placed by a fit to the pixels, not by its box."""
    x, y = blobs.places_px[index].tolist()
    width, height, snr = verdict.width_px, verdict.height_px, float(blobs.snr[index])
    if verdict.kind == "point":
        width_px = fit_width(image, x, y, max(float(blobs.width_px[index]), 1.0), rounds=2)
        fit_x, fit_y, _ = centroid(image, x, y, width_px)
        if math.hypot(fit_x - x, fit_y - y) < 2:
            x, y = fit_x, fit_y
    else:
        # The network sees only as much of a trail as fits in a tile.
        width, height = np.maximum((width, height), np.abs(blobs.trail_px[index])).tolist()
    return Detection(x, y, width, height, verdict.score, verdict.kind, snr)


def _without_repeats(found: list[Detection]) -> list[Detection]:
    """Drop each detection whose centre is near that of a surer one. A grid keeps this linear."""
    kept: list[Detection] = []
    grid: dict[tuple[int, int], list[Detection]] = {}
    for detection in sorted(found, key=lambda d: -d.score):
        column, row = int(detection.x // 32), int(detection.y // 32)
        near = (other for i in (-1, 0, 1) for j in (-1, 0, 1) for other in grid.get((column + i, row + j), ()))
        if not any(_same_object(detection, other) for other in near):
            kept.append(detection)
            grid.setdefault((column, row), []).append(detection)
    return kept


def _same_object(detection: Detection, surer: Detection) -> bool:
    dx, dy = abs(detection.x - surer.x), abs(detection.y - surer.y)
    if detection.kind == surer.kind == "trail":
        return dx < 0.35 * surer.width and dy < 0.35 * surer.height
    return math.hypot(dx, dy) < 0.25 * min(surer.width, surer.height)
