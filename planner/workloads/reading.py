"""Tells a model from a list, and reads either."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ..items.workload import SIZE_KINDS, Workload, model_type
from .extras import require_extra
from .lists import from_rows, read_list

_MODEL_SUFFIXES = (".onnx", ".pb", ".onnxtxt", ".onnxtext", ".textproto", ".txtpb", ".pbtxt")


def read_workload(
    source: Any,
    *,
    dims: Mapping[str, int] | None = None,
    dtype: object = None,
    training: bool = False,
    whole: bool = False,
    input_shapes: Mapping[str, Any] | None = None,
    tensor_shapes: Mapping[str, Any] | None = None,
) -> Workload:
    """The reductions in a model or a list: a file, an `onnx.ModelProto`, or rows in Python.

    Such a row is a `Reduction`, a `Formula`, an `Item` or a mapping.

    The keywords are for models. `dims` binds symbolic sizes, `input_shapes` changes inputs whose sizes are
    fixed, and `tensor_shapes` gives those that depend on the data. `dtype` (half or float) replaces every
    floating-point type, `training` makes `BatchNormalization` compute its statistics, and with `whole` each
    softmax and normalisation is one composite operation.

    >>> read_workload([{"shape": "8x128", "axes": "all", "op": "mean"}]).items[0].reduction.scale
    0.0009765625
    """
    sizes = dict(zip(SIZE_KINDS, (dims or {}, input_shapes or {}, tensor_shapes or {}), strict=True))
    is_path = isinstance(source, str | os.PathLike)
    if (
        str(os.fspath(source)).lower().endswith(_MODEL_SUFFIXES)
        if is_path
        else hasattr(source, "opset_import")
    ):
        require_extra("onnx", "reading a model")
        from ..importer.loading import load
        from ..importer.reading import ModelReader

        floats = None if dtype is None else model_type(dtype)
        return ModelReader(load(source), floats, training, whole, sizes)({})
    for name, given in {**sizes, "training": training, "whole": whole}.items():
        if given:
            kind = "was read already" if isinstance(source, Workload) else "is a list"
            raise ValueError(f"--{name.replace('_', '-')} is for ONNX models, and this {kind}")
    if isinstance(source, Workload):
        return source.overridden({"dtype": dtype}) if source.is_model and dtype is not None else source
    if is_path:
        return read_list(source)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        return from_rows([source])
    return from_rows(source)
