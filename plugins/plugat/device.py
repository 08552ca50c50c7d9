"""Choosing a device, and copying to it."""

import warnings
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from plugat.errors import InputError

# The oldest NVIDIA driver for each major version of CUDA, on Linux.
DRIVERS = {"11": 450, "12": 525, "13": 580}


def choose_device(name: str) -> torch.device:
    """The device of that name. A GPU is tried first, since torch also counts those that it cannot use."""
    if name == "cpu" or (name == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu")
    kind, colon, number = ("cuda" if name == "auto" else name).partition(":")
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if int(number or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"Device {name!r} was asked for, but torch sees {count} CUDA devices. Use cpu.")
    device = torch.device("cuda", int(number or 0))
    if (failure := _why_unusable(device)) is None:
        _avoid_triton()
        return device
    if name != "auto":
        raise InputError(failure)
    warnings.warn(f"{failure} Running on the CPU.", stacklevel=2)
    return torch.device("cpu")


def to_device(values: NDArray[Any], device: torch.device) -> Tensor:
    """A copy from pinned memory joins the GPU's queue. The host may have to wait for any other."""
    tensor = torch.from_numpy(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def _why_unusable(device: torch.device) -> str | None:
    try:
        ones = torch.ones(8, 8, device=device)
        (ones @ ones).sum().item()  # one kernel of torch's and one of cuBLAS's, and a wait for both
    except (RuntimeError, AssertionError) as error:  # the second is raised by a build without CUDA
        cuda = torch.version.cuda or "none"
        driver = DRIVERS.get(cuda.partition(".")[0])
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        needed = f"NVIDIA driver {driver} or later" if driver else "a matching driver"
        return (
            f"The GPU {device} failed a first product: {cause}. This torch was built for CUDA {cuda}. "
            f"It needs {needed}, and a card that the build supports. Update the driver, or install a "
            "build of torch for an older CUDA."
        )
    return None


def _avoid_triton() -> None:
    """From 2.13, torch gives some batched products to Triton, which needs a C compiler when they first run.

    They occur in training on DeBERTa and ModernBERT. With this, cuBLAS computes them, as it did before.
    """
    if native := getattr(torch.backends, "python_native", None):
        native.disable_operations("bmm")
