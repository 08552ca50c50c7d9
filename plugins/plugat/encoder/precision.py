"""Matrix-product kernels, one for each precision, and the choice between them."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from plugat.errors import InputError
from plugat.source import PRECISIONS

Kernel = Callable[[Tensor], Tensor]  # [tokens, inputs] → [tokens, outputs]


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, number = name.partition(":")
    if name == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if int(number or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"Device {name!r} was asked for, but torch sees {count} CUDA devices. Use cpu.")
    return torch.device("cuda", int(number or 0))


def choose_precision(name: str, device: torch.device) -> str:
    if name not in PRECISIONS:
        raise InputError(f"Unknown precision {name!r}. Use one of {', '.join(PRECISIONS)}.")
    if name == "auto":
        return "float16" if device.type == "cuda" else "bfloat16" if _has_bfloat16() else "float32"
    if name == "float16" and device.type != "cuda":
        raise InputError("Precision float16 needs a CUDA device. Use auto.")
    if name == "int8" and not _has_onednn(device):
        raise InputError("Precision int8 needs an x86 processor as the device. Use auto.")
    return name


def gradient_precision(precision: str, device: torch.device) -> str:
    """Gradients span too many orders of magnitude for int8 or float16."""
    if precision not in ("int8", "float16"):
        return precision
    quick = (
        torch.cuda.is_bf16_supported(including_emulation=False) if device.type == "cuda" else _has_bfloat16()
    )
    return "bfloat16" if quick else "float32"


def make_kernel(weight: Tensor, bias: Tensor | None, precision: str) -> Kernel:
    """x ↦ x · weightᵀ + bias, with the weight converted and laid out once."""
    if precision == "int8":
        return _int8_kernel(weight, bias)
    dtype = getattr(torch, precision)
    weight, bias = weight.to(dtype).contiguous(), None if bias is None else bias.to(dtype)
    if _has_onednn(weight.device) and (
        precision == "float32" or (precision == "bfloat16" and _has_bfloat16())
    ):
        # Up to twice as fast as functional.linear, which lays the weight out again on every call.
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
        return lambda x: torch.ops.mkldnn._linear_pointwise(x.to(dtype), packed, bias, "none", [], "")
    return lambda x: functional.linear(x.to(dtype), weight, bias)


def _int8_kernel(weight: Tensor, bias: Tensor | None) -> Kernel:
    """Weights get a scale for each output, inputs one for each token, so no text affects another."""
    # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
    largest = 127 if torch.cpu._is_vnni_supported() and _has_avx512() else 63
    scales = weight.abs().amax(dim=1).clamp_min(1e-12) / largest
    integers = (weight / scales[:, None]).round().to(torch.int8).contiguous()
    packed = torch.ops.onednn.qlinear_prepack(integers, None)
    zeros = torch.zeros(len(weight), dtype=torch.long)
    row_sums = integers.sum(dim=1) * scales
    offsets = torch.stack([row_sums, torch.zeros_like(row_sums) if bias is None else bias])

    def kernel(x: Tensor) -> Tensor:
        # x ≈ low + step · q with q in 0…255, so x · Wᵀ + b ≈ step · (q · Wᵀ) + low · ΣW + b.
        low = x.amin(dim=1, keepdim=True)
        step = (x.amax(dim=1, keepdim=True) - low).clamp_min(1e-12) / 255
        q = torch.sub(x, low - step / 2).div_(step).to(torch.uint8)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            q, 1.0, 0, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return y.mul_(step).addcmul_(low, offsets[0]).add_(offsets[1])

    return kernel


def _has_onednn(device: torch.device) -> bool:
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and x86 and torch.backends.mkldnn.is_available()


def _has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def _has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulated, it is ten times slower than float32."""
    return _has_avx512() and torch.cpu._is_avx512_bf16_supported()
