"""Load an ONNX model, and run it on the device that suits its work."""

import hashlib
import json
from functools import partial

import numpy as np

from slr_tracker.detection import single_frame
from slr_tracker.detection.boxes import Description, find_boxes, tiles_at_once
from slr_tracker.detection.imaging.tiles import prepare
from slr_tracker.detection.onnx_runtime import (
    CUDA,
    FixedBatches,
    Runner,
    cuda_session,
    in_half_precision,
    is_faster,
    open_session,
    run_session,
)
from slr_tracker.detection.shipped import shipped_file
from slr_tracker.errors import Refusal
from slr_tracker.files import read_bytes
from slr_tracker.messages import Detection


class OnnxNetwork:
    def __init__(self, name_or_file: str = "gmf-net", device: str = "auto") -> None:
        self.name, path = name_or_file, shipped_file(name_or_file, ".onnx")
        content = read_bytes(path, 2_000_000_000)
        self.sha256 = hashlib.sha256(content).hexdigest()
        try:
            self._session = open_session(content, "CPUExecutionProvider")
            description = json.loads(self._session.get_modelmeta().custom_metadata_map["slr_tracker"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise Refusal(f"{path}: not a model written by `slr-tracker export`") from error
        if description.pop("format") != 1:
            raise Refusal(f"{path}: made for a newer slr-tracker; upgrade, or export it again with this one")
        self.description = Description(**description)
        self.tile_px = self.description.tile_px
        self.device, self.precision = "cpu", "full"
        self._run: Runner = partial(run_session, self._session)
        # A station model is shown a few small tiles at a time. Merely trying CUDA for those would cost 1.5 GB.
        if device == "cuda" or (device == "auto" and not self.classifies_spots):
            self._try_cuda(content, device == "cuda")

    def _try_cuda(self, content: bytes, is_demanded: bool) -> None:
        if session := cuda_session(content):
            half = in_half_precision(content, session, CUDA) if self.classifies_spots else None
            run, tile = FixedBatches(half or session, "cuda"), self._session.get_inputs()[0].shape[1:]
            if is_demanded or is_faster(run, self._run, np.zeros((tiles_at_once(self.tile_px), *tile), np.float32)):
                self._run, self.device, self.precision = run, "cuda", "half" if half else "full"
        elif is_demanded:
            raise Refusal('detector.device: "cuda" was asked for, but no CUDA device works here; use "auto" or "cpu"')

    def detect(self, pixels: np.ndarray, min_score: float) -> list[Detection]:
        """A station model classifies what the matched filter proposes. Any other is run over the whole picture."""
        if self.classifies_spots:
            return single_frame.detect(pixels, self, min_score)
        model = self.description
        return [
            Detection(
                (left + right - 1) / 2,
                (top + bottom - 1) / 2,
                right - left,
                bottom - top,
                score,
                model.classes[int(kind)],
            )
            for kind, left, top, right, bottom, score in find_boxes(
                prepare(pixels, model.input), self, model, min_score
            ).tolist()
        ]

    @property
    def classifies_spots(self) -> bool:
        """Whether this is a station model, which the tracker can use."""
        model = self.description
        return model.input == "whitened" and model.classes == ["point", "trail"] and not model.shrink

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        return self._run(tiles)
