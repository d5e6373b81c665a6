"""The training loop of every network.

`python -m slr_tracker.training.train FOLDER RECIPE [KEY=VALUE ...]` runs it without the service's libraries,
and under `torchrun` on several processes.
"""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import distributed
from torch.utils.data import DataLoader

from slr_tracker.errors import Refusal
from slr_tracker.training.checkpoint import Checkpoint, load_checkpoint
from slr_tracker.training.dataset import Batches, Dataset, gather
from slr_tracker.training.learner import Learner
from slr_tracker.training.progress import Progress
from slr_tracker.training.recipe import Recipe, load_recipe

_STEPS_PER_SAVE = 250


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """They slow training on a CPU. The flag changes all of this thread's arithmetic, so the caller gets it back."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_flushing_denormals()
def train(recipe: Recipe, folder: Path, start_from: Path | None = None, dataset: Dataset | None = None) -> Path:
    """Train, or go on with the run in `folder`. Returns the checkpoint that validated best."""
    start = load_checkpoint(start_from) if start_from else None
    if start and (start.recipe.input, start.recipe.network) != (recipe.input, recipe.network):
        raise Refusal(
            f"{start_from}: holds a {start.recipe.network} for {start.recipe.input} input, unlike this recipe"
        )
    dataset, (rank, processes, device) = dataset or gather(recipe, start.runner() if start else None), _join()
    steps = recipe.epochs * math.ceil(dataset.pictures / (recipe.batch * processes)) or recipe.steps
    torch.manual_seed(recipe.seed)
    network = recipe.build(len(dataset.classes))
    if start:
        try:
            network.load_state_dict(start.weights)
        except RuntimeError:
            raise Refusal(f"{start_from}: holds another network, or other classes, than this recipe's") from None
    learner, last, best = Learner(recipe, network, steps, device), folder / "last.pt", folder / "best.pt"
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    if last.exists():
        saved = load_checkpoint(last)
        if saved.recipe != recipe or saved.progress is None:
            raise Refusal(f"{folder}: holds a run with another recipe; choose a new folder")
        learner.restore(saved.progress, saved.weights)
        rows = saved.progress["rows"]

    progress = Progress(steps, recipe.batch * processes, rows)
    remaining = range(int(rows[-1]["step"]) if rows else 0, 0 if _has_stalled(progress, recipe) else steps)
    batches = Batches(recipe, dataset.makers, remaining, rank)
    checks = {round(steps * (n + 1) / recipe.validations) for n in range(recipe.validations)}
    for step, (tiles, labels) in enumerate(_loader(batches, processes), remaining.start + 1):
        progress.got_batch()
        progress.learnt(step, learner.learn(step - 1, tiles, labels))
        if step not in checks and step % (_STEPS_PER_SAVE * recipe.accumulate):
            continue
        if rank == 0:
            scores = dataset.validate(learner.run_averaged) if step in checks else None
            progress.note(step, scores, folder / "curves.csv")
            checkpoint = Checkpoint(recipe, dataset.classes, learner.averaged.module.state_dict())
            if scores and _checks_since_best(progress) == 0:
                checkpoint.save(best)
            checkpoint._replace(progress=learner.state() | {"rows": progress.rows}).save(last)
        stop = [_has_stalled(progress, recipe)]
        if processes > 1:
            distributed.broadcast_object_list(stop)
        if stop[0]:
            break
    if processes > 1:
        distributed.destroy_process_group()
    return best


def _loader(batches: Batches, processes: int) -> DataLoader[Any]:
    """Workers must be forked, to inherit the cache of pictures. Where that is unsafe there are none."""
    if sys.platform != "linux":
        return DataLoader(batches, None)
    workers = 1 if batches.per_set > 1 else max(min((os.cpu_count() or 2) // processes - 1, 8), 1)
    return DataLoader(
        batches, None, num_workers=workers, prefetch_factor=2 * batches.per_set, multiprocessing_context="fork"
    )


def _checks_since_best(progress: Progress) -> int:
    fitness = [row["map50"] + row["map50_95"] for row in reversed(progress.rows) if "map50" in row]
    return fitness.index(max(fitness)) if fitness else 0


def _has_stalled(progress: Progress, recipe: Recipe) -> bool:
    return 0 < recipe.patience <= _checks_since_best(progress)


def _join() -> tuple[int, int, torch.device]:
    """This process's rank, the number of processes and its device."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return 0, 1, device
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return distributed.get_rank(), distributed.get_world_size(), device


if __name__ == "__main__":
    try:
        train(load_recipe(sys.argv[2], sys.argv[3:]), Path(sys.argv[1]))
    except Refusal as refusal:
        print("slr-tracker:", refusal, file=sys.stderr)
        sys.exit(2)
