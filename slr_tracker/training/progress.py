"""Show how a run is going, and keep its curves."""

import csv
import sys
import time
from pathlib import Path

import torch

from slr_tracker.training.evaluation.metrics import Scores

COLUMNS = ("step", "box", "class", "sides", "tiles_per_s", "busy", "map50", "map50_95")
Row = dict[str, float]


class Progress:
    def __init__(self, steps: int, batch: int, rows: list[Row]) -> None:
        self._steps, self._batch, self.rows = steps, batch, rows
        self._losses: list[torch.Tensor] = []
        self._working_s = self._waiting_s = 0.0
        self._mark_s = time.monotonic()

    def _lap_s(self) -> float:
        before_s, self._mark_s = self._mark_s, time.monotonic()
        return self._mark_s - before_s

    def got_batch(self) -> None:
        self._waiting_s += self._lap_s()

    def learnt(self, step: int, losses: torch.Tensor) -> None:
        self._losses.append(losses)
        self._working_s += self._lap_s()
        if sys.stderr.isatty():
            left_min = (self._steps - step) * (self._working_s + self._waiting_s) / len(self._losses) / 60
            bar = "#" * (30 * step // self._steps)
            print(f"\r[{bar:30}] {step}/{self._steps}, {left_min:.0f} min left ", end="", file=sys.stderr, flush=True)

    def note(self, step: int, scores: Scores | None, path: Path) -> None:
        elapsed_s = self._working_s + self._waiting_s
        figures = [step, *torch.stack(self._losses).mean(0).tolist(), len(self._losses) * self._batch / elapsed_s]
        figures += [self._working_s / elapsed_s, *([scores.map50, scores.map50_95] if scores else [])]
        self.rows.append({name: round(value, 4) for name, value in zip(COLUMNS, figures, strict=False)})
        line = "  ".join(f"{name} {value:g}" for name, value in self.rows[-1].items())
        print(f"\r{line:60}" if sys.stderr.isatty() else line, file=sys.stderr, flush=True)
        with path.open("w", newline="") as file:
            table = csv.DictWriter(file, COLUMNS)
            table.writeheader()
            table.writerows(self.rows)
        self._losses, self._working_s, self._waiting_s, self._mark_s = [], 0.0, 0.0, time.monotonic()
