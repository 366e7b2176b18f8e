"""Tells a model from a list, and reads either."""

import os
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

from .items import Workload
from .lists import from_rows, read_list

_MODEL_SUFFIXES = (".onnx", ".pb", ".onnxtxt", ".onnxtext", ".textproto", ".txtpb", ".pbtxt")


def read_workload(
    source: Any, *, dims: Mapping[str, int] | None = None, dtype: object = None, training: bool = False
) -> Workload:
    """The reductions in a file (ONNX, CSV, JSON, TOML), an `onnx.ModelProto`, or `Reduction`s and mappings.

    The keywords are for models. `dims` binds symbolic sizes, `dtype` (half or float) replaces every
    floating-point type, and `training` makes `BatchNormalization` compute its statistics.

    >>> read_workload([{"shape": "8x128", "axes": "all", "op": "mean"}]).items[0].reduction.scale
    0.0009765625
    """
    is_path = isinstance(source, str | os.PathLike)
    if (
        str(os.fspath(source)).lower().endswith(_MODEL_SUFFIXES)
        if is_path
        else hasattr(source, "opset_import")
    ):
        if find_spec("onnx") is None:
            raise ImportError("reading a model needs the onnx package: pip install 'tilereduce[onnx]'")
        from .models.reading import read_model

        return read_model(source, dims or {}, dtype, training)
    if dims or training:
        raise ValueError(f"{'--dim' if dims else '--training'} is for ONNX models, and this is a list")
    if isinstance(source, Workload):
        return source.overridden({"dtype": dtype}) if source.is_model and dtype is not None else source
    if is_path:
        return read_list(source)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        return from_rows([source])
    return from_rows(source)
