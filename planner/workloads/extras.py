"""The optional packages, under the names of the extras in `pyproject.toml`."""

from importlib.util import find_spec

_ONNX = ("onnx", "onnx-ir", "onnx-shape-inference")
_EXTRAS = {"onnx": _ONNX, "torch": ("torch", "onnxscript", *_ONNX), "plot": ("matplotlib",)}


def has_extra(extra: str) -> bool:
    """Whether all of the extra's packages are installed."""
    return all(find_spec(package.replace("-", "_")) for package in _EXTRAS[extra])


def require_extra(extra: str, purpose: str) -> None:
    """Raises `ImportError` with a command that installs the extra's packages, if any is missing."""
    if not has_extra(extra):
        raise ImportError(f"{purpose} needs the extra {extra!r}: pip install {' '.join(_EXTRAS[extra])}")
