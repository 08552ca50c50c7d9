"""A frozen linear layer: the one place where precision is decided."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat.encoder.precision import Kernel, gradient_precision, make_kernel

BLOCK_ROWS = 768


class Dense(nn.Module):
    """A frozen linear layer that always runs in float32."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class Linear(nn.Module):
    """One or more `Dense` layers on the same input, or some `outputs` of them, at the chosen precision.

    Gradients flow to the input only.
    """

    weight: Tensor
    bias: Tensor | None
    precision = ""

    def __init__(self, *parts: "Dense | Linear", outputs: slice = slice(None)) -> None:
        super().__init__()
        self.register_buffer("weight", join([part.weight for part in parts])[outputs])
        biases = [part.bias for part in parts if part.bias is not None]
        self.register_buffer("bias", join(biases)[outputs] if biases else None)
        self.kernel: Kernel = lambda x: functional.linear(x, self.weight, self.bias)  # until it is prepared

    def prepare(self, precision: str) -> None:
        """Call on the final device, before any gradient is taken."""
        if precision != self.precision:
            self.precision, self.kernel = precision, make_kernel(self.weight, self.bias, precision)

    @cached_property
    def transposed_kernel(self) -> Kernel:
        return make_kernel(self.weight.T, None, gradient_precision(self.precision, self.weight.device))

    def forward(self, x: Tensor) -> Tensor:
        if not x.requires_grad:
            return self.kernel(x)
        y: Tensor = _ThroughKernels.apply(x, self)  # type: ignore[no-untyped-call]
        return y


def in_blocks(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """function(*inputs), where each row of the result depends on the same row of the inputs alone.

    On a CPU it is given a block of rows at a time, padded to one of a few heights. oneDNN compiles and
    keeps a kernel for each shape that it meets, which costs up to 2 ms and 0.5 MB, and nearly every batch
    has a new height. A block's activations also stay in the cache from one operator to the next.
    """
    if not inputs[0].is_cpu:
        return function(*inputs)
    if (rows := inputs[0].shape[0]) <= BLOCK_ROWS:  # most calls, for which splitting is only a cost
        return function(*map(pad_rows, inputs))[:rows]
    blocks = zip(*(each.split(BLOCK_ROWS) for each in inputs), strict=True)
    return join([function(*map(pad_rows, block))[: len(block[0])] for block in blocks])


def pad_rows(x: Tensor, height: int | None = None) -> Tensor:
    """x with rows of zeros added, up to `height`. By default, up to the next height that `in_blocks` uses."""
    rows = x.shape[0]
    if height is None:
        height = rows + -rows % (4 if rows % BLOCK_ROWS < 64 else 16) if x.is_cpu else rows
    return x if height == rows else torch.cat([x, x.new_zeros(height - rows, *x.shape[1:])])


def join(tensors: list[Tensor]) -> Tensor:
    """torch.cat, but a single tensor is not copied."""
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)


class _ThroughKernels(torch.autograd.Function):
    """Gives our kernels the derivative that they lack: ∂L/∂x = ∂L/∂y · W, ignoring rounding."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Linear) -> Tensor:
        ctx.layer, ctx.dtype = layer, x.dtype
        y = layer.kernel(x)
        # A gradient has its tensor's type. In float16, a confident model's gradients underflow to zero.
        return y.float() if y.dtype == torch.float16 else y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed_kernel(gradient.contiguous()).to(ctx.dtype), None
