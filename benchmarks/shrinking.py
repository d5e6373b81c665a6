"""What pruning and int8 do to the shipped GMF-Net's accuracy, size and speed."""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from onnxruntime import quantization
from torch import nn
from torch.nn.utils import prune

from slr_tracker.cli.bench.table import table
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.detection.shipped import shipped_file
from slr_tracker.training.checkpoint import Checkpoint, load_checkpoint
from slr_tracker.training.dataset import Batches, score_tiles, simulated_tiles, validation_tiles
from slr_tracker.training.export import export
from slr_tracker.training.learner import Learner
from slr_tracker.training.networks.blocks import ConvBlock
from slr_tracker.training.networks.gmf_net import GMFNet


def smallest_weights(network: GMFNet, tiles: torch.Tensor) -> None:
    layers = [(layer, "weight") for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    prune.global_unstructured(layers, prune.L1Unstructured, amount=0.5)


def head_channels(network: GMFNet, tiles: torch.Tensor) -> None:
    """Keep the half of each hidden layer that the next one leans on most."""
    for branch in (network.head.sides[0], network.head.classes[0]):
        for block, after in ((branch[0], branch[1][0]), (branch[1], branch[2])):
            conv, norm = block[0], block[1]
            kept = (norm.weight.abs() * after.weight.flatten(2).norm(dim=(0, 2))).argsort()[len(norm.weight) // 2 :]
            for parameter in (conv.weight, norm.weight, norm.bias, norm.running_mean, norm.running_var):
                parameter.data = parameter.data[kept]
            after.weight.data = after.weight.data[:, kept].contiguous()


def coarsest_stage(network: GMFNet, tiles: torch.Tensor) -> None:
    """Replace the three layers at stride 32, most of the weights, by one that starts as their mean output."""
    mean = network.to_stride_32(network.to_stride_16(network.to_stride_8(tiles))).mean((0, 2, 3))
    stand_in = ConvBlock(128, 256, 1, linear=True)
    stand_in[1].weight.data[:], stand_in[1].bias.data = 0.01, mean.detach()
    network.to_stride_32 = nn.Sequential(nn.AvgPool2d(2), stand_in)


def pruned(start: Checkpoint, cut: Callable, steps: int, path: Path) -> None:
    network, recipe = start.network(), start.recipe.changed({"learning_rate": 3e-4, "seed": 9})
    with torch.no_grad():
        cut(network, torch.from_numpy(simulated_tiles(32, np.random.default_rng(9), 256)[0]))
    with mock.patch("slr_tracker.training.learner.AveragedModel"):
        learner = Learner(recipe, network, steps, torch.device("cpu"))
    for step, batch in enumerate(Batches(recipe, [(1.0, partial(simulated_tiles, 32))], range(steps), 0)):
        learner.learn(step, *map(torch.from_numpy, batch))
    for layer in network.modules():
        if hasattr(layer, "weight_mask"):
            prune.remove(layer, "weight")
    with mock.patch.object(Checkpoint, "network", return_value=network.eval()):
        export(start, path)


class _Samples(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self._batches = iter(np.split(simulated_tiles(32, np.random.default_rng(9), 512)[0], 16))

    def get_next(self) -> dict | None:
        return next(({"tiles": tiles} for tiles in self._batches), None)


def tile_ms(network: OnnxNetwork, count: int) -> float:
    tiles, times_s = validation_tiles(32, count)[0][:count], []
    for _ in range(400):
        began_s = time.thread_time()
        network(tiles)
        times_s.append(time.thread_time() - began_s)
    return 1000 * float(np.median(times_s)) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=120, help="of fine-tuning after each pruning")
    steps, start, tiles = (
        parser.parse_args().steps,
        load_checkpoint(shipped_file("gmf-net", ".pt")),
        validation_tiles(32),
    )
    logging.disable(logging.WARNING)
    whole, rows = shipped_file("gmf-net", ".onnx"), []
    variants = {
        "As shipped": lambda path: path.write_bytes(whole.read_bytes()),
        "int8 convolutions": lambda path: quantization.quantize_static(
            whole,
            path,
            _Samples(),
            per_channel=True,
            op_types_to_quantize=["Conv"],
            activation_type=quantization.QuantType.QUInt8,
        ),
        "Half of the weights zeroed": partial(pruned, start, smallest_weights, steps),
        "Half of the head's channels": partial(pruned, start, head_channels, steps),
        "Without the layers at stride 32": partial(pruned, start, coarsest_stage, steps),
    }
    for name, make in variants.items():
        with tempfile.TemporaryDirectory() as folder:
            make(path := Path(folder, "model.onnx"))
            network = OnnxNetwork(str(path), "cpu")
            scores = score_tiles(tiles, network)
            rows.append(
                (
                    name,
                    100 * scores.map50,
                    100 * scores.map50_95,
                    path.stat().st_size / 1e6,
                    tile_ms(network, 1),
                    tile_ms(network, 8),
                )
            )
    print(table(("Model", "mAP50", "mAP50-95", "MB", "One tile, ms", "Each of 8, ms"), rows))


if __name__ == "__main__":
    main()
