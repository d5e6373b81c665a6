"""Results as Markdown tables and plots."""

from collections.abc import Iterable, Sequence

import matplotlib

matplotlib.use("Agg")
from matplotlib import pyplot  # noqa: E402

__all__ = ["pyplot", "table"]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        header,
        ["---"] * len(header),
        *([f"{v:.2f}" if isinstance(v, float) else str(v) for v in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
