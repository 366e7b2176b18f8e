"""Records a model's operations, and perhaps those of its gradients and their clipping, in one graph."""

from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel

from .decompositions import DECOMPOSITIONS
from .labels import labelling, set_label
from .sources import Source

_CLIPPING = "clip_norm"
_CLIPPING_EPSILON = 1e-6  # as in `torch.nn.utils.clip_grad_norm_`


class UnsuitableError(ValueError):
    """The model runs, but cannot be read as was asked. The message says why in full."""


@dataclass(frozen=True)
class Step:
    """What is done with the model, by the keywords of `read_workload`."""

    backward: bool = False
    clip_norm: float | None = None
    training: bool = False

    def __post_init__(self) -> None:
        if self.clip_norm is None:
            return
        if not (isinstance(self.clip_norm, Real) and self.clip_norm > 0):
            raise ValueError(f"--clip-norm takes a number above 0, not {self.clip_norm!r}")
        if not self.backward:
            raise ValueError("--clip-norm clips the gradients, and so needs --backward")


def trace(source: Source, step: Step) -> torch.fx.GraphModule:
    """The graph from the source's inputs and weights to its results, the gradients, and the weights."""

    def compute(*stand_ins: Any) -> list[torch.Tensor]:  # the source holds the same stand-ins already
        with _BatchStatistics() if step.training else nullcontext():
            returned, left = source.run()
        if not returned and not left:
            raise UnsuitableError("it returns no tensor")
        gradients = _gradients(returned, source) if step.backward else []
        if step.clip_norm is not None:
            gradients = _clipped(gradients, step.clip_norm)
        # The model may have written to its weights, and the exporter drops whatever leads to no result.
        return [*returned, *left, *gradients, *source.weights.values()]

    # PyTorch would pick fused kernels for attention and recurrent layers, which hide their reductions.
    with (
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.mkldnn.flags(enabled=False),
        torch.enable_grad(),
        enable_python_dispatcher(),  # some kernels in C++ would fix a symbolic size
        labelling(),
        source.mode,
    ):
        tracer = make_fx(compute, DECOMPOSITIONS)
        return tracer(*source.inputs.values(), *source.weights.values())


class _BatchStatistics(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Puts every batch normalisation in training mode, in a module or in a program's graph."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.nn.functional.batch_norm:
            kwargs = {**kwargs, "training": True}
        elif function is torch.ops.aten.batch_norm.default:
            args = (*args[:5], True, *args[6:])
        return function(*args, **(kwargs or {}))


def _gradients(returned: list[torch.Tensor], source: Source) -> list[torch.Tensor]:
    """The gradients of the parameters that the loss depends on. The loss is the first tensor returned."""
    if not returned or returned[0].numel() != 1:
        found = f"a tensor of shape {tuple(returned[0].shape)}" if returned else "no tensor"
        raise UnsuitableError(
            f"for the backward pass it must return a loss, one number, but it returns {found}"
        )
    parameters = [weight for weight in source.weights.values() if weight.requires_grad]
    gradients = []
    if parameters and returned[0].requires_grad:
        gradients = torch.autograd.grad(returned[0], parameters, allow_unused=True)
    gradients = [gradient for gradient in gradients if gradient is not None]
    if not gradients:
        raise UnsuitableError("its loss depends on no parameter that requires a gradient")
    return gradients


def _clipped(gradients: list[torch.Tensor], most: float) -> list[torch.Tensor]:
    """The gradients, scaled down so that the norm of all of them together is at most `most`."""
    set_label(_CLIPPING)
    norm = torch.nn.utils.get_total_norm(gradients, foreach=False)
    factor = torch.clamp(most / (norm + _CLIPPING_EPSILON), max=1.0)
    return [gradient * factor for gradient in gradients]
