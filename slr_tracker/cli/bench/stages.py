"""The session alone, on one core."""

import statistics
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any
from unittest import mock

from slr_tracker.cli.bench.table import spread_ms, table
from slr_tracker.config.settings import Settings
from slr_tracker.daemon.warm_up import warm_up
from slr_tracker.detection.imaging.sensor import SensorModel
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.messages import Frame, State
from slr_tracker.session.entry import Entry
from slr_tracker.session.loading import load_network
from slr_tracker.session.session import Session
from slr_tracker.simulation.closed_loop import START_NS
from slr_tracker.simulation.quick_sky import QuickSky
from slr_tracker.tracking import full_frame
from slr_tracker.tracking.faint_search import FaintSearch
from slr_tracker.tracking.table import TrackTable
from slr_tracker.wire.message import Message

_SKIES = {"sparse": 30, "crowded": 600}
_SETTLE_FRAMES = 36
_STAGES: dict[str, list[tuple[Any, str]]] = {
    "Clean": [(SensorModel, "clean")],
    "Sensor": [(SensorModel, "learn")],
    "Blobs": [(full_frame, "filter_octaves"), (full_frame, "find_blobs")],
    "Stars": [(full_frame.FullFrameDetector, "_follow_stars")],
    "Tracks": [(full_frame, "advance"), (TrackTable, "take_up"), (TrackTable, "prune")],
    "Stack": [(FaintSearch, "add"), (FaintSearch, "take_up")],
    "Network": [(OnnxNetwork, "__call__")],
}


def stages(sizes_px: list[int]) -> Iterator[str]:
    network, rows, parts = load_network(Settings()), [], []
    warm_up(network)
    for side_px in sizes_px:
        frames = min(max(round(6e7 / side_px**2), 12), 150)
        for bits, name in ((16, "sparse"), (8, "sparse"), (16, "crowded")):
            sky = QuickSky(side_px, bits, _SKIES[name])
            searching, (locked, after) = _run(network, sky, 0, frames)[0], _run(network, sky, 20, max(frames, 60))
            rows.append((side_px, bits, name, *map(spread_ms, (searching, locked, after))))
        parts.append((side_px, *_breakdown(network, QuickSky(side_px), frames)))
    header = "Side, px", "Bits", "Sky", "Searching", "Locked", "Locked, after the message"
    yield f"The session on the {network.device}, ms a frame (median / 99th percentile)\n\n{table(header, rows)}"
    yield f"Searching, mean ms in each stage\n\n{table(('Side, px', *_STAGES, 'Other', 'Peak MB'), parts)}"


def _run(
    network: OnnxNetwork, sky: QuickSky, snr: float, frames: int, settled: Callable[[], None] = lambda: None
) -> tuple[list[float], list[float]]:
    """Seconds from each frame to its message, and spent after that."""
    middle = sky.side_px / 2
    optics, before_s, after_s, sent_s = {"aim_px": (middle, middle), "arcsec_per_px": ((1, 0), (0, 1))}, [], [], [0.0]

    def send(message: Message) -> None:
        message.as_json()
        sent_s[0] = time.perf_counter()

    session = Session(
        {"optics": optics, "guidance": {"start_armed": True}}, mount_follows=False, on_message=send, network=network
    )
    for number in range(_SETTLE_FRAMES + frames):
        if number == _SETTLE_FRAMES:
            settled()
        now_ns, pixels = START_NS + number * 40_000_000, sky.frame(number * 0.04, middle + middle * 1j, snr)
        began_s = time.perf_counter()
        message = session.answer(Entry.of(Frame(pixels, number, now_ns, now_ns), now_ns))
        if number >= _SETTLE_FRAMES and (message.state is State.LOCKED) == bool(snr):
            before_s.append(sent_s[0] - began_s)
            after_s.append(time.perf_counter() - sent_s[0])
    return before_s, after_s


def _breakdown(network: OnnxNetwork, sky: QuickSky, frames: int) -> list[float]:
    spent_s: dict[str, float] = defaultdict(float)

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            began_s = time.perf_counter()
            result = function(*arguments, **keywords)
            spent_s[stage] += time.perf_counter() - began_s
            return result

        return call

    with ExitStack() as patches:
        for stage, places in _STAGES.items():
            for owner, name in places:
                patches.enter_context(mock.patch.object(owner, name, timed(stage, getattr(owner, name))))
        whole_ms = 1000 * statistics.fmean(_run(network, sky, 0, frames, spent_s.clear)[0])
    stages_ms = [1000 * spent_s[stage] / frames for stage in _STAGES]
    tracemalloc.start()
    _run(network, sky, 0, 0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [*stages_ms, whole_ms - sum(stages_ms), round(peak_bytes / 1e6)]
