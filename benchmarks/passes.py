"""Run a tracker over frames with known truth, and score it."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.messages import Frame
from slr_tracker.session.entry import Entry
from slr_tracker.session.session import Session
from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.simulation.scene import Renderer, Scene, Truth

INTERVAL_S = 0.1
Place = tuple[float, float]
Follower = Callable[[np.ndarray], Place | None]
"""Takes each frame in turn, and answers where the target is."""
Shot = tuple[np.ndarray, Truth | None]


class Result(NamedTuple):
    held: float
    """The share of the frames after those given to find it in which the target is placed within 3 px."""
    wrong: int
    """Frames in which it is placed over 5 px from the truth, or where there is none."""


def ours(network: OnnxNetwork, settings: Settings | None = None) -> Follower:
    session, count = Session(settings, mount_follows=False, network=network), iter(range(10**9))

    def follow(pixels: np.ndarray) -> Place | None:
        number = next(count)
        now_ns = START_NS + round(number * INTERVAL_S * 1e9)
        target = session.answer(Entry.of(Frame(pixels, number, now_ns, now_ns), now_ns)).target
        return target and (target.x, target.y)

    return follow


def shots(scene: Scene, rng: np.random.Generator, frames: int) -> Iterator[Shot]:
    renderer = Renderer(scene, rng)
    for number in range(frames):
        rendering = renderer.render(number * INTERVAL_S)
        yield rendering.pixels, next(iter(rendering.satellites), None)


def score(follow: Follower, frames: Iterable[Shot], given: int = 30) -> Result:
    misses_px = []
    for pixels, truth in frames:
        place = follow(pixels)
        misses_px.append(math.nan if place is None else math.dist(place, (truth.x, truth.y)) if truth else math.inf)
    return Result(float(np.mean(np.array(misses_px[given:]) <= 3)), int(np.sum(np.array(misses_px) > 5)))
