"""ONNX Runtime's sessions, on the CPU and on CUDA."""

import ctypes
import os
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from slr_tracker.detection.imaging.tiles import network_input

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime  # noqa: E402

onnxruntime.set_default_logger_severity(4)
CUDA = "CUDAExecutionProvider"
Runner = Callable[[np.ndarray], np.ndarray]
_BATCHES_PX = (8 * 32 * 32, 256 * 32 * 32)


def run_session(session: onnxruntime.InferenceSession, tiles: np.ndarray) -> np.ndarray:
    return session.run(["boxes_and_scores"], {"tiles": tiles})[0]


def is_faster(one: Runner, other: Runner, tiles: np.ndarray) -> bool:
    """The best of three, since the first run of a shape tunes itself."""
    one_s, other_s = (min(timeit.repeat(partial(run, tiles), number=1, repeat=3)) for run in (one, other))
    return one_s < other_s


class FixedBatches:
    """CUDA tunes itself anew for every shape, so it gets only two, each in buffers that stay on the device."""

    def __init__(self, session: onnxruntime.InferenceSession, device: str) -> None:
        self._session, self._bound, tile = session, {}, session.get_inputs()[0].shape[1:]
        for count in {max(batch_px // (tile[1] * tile[2]), 1) for batch_px in _BATCHES_PX}:
            host = np.zeros((count, *tile), np.float32)
            given, taken = (
                onnxruntime.OrtValue.ortvalue_from_numpy(a, device) for a in (host.copy(), run_session(session, host))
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
    """A session of a station model in 16 bits, if it classifies simulated tiles as the full one does."""
    try:
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16

        half = open_session(
            convert_float_to_float16(onnx.load_from_string(content), keep_io_types=True).SerializeToString(), provider
        )
    except Exception:  # without the onnx package, or as above
        return None

    side_px, peaks = full.get_inputs()[0].shape[2], np.geomspace(0.7, 1000, 32, dtype=np.float32)
    bell = np.exp(-0.5 * ((np.arange(side_px, dtype=np.float32) - side_px / 2) / 1.6) ** 2)
    noise = np.random.default_rng(0).standard_normal((len(peaks), side_px, side_px), np.float32)
    images = noise + peaks[:, None, None] * np.outer(bell, bell)
    ours, theirs = (run_session(session, network_input(images)) for session in (half, full))
    seen = theirs[:, 4:].max(axis=1, keepdims=True) > 0.1
    apart = np.abs(ours - theirs)
    return half if apart[:, 4:].max() < 0.02 and (apart[:, :4] * seen).max() < 0.25 else None


def open_session(content: bytes, provider: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Tiles are too small to share between threads, and idle threads would spin.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(content, options, providers=[provider], enable_fallback=0)


def cuda_session(content: bytes) -> onnxruntime.InferenceSession | None:
    """The GPU build lists CUDA on every computer; only making a session tells whether it works."""
    if CUDA not in onnxruntime.get_available_providers() or not has_nvidia_driver():
        return None
    try:
        onnxruntime.preload_dlls()
        session = open_session(content, CUDA)
    except Exception:  # as above
        return None
    return session if CUDA in session.get_providers() else None


def has_nvidia_driver() -> bool:
    """Without this check, hundreds of megabytes of CUDA libraries would be loaded for nothing."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True
