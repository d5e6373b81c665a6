"""The models that come with the package."""

from pathlib import Path

from slr_tracker.errors import Refusal

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the models inside the package, a checkout beside it.
_FOLDER = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"


def shipped_file(name_or_file: str, suffix: str) -> Path:
    """`suffix` is .onnx for a model to run, or .pt for its weights."""
    shipped = {path.stem: path for path in _FOLDER.glob(f"*{suffix}")}
    path = shipped.get(name_or_file, Path(name_or_file))
    if not path.is_file():
        raise Refusal(f"{name_or_file}: no such model; give a {suffix} file or one of: {', '.join(sorted(shipped))}")
    return path
