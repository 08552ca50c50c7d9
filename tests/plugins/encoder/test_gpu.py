"""The GPU's path. All but the kernels themselves is checked without one."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from plugat import Classifier, Plugin
from plugat.encoder import attention
from plugat.parts.lexicon import Lexicon
from tests.tiny import FAMILIES, build_model, first_windows, in_float16, random_plugin, window_logits

TEXTS = ["the film was great", "", "what a story , so awful ! " * 7, "great", "so dull"]

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def windows_of(model):
    """Under no plugin, modules of three shapes, and a lexicon."""
    first = random_plugin(model, seed=1, guard=False)
    lexicon = Lexicon(("great",), torch.tensor([[5, 6]], dtype=torch.int32), torch.tensor([[0.5, 0.5]]))
    plugins = [
        Plugin(first.manifest, lexicon=lexicon, module=first.module),
        None,
        random_plugin(model, seed=2, tokens=0, prefixes=5, rank=0, guard=False),
        first,
        random_plugin(model, seed=3, tokens=4, prefixes=0, rank=5, guard=False),
    ]
    return first_windows(model, TEXTS, plugins)


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.blocking_copies = [], 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.names.append(operator.__name__.split(".")[0])
        if self.names[-1] == "_to_copy" and result.device != args[0].device:
            self.blocking_copies += not kwargs.get("non_blocking")
        return result


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_never_waits_for_its_device(tmp_path, family, monkeypatch):
    """The meta device has shapes and no values, so reading anything back from it raises."""
    monkeypatch.setattr(attention, "_has_flash", lambda device: True)
    model = in_float16(build_model(tmp_path, family=family), "meta")
    windows = windows_of(model)
    model.forward(windows, model.embed(windows))  # each module is copied over once

    with Operators() as seen:
        logits = model.forward(windows, model.embed(windows))

    assert logits.shape == (len(TEXTS), 2)
    assert seen.blocking_copies == 0
    has_scorer = family in ("deberta-v2", "modernbert")
    assert seen.names.count("_flash_attention_forward") == (0 if has_scorer else model.base.layers)


def test_variable_length_attention_is_given_each_texts_own_keys(model, monkeypatch):
    calls = []

    def flash(q, k, v, q_bounds, k_bounds, longest_q, longest_k, dropout, causal, debug):
        """The operator's contract, as `torch.nn.attention.varlen` documents it."""
        calls.append(len(q))
        assert q_bounds.dtype == k_bounds.dtype == torch.int32
        assert (longest_q, longest_k) == (q_bounds.diff().max(), k_bounds.diff().max())
        assert (len(q), len(k), dropout, causal) == (q_bounds[-1], k_bounds[-1], 0, False)
        assert q.stride(-1) == k.stride(-1) == v.stride(-1) == 1
        spans = zip(itertools.pairwise(q_bounds), itertools.pairwise(k_bounds), strict=True)
        texts = [[each.transpose(0, 1) for each in (q[a:b], k[c:d], v[c:d])] for (a, b), (c, d) in spans]
        return [torch.cat([functional.scaled_dot_product_attention(*each).transpose(0, 1) for each in texts])]

    windows = windows_of(model)
    expected = window_logits(model, windows)
    monkeypatch.setattr(model.encoder, "attend_at_once", True)
    monkeypatch.setattr(attention, "_suits_flash", lambda q, kv: True)
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", flash)

    np.testing.assert_allclose(window_logits(model, windows), expected, atol=1e-4)
    assert calls == [sum(map(len, windows)) + 2 + 2 + 4, len(TEXTS)]  # then the first tokens only


def test_adapters_of_any_ranks_are_the_same_in_a_padded_batch(model, monkeypatch):
    windows = windows_of(model)
    expected = window_logits(model, windows)
    monkeypatch.setattr(model.encoder, "attend_at_once", True)

    alone = np.concatenate([window_logits(model, [window]) for window in windows])

    np.testing.assert_allclose(alone, expected, atol=1e-4)
    np.testing.assert_allclose(window_logits(model, windows), expected, atol=1e-4)


def test_padded_attention_has_the_same_gradients(model, monkeypatch):
    windows, gradients = windows_of(model), []
    for at_once in (False, True):
        monkeypatch.setattr(model.encoder, "attend_at_once", at_once)
        embeddings = model.embed(windows).requires_grad_()
        gradients += torch.autograd.grad(model.forward(windows, embeddings)[:, 0].sum(), embeddings)

    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@needs_cuda
def test_cuda_is_not_synchronised_inside_a_batch(model, model_dir):
    on_gpu, windows = Classifier.load(model_dir, device="cuda", precision="auto"), windows_of(model)
    window_logits(on_gpu, windows)

    torch.cuda.set_sync_debug_mode("error")
    try:
        logits = on_gpu.forward(windows, on_gpu.embed(windows))
    finally:
        torch.cuda.set_sync_debug_mode("default")

    assert on_gpu.precision == "float16"
    np.testing.assert_allclose(logits.cpu().numpy(), window_logits(model, windows), atol=0.05)


@needs_cuda
def test_on_cuda_a_texts_scores_do_not_move_with_its_batch(model_dir):
    model = Classifier.load(model_dir, device="cuda", precision="float16")
    windows = windows_of(model)

    alone = np.concatenate([window_logits(model, [window]) for window in windows])

    np.testing.assert_allclose(window_logits(model, windows), alone, atol=0.02)
