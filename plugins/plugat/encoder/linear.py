"""A frozen linear layer: the one place where precision is decided."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from plugat.encoder.precision import Kernel, gradient_precision, make_kernel


class Linear(nn.Module):
    """One or more `nn.Linear`s on the same input, fused. Gradients flow to the input only."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, *parts: nn.Linear) -> None:
        super().__init__()
        self.register_buffer("weight", _join([part.weight for part in parts]))
        self.register_buffer("bias", None if parts[0].bias is None else _join([part.bias for part in parts]))

    def prepare(self, precision: str) -> None:
        """Call once, on the final device."""
        self.precision = precision
        self.kernel = make_kernel(self.weight, self.bias, precision)

    @cached_property
    def transposed_kernel(self) -> Kernel:
        return make_kernel(self.weight.T, None, gradient_precision(self.precision, self.weight.device))

    def forward(self, x: Tensor) -> Tensor:
        if not x.requires_grad:
            return self.kernel(x)
        y: Tensor = _ThroughKernels.apply(x, self)  # type: ignore[no-untyped-call]
        return y


class _ThroughKernels(torch.autograd.Function):
    """The packed kernels have no derivative of their own: ∂L/∂x = ∂L/∂y · W, ignoring rounding."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Linear) -> Tensor:
        ctx.layer, ctx.dtype = layer, x.dtype
        y = layer.kernel(x)
        # A tensor's gradient has its type, and in float16 that of a confident model underflows to zero.
        return y.float() if y.dtype == torch.float16 else y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed_kernel(gradient.contiguous()).to(ctx.dtype), None


def _join(tensors: list[Tensor]) -> Tensor:
    return (tensors[0] if len(tensors) == 1 else torch.cat(tensors)).detach()
