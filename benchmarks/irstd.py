"""GMF-Net as published, each change of ours, and two other networks, on one small budget on IRSTD-1k."""

import argparse
from pathlib import Path

from slr_tracker.cli.bench.table import table
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.training.checkpoint import load_checkpoint
from slr_tracker.training.evaluation.report import evaluate, labelled_cases
from slr_tracker.training.export import export
from slr_tracker.training.recipe import load_recipe
from slr_tracker.training.train import train

_PLAIN = {"fine_head": False, "tiny_box_loss": False}
VARIANTS = {
    "GMF-Net as published, uniform tiles": _PLAIN | {"sampling": "uniform"},
    "+ tiles around targets and hard backgrounds": _PLAIN,
    "+ head at stride 4": {"tiny_box_loss": False},
    "+ loss for tiny boxes": {},
    "YOLOv8n, tiles as in row 2": _PLAIN | {"gmconv": False, "csppc": False, "cfa": False},
    "GOOD-Net-n, tiles as in row 2": _PLAIN | {"network": "good-net-n"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="IRSTD-1k in YOLO layout")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--folder", type=Path, default=Path("runs/irstd"), help="finished runs found here are kept")
    arguments = parser.parse_args()
    base, rows = (
        load_recipe("irstd").changed({"data": str(arguments.data), "steps": arguments.steps, "validations": 1}),
        [],
    )
    for number, (name, changes) in enumerate(VARIANTS.items()):
        folder = arguments.folder / f"{number}-{arguments.steps}"
        export(load_checkpoint(train(base.changed(changes), folder)), folder / "model.onnx")
        network = OnnxNetwork(str(folder / "model.onnx"))
        scores = evaluate(network, labelled_cases(network, arguments.data, "val")).scores
        rows.append(
            (
                name,
                *(f"{100 * value:.1f}" for value in (scores.precision, scores.recall, scores.map50, scores.map50_95)),
            )
        )
        print(*rows[-1], flush=True)
    print(table(("Network", "Precision", "Recall", "mAP50", "mAP50-95"), rows))


if __name__ == "__main__":
    main()
