"""Tells a model from a list, and reads either."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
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
    inputs: Any = None,
    backward: bool = False,
    clip_norm: float | None = None,
) -> Workload:
    """The reductions in a model or a list: a file, a model in memory, or rows in Python.

    Such a model is an `onnx.ModelProto`, a `torch.nn.Module` or an `ExportedProgram`. Such a row is a
    `Reduction`, a `Formula`, an `Item` or a mapping.

    A module needs example `inputs`: a tuple, or a mapping by name. With `backward`, a PyTorch model returns a
    loss, and the rows include its parameters' gradients; `clip_norm` adds their clipping to that norm.

    The rest is for all models. `dims` binds symbolic sizes, `input_shapes` changes inputs whose sizes are
    fixed, and `tensor_shapes` gives those that depend on the data. `dtype` (half or float) replaces every
    floating-point type, `training` makes `BatchNormalization` compute its statistics, and with `whole` each
    group of reductions, with the element-wise nodes around it, is one formula.

    >>> read_workload([{"shape": "8x128", "axes": "all", "op": "mean"}]).items[0].reduction.scale
    0.0009765625
    """
    sizes = dict(zip(SIZE_KINDS, (dims or {}, input_shapes or {}, tensor_shapes or {}), strict=True))
    is_path = isinstance(source, str | os.PathLike)
    file_name = os.fspath(source).lower() if is_path else ""
    if file_name.endswith(".pt2") or _is_pytorch(source):
        require_extra("torch", "reading a PyTorch model")
        from ..pytorch.reading import to_onnx
        from ..pytorch.tracing import Step
        from ..pytorch.uncounted import WithNotes, uncounted_nodes

        model = to_onnx(source, inputs, Step(backward, clip_norm, training))
        reader = _model_reader(model, dtype, training, whole, sizes)
        return WithNotes(reader, uncounted_nodes(model.graph))({})
    if inputs is not None or backward or clip_norm is not None:
        raise ValueError("inputs, --backward and --clip-norm are for PyTorch models, and this is none")
    if is_model(source):
        return _model_reader(source, dtype, training, whole, sizes)({})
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


def is_model(source: object) -> bool:
    """Whether `read_workload` takes this file, or this object, for a model that is yet to be read."""
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source)).lower().endswith((".pt2", *_MODEL_SUFFIXES))
    return _is_pytorch(source) or hasattr(source, "opset_import")


def _is_pytorch(source: object) -> bool:
    """Whoever has a module or a program has imported PyTorch, so it is never imported just to ask."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module | torch.export.ExportedProgram)


def _model_reader(
    model: Any, dtype: object, training: bool, whole: bool, sizes: Mapping[str, Mapping[str, Any]]
) -> Callable[[Mapping[str, Mapping[str, Any]]], Workload]:
    require_extra("onnx", "reading a model")
    from ..importer.loading import load
    from ..importer.reading import ModelReader

    floats = None if dtype is None else model_type(dtype)
    return ModelReader(load(model), floats, training, whole, sizes)
