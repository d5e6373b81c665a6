"""Load an ONNX model and run it on CUDA where that works, else on the CPU."""

import hashlib
import json

import numpy as np

from slr_tracker.detection import single_frame
from slr_tracker.detection.boxes import Description, find_boxes
from slr_tracker.detection.imaging.tiles import prepare
from slr_tracker.detection.onnx_runtime import (
    CUDA,
    FixedBatches,
    cuda_session,
    in_half_precision,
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
        session = cuda_session(content) if device != "cpu" else None
        if session is None and device == "cuda":
            raise Refusal('detector.device: "cuda" was asked for, but no CUDA device works here; use "auto" or "cpu"')
        self.device = "cuda" if session else "cpu"
        try:
            self._session = session or open_session(content, "CPUExecutionProvider")
            description = json.loads(self._session.get_modelmeta().custom_metadata_map["slr_tracker"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise Refusal(f"{path}: not a model written by `slr-tracker export`") from error
        if description.pop("format") != 1:
            raise Refusal(f"{path}: made for a newer slr-tracker; upgrade, or export it again with this one")
        self.description = Description(**description)
        self.tile_px = self.description.tile_px
        half = in_half_precision(content, session, CUDA) if session and self.classifies_spots else None
        self.precision = "half" if half else "full"
        self._fixed = FixedBatches(half or session, "cuda") if session else None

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
        return self._fixed(tiles) if self._fixed else run_session(self._session, tiles)
