"""int8, when `auto` takes it, and the shapes that the kernels are given."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from plugat import Classifier
from plugat.encoder import attention, linear
from plugat.encoder.precision import MKL_ROWS, make_kernel
from tests.tiny import build_model, random_plugin

pytestmark = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="int8 needs an x86 processor"
)

TEXTS = ["the film was great so " * n + "dull " * (n % 3) for n in range(13)] * 2


def wide_model(folder, *, outlier):
    """One channel of the first layer's input is `outlier` too high, and its weights take no notice of it."""
    build_model(folder, hidden_size=256, num_hidden_layers=1)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder).requires_grad_(False)
    for weight in network.parameters():
        if weight.ndim == 2:
            weight *= 0.3
    # A trained model is fairly sure. With logits near zero, even the rounding of 7-bit weights would be harm.
    network.classifier.bias += torch.tensor([0.4, -0.4])
    layer = network.bert.encoder.layer[0]
    network.bert.embeddings.LayerNorm.bias[0] += outlier
    layer.attention.output.dense.bias[0] -= outlier
    for part in (layer.attention.self.query, layer.attention.self.key, layer.attention.self.value):
        part.weight[:, 0] = 0
    network.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("outlier", "takes_int8"), [(0, True), (2000, False)])
def test_auto_takes_int8_only_for_a_model_that_it_does_not_harm(tmp_path, outlier, takes_int8):
    folder = wide_model(tmp_path, outlier=outlier)

    auto, exact = (Classifier.load(folder, device="cpu", precision=name) for name in ("auto", "float32"))

    assert (auto.precision == "int8") == takes_int8
    np.testing.assert_allclose(auto.logits(TEXTS), exact.logits(TEXTS), atol=0.05)


def test_auto_leaves_int8_out_where_it_would_be_slower(model_dir):
    assert Classifier.load(model_dir, device="cpu", precision="auto").precision in ("bfloat16", "float32")


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_texts_scores_do_not_move_with_its_batch(model_dir, precision, monkeypatch):
    monkeypatch.setattr(attention, "BFLOAT16_QUERIES", 30)
    model = Classifier.load(model_dir, device="cpu", precision=precision)
    plugins = [random_plugin(model, guard=False), None] * (len(TEXTS) // 2)

    alone = np.concatenate([model.logits([t], plugin=p) for t, p in zip(TEXTS, plugins, strict=True)])

    assert sum(len(reading.windows[0]) for reading in model.first_windows(TEXTS)) > linear.BLOCK_ROWS
    np.testing.assert_allclose(model.logits(TEXTS, plugin=plugins), alone, atol=1e-3)


def test_attention_gives_the_same_bits_by_runs_and_text_by_text(model_dir, monkeypatch):
    """int8 would magnify a difference, and which way is taken depends on the batch."""
    model = Classifier.load(model_dir, device="cpu", precision="int8")
    monkeypatch.setattr(attention, "BFLOAT16_QUERIES", 30)
    monkeypatch.setattr(attention, "SHORT_RUN", 0)
    by_runs = model.logits(TEXTS)
    monkeypatch.setattr(attention, "SHORT_RUN", len(TEXTS) + 1)

    np.testing.assert_array_equal(model.logits(TEXTS), by_runs)


@pytest.mark.parametrize(("queries", "keys"), [(80, 80), (81, 81), (95, 130)])
def test_attention_in_bfloat16_is_close_to_float32_even_if_the_keys_share_much(queries, keys):
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randn(1, 2, length, 16, generator=generator) for length in (queries, keys, keys))
    k += 50 * torch.randn(16, generator=generator)

    rounded = attention._in_bfloat16(q[0], k[0], v[0])

    exact = torch.nn.functional.scaled_dot_product_attention(q, k, v)[0]
    torch.testing.assert_close(rounded, exact, atol=0.02, rtol=0)


@pytest.mark.parametrize("rows", [1, MKL_ROWS - 1, MKL_ROWS])
def test_a_float32_product_is_right_at_any_height_with_a_transposed_weight(rows):
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(shape, generator=generator) for shape in ((rows, 24), (24, 40), (40,)))

    torch.testing.assert_close(make_kernel(weight.T, bias, "float32")(x), x @ weight + bias)


def test_int8_does_not_overflow_without_vnni():
    """Weights and inputs at the top of their ranges, where 8-bit weights would come out at half."""
    script = """
import torch
from plugat.encoder.precision import make_kernel
x = torch.ones(20, 512)
x[:, 0] = 0
print(make_kernel(torch.ones(64, 512), None, "int8")(x).min().item())
"""
    env = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}

    printed = subprocess.check_output([sys.executable, "-c", script], env=env)

    assert float(printed) == pytest.approx(511, rel=1e-3)


def test_batches_of_every_height_need_few_kernels():
    """oneDNN keeps one for each shape, so a server's memory would grow with every new height."""
    heights = set()

    def double(x):
        heights.add(len(x))
        return 2 * x

    for rows in range(1, 1500):
        x = torch.arange(rows, dtype=torch.float32)[:, None]
        assert torch.equal(linear.in_blocks(double, x), 2 * x)

    assert len(heights) <= 64
