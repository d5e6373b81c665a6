"""Write a trained network as one ONNX file that says how it must be fed."""

import hashlib
import json
import logging
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from slr_tracker.imaging.tiles import NORMALISATION
from slr_tracker.networks.gmf_net import GMFNet
from slr_tracker.training.simulated_tiles import CLASSES
from slr_tracker.training.train import load_checkpoint


class Decoded(nn.Module):
    """Tiles to (batch, 4 + classes, anchors): left, top, right and bottom in box coordinates, then the scores."""

    def __init__(self, network: GMFNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, tiles: Tensor) -> Tensor:
        prediction = self.network(tiles, finest_only=True)
        return torch.cat([prediction.boxes_px(), prediction.class_logits.sigmoid()], 2).transpose(1, 2)


def export(checkpoint: Path, destination: Path) -> str:
    """Export the averaged weights and return the file's SHA-256."""
    saved = load_checkpoint(checkpoint)
    network = GMFNet(classes=len(CLASSES))
    network.load_state_dict(saved["averaged"])
    export_network(network, saved["recipe"]["tile_px"], destination)
    return hashlib.sha256(destination.read_bytes()).hexdigest()


def export_network(network: GMFNet, tile_px: int, destination: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Decoded(network).eval(),
            (torch.zeros(2, 1, tile_px, tile_px),),
            input_names=["tiles"],
            output_names=["boxes_and_scores"],
            dynamic_shapes=({0: "batch"},),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces, and with them the paths of this computer.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    description = {"format": 1, "tile_px": tile_px, "strides_px": [8], "classes": CLASSES, "input": NORMALISATION}
    onnx.helper.set_model_props(model, {"slr_tracker": json.dumps(description)})
    destination.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, destination)
