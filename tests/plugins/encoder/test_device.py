"""Choosing a GPU, with torch told that there is one."""

import pytest
import torch

from plugat import InputError
from plugat.device import choose_device


@pytest.fixture
def gpu(monkeypatch):
    """Set `failure` to what its first operator raises."""

    class Gpu:
        failure = None

    def ones(*shape, device, real=torch.ones):
        if Gpu.failure:
            raise Gpu.failure
        return real(*shape)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "ones", ones)
    return Gpu


def test_a_gpu_that_torch_counts_but_cannot_use_is_named_with_the_driver_that_it_needs(gpu):
    gpu.failure = RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")
    message = r"cuda:0 failed .* no kernel image is available\. .* CUDA 13\.0.* driver 580 or later"

    with pytest.raises(InputError, match=message):
        choose_device("cuda")
    with pytest.warns(UserWarning, match=message):
        assert choose_device("auto").type == "cpu"


def test_a_working_gpu_is_taken_and_its_batched_products_need_no_compiler(gpu):
    assert choose_device("auto") == torch.device("cuda", 0)
    if native := getattr(torch.backends, "python_native", None):  # older versions never use Triton for them
        assert native.is_operation_disabled("bmm")
