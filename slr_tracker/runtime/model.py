"""Load an ONNX model and run it on CUDA where that works, else on the CPU."""

import ctypes
import hashlib
import json
import os

import numpy as np

from slr_tracker.detection import single_frame
from slr_tracker.detection.boxes import Description, find_boxes
from slr_tracker.errors import Refusal
from slr_tracker.imaging.tiles import prepare
from slr_tracker.messages import Detection
from slr_tracker.sources.shipped import shipped_file

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime  # noqa: E402

_CUDA = "CUDAExecutionProvider"
_CUDA_BATCH = 8
"""CUDA tunes itself anew for every shape, so it is always given this many tiles."""


class OnnxNetwork:
    def __init__(self, name_or_file: str = "gmf-net", device: str = "auto") -> None:
        self.name, path = name_or_file, shipped_file(name_or_file, ".onnx")
        content = path.read_bytes()
        self.sha256 = hashlib.sha256(content).hexdigest()
        onnxruntime.set_default_logger_severity(4)
        session = _cuda_session(content) if device != "cpu" else None
        if session is None and device == "cuda":
            raise Refusal('detector.device: "cuda" was asked for, but no CUDA device works here; use "auto" or "cpu"')
        self.device = "cuda" if session else "cpu"
        try:
            self._session = session or _session(content, "CPUExecutionProvider")
            description = json.loads(self._session.get_modelmeta().custom_metadata_map["slr_tracker"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise Refusal(f"{path}: not a model written by `slr-tracker export`") from error
        if description.pop("format") != 1:
            raise Refusal(f"{path}: made for a newer slr-tracker; upgrade, or export it again with this one")
        self.description = Description(**description)
        self.tile_px = self.description.tile_px

    def detect(self, pixels: np.ndarray, min_score: float) -> list[Detection]:
        """A station model judges what the matched filter proposes. Any other is run over the whole picture."""
        if self.judges_spots:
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
    def judges_spots(self) -> bool:
        """Whether this is a station model, which the tracker can use."""
        model = self.description
        return model.input == "whitened" and model.classes == ["point", "trail"] and not model.shrink

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        if self.device == "cpu":
            return self._run(tiles)
        padded = np.resize(tiles, (-(-len(tiles) // _CUDA_BATCH), _CUDA_BATCH, *tiles.shape[1:]))
        return np.concatenate([self._run(batch) for batch in padded])[: len(tiles)]

    def _run(self, tiles: np.ndarray) -> np.ndarray:
        output: np.ndarray = self._session.run(None, {"tiles": tiles})[0]
        return output


def _session(content: bytes, provider: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Tiles are too small to share between threads, and idle threads would spin.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(content, options, providers=[provider], enable_fallback=0)


def _cuda_session(content: bytes) -> onnxruntime.InferenceSession | None:
    """The GPU build lists CUDA on every computer; only making a session tells whether it works."""
    if _CUDA not in onnxruntime.get_available_providers() or not has_nvidia_driver():
        return None
    try:
        onnxruntime.preload_dlls()
        session = _session(content, _CUDA)
    except Exception:  # as above
        return None
    return session if _CUDA in session.get_providers() else None


def has_nvidia_driver() -> bool:
    """Without this check, hundreds of megabytes of CUDA libraries would be loaded for nothing."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True
