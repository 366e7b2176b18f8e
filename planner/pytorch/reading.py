"""Makes an ONNX model of a PyTorch module, an exported program, or a file that holds one."""

import io
import logging
import os
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import torch
from onnx import ModelProto
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ..support.overwrites import note_input
from .converting import convert
from .sources import Source, from_module, from_program
from .tracing import Step, UnsuitableError, trace

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def to_onnx(model: Any, inputs: Any, step: Step) -> ModelProto:
    """The ONNX model, without weights, of a module, an `ExportedProgram` or a `.pt2` file.

    Raises `ValueError` with PyTorch's reason if it cannot be exported.
    """
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else type(model).__name__
    try:
        with _quietly(), torch.inference_mode(False):
            tracer = _trace_module if isinstance(model, torch.nn.Module) else _trace_program
            source, traced = tracer(model, inputs, step)
            with _explained("PyTorch cannot export it to ONNX"):
                return convert(traced, source)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error.__cause__


def _trace_module(module: torch.nn.Module, inputs: Any, step: Step) -> tuple[Source, torch.fx.GraphModule]:
    """Traces a copy of the module, which may compute gradients itself, as `torch.export` does not allow.

    Failing that, `torch.export` goes first: it needs no copy, and many models take a simpler path under it.
    """
    if inputs is None:
        raise ValueError("a module needs example inputs, such as inputs=(torch.zeros(8, 128),)")
    if isinstance(module, torch.jit.ScriptModule):
        raise ValueError("TorchScript cannot be exported; give the module that it was made from")
    if isinstance(inputs, Mapping):
        args, kwargs = (), dict(inputs)
    else:
        args, kwargs = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}
    with _explained("PyTorch cannot trace it"):
        try:
            source = from_module(module, args, kwargs)
            traced = trace(source, step)
            if not set(map(id, module.parameters())).isdisjoint(map(id, traced.parameters())):
                raise UnsuitableError(
                    "it reaches its parameters through a closure, which a copy cannot follow"
                )
            return source, traced
        except Exception as error:
            try:
                program = torch.export.export(module, args, kwargs)
            except Exception:
                raise error from None
            source = from_program(program)
            return source, trace(source, step)


def _trace_program(model: Any, inputs: Any, step: Step) -> tuple[Source, torch.fx.GraphModule]:
    if inputs is not None:
        raise ValueError("an exported program has its own inputs; change their sizes with dims")
    program = model if isinstance(model, ExportedProgram) else _load(os.fspath(model))
    if step.backward and program.graph_signature.backward_signature is not None:
        raise ValueError("the program has its backward pass already")
    with _explained("PyTorch cannot trace it"):
        source = from_program(program)
        return source, trace(source, step)


def _load(path: str) -> ExportedProgram:
    note_input(path)
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("not a program saved by torch.export.save, or a damaged one")
        file.seek(0)
        try:
            return torch.export.load(file)
        except Exception as error:  # PyTorch only logs the cause
            raise ValueError(
                f"not a program that this PyTorch can load ({torch.__version__}), or a damaged one; "
                "use torch.export.save"
            ) from error


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """Turns any failure into a `ValueError` with the first line of its deepest cause, and chains the rest."""
    try:
        yield
    except UnsuitableError as error:
        raise ValueError(str(error)) from None
    except GuardOnDataDependentSymNode as error:
        raise ValueError(f"{what}, since what it does depends on the values in a tensor") from error
    except Exception as error:  # the user's code runs here, and so any kind may come
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = _COLOURS.sub("", str(cause)).strip().partition("\n")[0]
        raise ValueError(f"{what} ({type(cause).__name__}: {reason})") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Drops what the exporters print, log and warn of."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(level)
