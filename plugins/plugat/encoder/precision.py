"""Matrix-product kernels, one for each precision, and the choice between them."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from plugat.encoder import PRECISIONS
from plugat.errors import InputError

Kernel = Callable[[Tensor], Tensor]  # [tokens, inputs] → [tokens, outputs]

# With only AVX2, MKL multiplies about a sixth faster than oneDNN. From this many rows, that pays for
# laying the weight out again.
MKL_ROWS = 128


def choose_precisions(name: str, device: torch.device) -> tuple[str, ...]:
    """The precisions that `name` allows on the device, best first. int8 must still pass `int8_check`."""
    if name not in PRECISIONS:
        raise InputError(f"Unknown precision {name!r}. Use one of {', '.join(PRECISIONS)}.")
    if name == "auto":
        if device.type == "cuda":
            return ("float16",)
        safe = "bfloat16" if _has_bfloat16() else "float32"
        return ("int8", safe) if _has_onednn(device) else (safe,)
    if name == "float16" and device.type != "cuda":
        raise InputError("Precision float16 needs a CUDA device. Use auto.")
    if name == "int8" and not _has_onednn(device):
        raise InputError("Precision int8 needs an x86 processor as the device. Use auto.")
    return (name,)


def gradient_precision(precision: str, device: torch.device) -> str:
    """Gradients span too many orders of magnitude for int8 or float16."""
    if precision not in ("int8", "float16"):
        return precision
    quick = (
        torch.cuda.is_bf16_supported(including_emulation=False) if device.type == "cuda" else _has_bfloat16()
    )
    return "bfloat16" if quick else "float32"


def attends_in_bfloat16(precision: str, device: torch.device) -> bool:
    """Whether long texts may do so on a CPU. Beside the products' own rounding, it adds next to no error."""
    return precision != "float32" and _has_onednn(device) and _has_bfloat16()


def make_kernel(weight: Tensor, bias: Tensor | None, precision: str) -> Kernel:
    """x ↦ x · weightᵀ + bias, with the weight converted and laid out once."""
    if precision == "int8":
        return _int8_kernel(weight, bias)
    dtype = getattr(torch, precision)
    weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    if _has_onednn(weight.device) and (
        precision == "float32" or (precision == "bfloat16" and _has_bfloat16())
    ):
        return _onednn_kernel(weight, bias)
    weight = weight.contiguous()
    return lambda x: functional.linear(x.to(dtype), weight, bias)


def steady_product(x: Tensor, matrix: Tensor) -> Tensor:
    """x · matrix in float32, for a small matrix. Where int8 runs, no row's last bit depends on the others.

    With MKL it depends on the height. int8 would magnify that, so scores would move with the batch.
    """
    if not _has_onednn(x.device):
        return x @ matrix
    y: Tensor = torch.ops.mkldnn._linear_pointwise(x, matrix.T, None, "none", [], "")
    return y


def _onednn_kernel(weight: Tensor, bias: Tensor | None) -> Kernel:
    """Up to twice as fast as functional.linear, which lays the weight out again on every call."""
    packed, dtype = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256), weight.dtype

    def kernel(x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x.to(dtype), packed, bias, "none", [], "")
        return y

    if torch.backends.cpu.get_cpu_capability() != "AVX2" or not torch.backends.mkl.is_available():
        return kernel
    return lambda x: kernel(x) if len(x) < MKL_ROWS else functional.linear(x.to(dtype), weight, bias)


def _int8_kernel(weight: Tensor, bias: Tensor | None) -> Kernel:
    """Weights get a scale for each output, inputs one for each token, so no text affects another."""
    scales = weight.abs().amax(dim=1).clamp_min(1e-12) / _largest_weight()
    integers = (weight / scales[:, None]).round().to(torch.int8)
    multiply = integer_product(integers.contiguous(), scales)
    sums = integers.sum(dim=1) * scales
    offset = torch.zeros_like(sums) if bias is None else bias

    def kernel(x: Tensor) -> Tensor:
        # x ≈ low + step · q with q in 0…255, so x · Wᵀ + b ≈ step · (q · Wᵀ) + low · ΣW + b.
        # This operator, made for embedding tables, finds all three in one pass, five times as fast as
        # tensor arithmetic. It ends each row with the 8 bytes of step and low.
        q, ends = torch.ops.quantized.embedding_bag_byte_prepack(x.contiguous()).split([x.shape[1], 8], 1)
        step, low = ends.clone(memory_format=torch.contiguous_format).view(torch.float32).split(1, 1)
        y = multiply(q.contiguous())  # a copy costs less than a product of an uneven width
        return torch.addcmul(offset, y, step, out=y).addcmul_(low, sums)

    return kernel


def integer_product(integers: Tensor, scales: Tensor) -> Kernel:
    """uint8 q ↦ float32 (q · integersᵀ) · scales."""
    packed = torch.ops.onednn.qlinear_prepack(integers, None)
    zeros = torch.zeros(len(integers), dtype=torch.long)
    return lambda q: torch.ops.onednn.qlinear_pointwise.default(
        q, 1.0, 0, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


@functools.cache
def _largest_weight() -> int:
    """Without VNNI, oneDNN sums pairs of products in 16 bits, which weights of over 7 bits would overflow.

    We try it, since oneDNN chooses its instructions by itself, and its environment can restrict them.
    """
    multiply = integer_product(torch.full((64, 256), 127, dtype=torch.int8), torch.ones(64))
    exact = multiply(torch.full((16, 256), 255, dtype=torch.uint8)) == 256 * 255 * 127
    return 127 if exact.all() else 63


@functools.cache
def _has_onednn(device: torch.device) -> bool:
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and x86 and torch.backends.mkldnn.is_available()


def _has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulated, it is ten times slower than float32."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()
