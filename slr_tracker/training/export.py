"""Write a trained network as one ONNX file that says how it must be fed."""

import hashlib
import json
import logging
import warnings
from pathlib import Path

import onnx
import torch

from slr_tracker.files import write_whole
from slr_tracker.training.checkpoint import Checkpoint
from slr_tracker.training.dataset import describe
from slr_tracker.training.networks.blocks import fold
from slr_tracker.training.networks.head import Decoded


def export(checkpoint: Checkpoint, destination: Path, second_look: bool = False) -> str:
    """Returns the file's SHA-256."""
    recipe = checkpoint.recipe
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Decoded(fold(checkpoint.network()), recipe.finest_only).eval(),
            (torch.zeros(2, 3 if recipe.input == "colour" else 1, recipe.tile_px, recipe.tile_px),),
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
    description = {"format": 1} | describe(recipe, checkpoint.classes)._replace(second_look=second_look)._asdict()
    onnx.helper.set_model_props(model, {"slr_tracker": json.dumps(description)})
    destination.parent.mkdir(parents=True, exist_ok=True)
    write_whole(destination, content := model.SerializeToString())
    return hashlib.sha256(content).hexdigest()
