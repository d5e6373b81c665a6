"""Load an ONNX model and run it on CUDA where that works, else on the CPU."""

import ctypes
import hashlib
import json
import os
from typing import Any

import numpy as np

from slr_tracker.detection import single_frame
from slr_tracker.detection.boxes import Description, find_boxes
from slr_tracker.errors import Refusal
from slr_tracker.imaging.tiles import network_input, prepare
from slr_tracker.messages import Detection
from slr_tracker.sources.shipped import shipped_file
from slr_tracker.sources.text import read_bytes

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime  # noqa: E402

_CUDA = "CUDAExecutionProvider"
_BATCHES_PX = (8 * 32 * 32, 256 * 32 * 32)


class OnnxNetwork:
    def __init__(self, name_or_file: str = "gmf-net", device: str = "auto") -> None:
        self.name, path = name_or_file, shipped_file(name_or_file, ".onnx")
        content = read_bytes(path, 2_000_000_000)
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
        half = in_half_precision(content, session, _CUDA) if session and self.judges_spots else None
        self.precision = "half" if half else "full"
        self._fixed = FixedBatches(half or session, "cuda") if session else None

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
        return self._fixed(tiles) if self._fixed else _run(self._session, tiles)


def _run(session: onnxruntime.InferenceSession, tiles: np.ndarray) -> np.ndarray:
    return session.run(["boxes_and_scores"], {"tiles": tiles})[0]


class FixedBatches:
    """CUDA tunes itself anew for every shape, so it gets only two, each in buffers that stay on the device."""

    def __init__(self, session: onnxruntime.InferenceSession, device: str) -> None:
        self._session, self._bound, tile = session, {}, session.get_inputs()[0].shape[1:]
        for count in {max(batch_px // (tile[1] * tile[2]), 1) for batch_px in _BATCHES_PX}:
            host = np.zeros((count, *tile), np.float32)
            given, taken = (
                onnxruntime.OrtValue.ortvalue_from_numpy(a, device) for a in (host.copy(), _run(session, host))
            )
            binding = session.io_binding()
            binding.bind_ortvalue_input("tiles", given)
            binding.bind_ortvalue_output("boxes_and_scores", taken)
            self._bound[count] = host, given, taken, binding

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        small, outputs = min(self._bound), []
        host, given, taken, binding = self._bound[small if len(tiles) <= 4 * small else max(self._bound)]
        for first in range(0, len(tiles), len(host)):
            some = tiles[first : first + len(host)]
            host[: len(some)] = some
            given.update_inplace(host)
            self._session.run_with_iobinding(binding)
            outputs.append(taken.numpy()[: len(some)].copy())
        return np.concatenate(outputs)


def in_half_precision(content: bytes, full: onnxruntime.InferenceSession, provider: str) -> Any:
    """A session of a station model in 16 bits, if it judges simulated tiles as the full one does."""
    try:
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16

        half = _session(
            convert_float_to_float16(onnx.load_from_string(content), keep_io_types=True).SerializeToString(), provider
        )
    except Exception:  # without the onnx package, or as above
        return None
    from slr_tracker.simulation.optics import Psf

    side_px, rng, psf = full.get_inputs()[0].shape[2], np.random.default_rng(0), Psf.gaussian(3.7)
    images = rng.standard_normal((32, side_px, side_px), np.float32)
    for image, snr in zip(images, np.geomspace(2, 3000, len(images)), strict=True):
        psf.draw(image, side_px / 2, side_px / 2, snr / psf.response(0), (0, 0))
    ours, theirs = (_run(session, network_input(images)) for session in (half, full))
    seen = theirs[:, 4:].max(axis=1, keepdims=True) > 0.1
    apart = np.abs(ours - theirs)
    return half if apart[:, 4:].max() < 0.02 and (apart[:, :4] * seen).max() < 0.25 else None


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
