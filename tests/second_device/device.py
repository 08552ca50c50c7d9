"""A device that is not the CPU, and needs no GPU. It computes real values, and is as strict as CUDA.

A tensor on it wraps a CPU tensor. Each operator checks that its arguments are on one device, and then runs
on the CPU. It cannot be taken out of torch again, so only a process of its own may import this file.
"""

import torch
from torch.utils import _pytree as pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten

_setup_privateuseone_for_python_backend("second")
torch.autograd.set_multithreading_enabled(False)
torch.second.get_amp_supported_dtype = lambda: [torch.bfloat16]
# Its random numbers come from the CPU's generator.
torch.second.get_rng_state = lambda device: torch.get_rng_state()
torch.second.set_rng_state = lambda state, device: torch.set_rng_state(state)
DEVICE = torch.device("second", 0)

GENERATORS = {}  # the device's own, by their address, since an operator gets another Python object
COPIES = (aten.copy_, aten._to_copy)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class OnDevice(torch.Tensor):
    operators_run = 0

    def __new__(cls, values):
        with torch.inference_mode(values.is_inference()):
            layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
            tensor = cls._make_wrapper_subclass(
                cls, values.shape, **layout, dtype=values.dtype, device=DEVICE
            )
        tensor.on_cpu = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return run(operator, *args, **kwargs or {})

    def tolist(self):
        return self.on_cpu.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"A tensor on {DEVICE} must be copied to the CPU before it becomes an array.")
        return self.on_cpu.numpy(force=True).copy()

    def untyped_storage(self):
        return self.on_cpu.untyped_storage()

    def __repr__(self):
        return f"OnDevice({self.on_cpu!r})"


class Generator(torch.Generator):
    """In place of `torch.Generator`, since only C++ can give a device generators of its own."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        if torch.device(device).type == DEVICE.type:
            GENERATORS[generator._cdata] = generator
        return generator


def run(operator, *args, **kwargs):
    OnDevice.operators_run += 1
    check_devices(operator, args, kwargs)
    stays = (kwargs.get("device") or DEVICE).type == DEVICE.type
    wrappers = {}

    def unwrap(value):
        if isinstance(value, OnDevice):
            wrappers[id(value.on_cpu)] = value
            return value.on_cpu
        if isinstance(value, torch.Tensor):
            wrappers[id(value)] = value
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def wrap(values):
        if (wrapper := wrappers.get(id(values))) is None:
            return OnDevice(values) if stays else values
        if isinstance(wrapper, OnDevice) and wrapper.shape != values.shape:  # as `unsqueeze_` leaves it
            with torch._C._DisableTorchDispatch():
                wrapper.data = OnDevice(values)
        return wrapper

    args, kwargs = pytree.tree_map(unwrap, (args, kwargs))
    return pytree.tree_map_only(torch.Tensor, wrap, operator(*args, **kwargs))


def check_devices(operator, args, kwargs):
    """CUDA takes from the CPU only a copy's source, a tensor of no dimensions, and indices."""
    if kwargs.get("generator") and kwargs["generator"]._cdata not in GENERATORS:
        raise RuntimeError(f"{operator} was given the CPU's generator.")
    if operator.overloadpacket in COPIES:
        return
    if operator.overloadpacket in INDEXING and isinstance(args[0], OnDevice):
        args = args[2:]
    for value in pytree.tree_leaves((args, kwargs)):
        if isinstance(value, torch.Tensor) and not isinstance(value, OnDevice) and value.dim():
            raise RuntimeError(f"{operator} was given tensors on two devices, {DEVICE} and the CPU.")


def copy_from(source, target, non_blocking=False):
    getattr(target, "on_cpu", target).copy_(getattr(source, "on_cpu", source))
    return target


# These operators are given no tensor on the device, so torch looks for the device's own kernel.
kernels = torch.library.Library("aten", "IMPL")
kernels.impl("_copy_from", copy_from, "PrivateUse1")
for factory in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
):
    kernels.impl(
        factory, lambda *args, factory=factory, **kwargs: run(factory, *args, **kwargs), "PrivateUse1"
    )
