"""The seven-row ablation of the GMF-Net paper, on simulated station tiles."""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from slr_tracker.cli.bench.table import table
from slr_tracker.training.checkpoint import load_checkpoint
from slr_tracker.training.recipe import Recipe
from slr_tracker.training.train import train

BLOCKS = ("gmconv", "csppc", "cfa")
ROWS = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (1, 1, 0), (1, 1, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("runs/ablation"), help="finished runs found here are kept")
    arguments = parser.parse_args()
    results, rows = [], []
    for row in ROWS:
        recipe = Recipe(steps=arguments.steps, batch=32, validations=1).changed(
            dict(zip(BLOCKS, map(bool, row), strict=True))
        )
        scores = []
        for seed in range(1, arguments.seeds + 1):
            folder = arguments.folder / f"{''.join(map(str, row))}-{arguments.steps}-{seed}"
            train(recipe.changed({"seed": seed}), folder)
            last = load_checkpoint(folder / "last.pt").progress["rows"][-1]
            scores.append((100 * last["map50"], 100 * last["map50_95"]))
        results.append(np.array(scores))
        spreads = (f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in results[-1].T)
        rows.append(
            (*("yes" if on else "" for on in row), sum(p.numel() for p in recipe.build(2).parameters()), *spreads)
        )
    print(table(("GMConv", "CSPPC", "CFA", "Parameters", "mAP50", "mAP50-95"), rows))
    test = stats.ttest_ind(results[-1], results[0], equal_var=False)
    for name, t, p in zip(("mAP50", "mAP50-95"), test.statistic, test.pvalue, strict=True):
        print(f"Last row against first, {name}: Welch's t = {t:.2f}, p = {p:.3f}")


if __name__ == "__main__":
    main()
