"""The whole pipeline as bytes, so that a replay can begin in mid-pass exactly where the daemon was.

This is an aid and not a format: only the very code that wrote it reads it. Any other replays from the frames alone.
"""

import hashlib
import importlib
import io
import pickle
from functools import cache
from pathlib import Path
from typing import Any

from slr_tracker.errors import Refusal

_CORE = ("detection", "guidance", "tracking", "messages", "session")
_PLAIN = {
    *(("builtins", name) for name in ("complex", "slice")),
    *(("numpy", name) for name in ("dtype", "ndarray")),
    *(("numpy._core.multiarray", name) for name in ("_reconstruct", "scalar")),
    ("numpy._core.numeric", "_frombuffer"),
    ("collections", "deque"),
}


@cache
def code_fingerprint() -> str:
    root = Path(__file__).parents[1]
    files = sorted(file for name in _CORE for pattern in (f"{name}.py", f"{name}/*.py") for file in root.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _outside(name: str) -> None:
    """Stands in the bytes for what is kept out of them."""


def _parts_outside(network: Any, settings: Any, sensor: Any) -> dict[str, Any]:
    return {"network": network, "settings": settings, "sensor": sensor, **dict(settings)}


def freeze(pipeline: Any) -> list[Any]:
    """The pickle, then a copy of each array. The settings stay out, since they may hold a password."""
    file, arrays = io.BytesIO(), []
    pickler = pickle.Pickler(file, 5, buffer_callback=lambda array: arrays.append(bytearray(array.raw())))
    parts = _parts_outside(pipeline.network, pipeline.settings, pipeline.sensor)
    pickler.dispatch_table = {type(part): lambda _, name=name: (_outside, (name,)) for name, part in parts.items()}
    pickler.dump(pipeline)
    return [file.getvalue(), *map(pickle.PickleBuffer, arrays)]


def thaw(path: Path, network: Any, settings: Any, sensor: Any) -> Any:
    parts = _parts_outside(network, settings, sensor)

    class CoreOnly(pickle.Unpickler):
        """The core does no I/O, so a file that can name nothing else cannot either."""

        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == (__name__, _outside.__name__):
                return parts.__getitem__
            if (module, name) in _PLAIN:
                return super().find_class(module, name)
            package, _, inner = module.partition(".")
            if package == "slr_tracker" and inner.partition(".")[0] in _CORE:
                kind = getattr(importlib.import_module(module), name)
                if isinstance(kind, type) and kind.__module__ == module:
                    return kind
            raise pickle.UnpicklingError(f"{module}.{name} is no part of the pipeline")

    try:
        with path.open("rb") as file:
            pickled, *arrays = CoreOnly(file).load()
        return CoreOnly(io.BytesIO(pickled), buffers=arrays).load()
    except Exception as error:  # a damaged pickle raises nearly anything
        raise Refusal(f"{path}: cannot be used ({error})") from None
