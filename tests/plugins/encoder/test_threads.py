import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from plugat import Classifier
from plugat.encoder.adapters import adapt
from plugat.encoder.layout import Layout
from plugat.parts.module import Module
from plugat.threads import pool
from tests.tiny import random_plugin

TEXTS = [" ".join(["the film was great", "a dull story"] * (1 + n % 8)) for n in range(61)]


@pytest.fixture
def batches(model, monkeypatch, two_threads):
    """Each forward pass: its tokens, its thread, and how many threads torch had there."""
    seen, run = [], model.backend.run

    def spy(windows, **options):
        seen.append((sum(map(len, windows)), threading.current_thread(), torch.get_num_threads()))
        return run(windows, **options)

    monkeypatch.setattr(model.backend, "run", spy)
    return seen


def test_many_texts_are_shared_evenly_between_threads_of_one_core(model, batches):
    model.predict(TEXTS[:20])

    (first, thread, threads), (second, _, _) = batches
    assert abs(first - second) < 0.2 * first
    assert thread is not threading.current_thread()
    assert threads == 1


def test_a_lone_text_gets_every_core_and_so_do_later_threads(model, batches):
    model.predict(TEXTS)
    model.predict(TEXTS[7:8])

    assert batches[-1][1:] == (threading.current_thread(), 2)
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 2


def test_work_goes_on_after_the_main_thread_has_ended():
    script = """
import threading
from plugat.threads import side_by_side
def work():
    threading.main_thread().join()
    print(side_by_side(abs, [-1, -2], workers=2))
side_by_side(abs, [0], workers=2)
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "[1, 2]\n"


@pytest.mark.usefixtures("two_threads")
def test_adapters_give_the_same_bits_in_a_worker_and_outside():
    """int8 would magnify the last one."""
    seed = torch.Generator().manual_seed(0)
    module = Module(torch.empty(0), torch.empty(1, 0), torch.randn(1, 2, 32, 768, generator=seed))
    for tokens in range(3, 40):
        x = torch.randn(tokens, 768, generator=seed)
        layout = Layout([tokens], [module], device=x.device, attend_at_once=False)

        assert torch.equal(adapt(x, layout, 0), pool(2).submit(adapt, x, layout, 0).result())


@pytest.mark.parametrize("ranks", [(32, 32, 32), (5, 5, 5), (5, 32, 3)], ids=str)
def test_adapters_give_the_same_bits_whatever_shares_the_batch(ranks):
    seed, lengths = torch.Generator().manual_seed(0), [7, 300, 21]
    modules = [
        Module(torch.empty(0), torch.empty(1, 0), torch.randn(1, 2, r, 768, generator=seed)) for r in ranks
    ]
    modules = [modules[ranks.index(rank)] for rank in ranks]  # equal ranks share one module, and its products
    texts = [torch.randn(length, 768, generator=seed) for length in lengths]

    def adapted(texts, modules):
        layout = Layout(list(map(len, texts)), modules, device=texts[0].device, attend_at_once=False)
        return adapt(torch.cat(texts), layout, 0)

    alone = [adapted([text], [module]) for text, module in zip(texts, modules, strict=True)]
    assert torch.equal(adapted(texts, modules), torch.cat(alone))


def test_a_layer_whose_adapter_is_zero_costs_nothing_and_a_new_adapter_still_learns():
    adapters, x = torch.zeros(2, 2, 4, 8), torch.ones(4, 8)
    adapters[1, 0] = 1  # as it starts: only the first matrix has values
    module = Module(torch.empty(0), torch.empty(2, 0), adapters.requires_grad_())
    layout = Layout([4], [module], device=x.device, attend_at_once=False)

    adapt(x, layout, 1).sum().backward()

    assert adapt(x, layout, 0) is x
    assert adapters.grad[1, 1].all()


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_scores_do_not_depend_on_the_thread(model_dir, precision):
    model = Classifier.load(model_dir, device="cpu", precision=precision)
    plugin = random_plugin(model, guard=False)

    alone = np.concatenate([model.logits([text], plugin=plugin) for text in TEXTS])

    np.testing.assert_allclose(model.logits(TEXTS, plugin=plugin), alone, atol=1e-4)
