"""Results as Markdown tables."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        header,
        ["---"] * len(header),
        *([f"{v:.2f}" if isinstance(v, float) else str(v) for v in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def spread_ms(times_s: Sequence[float]) -> str:
    """The median and the 99th percentile."""
    return "{:.2f} / {:.2f}".format(*1000 * np.percentile(times_s, (50, 99))) if len(times_s) else "none"


def times_of(job: Callable[[], object], most: int = 50, budget_s: float = 3.0) -> list[float]:
    """After a first run that does not count."""
    job()
    times_s: list[float] = []
    while len(times_s) < 3 or (len(times_s) < most and sum(times_s) < budget_s):
        began_s = time.perf_counter()
        job()
        times_s.append(time.perf_counter() - began_s)
    return times_s
