"""The parts of the benchmark, in order."""

from collections.abc import Iterator
from functools import partial

from slr_tracker.cli.bench.daemon import daemon
from slr_tracker.cli.bench.offline import commands, files
from slr_tracker.cli.bench.peers import peers
from slr_tracker.cli.bench.stages import stages
from slr_tracker.errors import Refusal


def run_parts(wanted: list[str], sizes_px: list[int], duration_s: float) -> Iterator[str]:
    """As Markdown."""
    parts = {"stages": stages, "peers": peers, "files": files, "commands": commands}
    parts["daemon"] = partial(daemon, duration_s=duration_s)
    if not parts.keys() >= set(wanted):
        raise Refusal(f"--part: should be one of {', '.join(parts)}")
    for name, part in parts.items():
        if name in wanted or not wanted:
            yield from part(sorted(set(sizes_px)))
