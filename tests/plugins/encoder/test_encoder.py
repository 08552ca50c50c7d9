"""`transformers` is the oracle for the base model, and a plain padded pass for plugins."""

import sys

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from plugat import Classifier, Plugin
from plugat.encoder import attention
from plugat.encoder.precision import _largest_weight
from plugat.parts.module import Module
from tests.tiny import (
    FAMILIES,
    build_model,
    fingerprint_through_transformers,
    first_windows,
    in_float16,
    random_plugin,
)

TEXTS = ["the film was great", "", "dull", "what a story , so awful ! " * 7, "the [PAD] was lovely", "zq9 ü"]
PAIRS = ["so boring", "great", "the music was superb today", "a", "we thought", "film"]
VARIANTS = {family: {"family": family} for family in FAMILIES} | {
    "modernbert-mean": {"family": "modernbert", "classifier_pooling": "mean", "attention_bias": True},
    "modernbert-biases": {
        "family": "modernbert",
        "mlp_bias": True,
        "norm_bias": True,
        "classifier_bias": True,
    },
    "deberta-conv": {"family": "deberta-v2", "conv_kernel_size": 3, "conv_act": "gelu", "type_vocab_size": 2},
    "deberta-unshared": {"family": "deberta-v2", "share_att_key": False, "position_buckets": -1},
    "deberta-c2p": {"family": "deberta-v2", "pos_att_type": ["c2p"], "max_relative_positions": 24},
    "deberta-absolute": {
        "family": "deberta-v2",
        "relative_attention": False,
        "position_biased_input": True,
        "embedding_size": 16,
    },
}


@pytest.fixture(scope="module", params=VARIANTS)
def folder(request, tmp_path_factory):
    return build_model(tmp_path_factory.mktemp("family"), labels=("a", "b", "c"), **VARIANTS[request.param])


@pytest.fixture(scope="module")
def member(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "transformers", None)  # every family is read directly
        return Classifier.load(folder, device="cpu")


def oracle(folder, texts, pairs=None, **options):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        return model(**tokenizer(texts, pairs, padding=True, return_tensors="pt", **options)).logits.numpy()


def mixed_plugins(model):
    first = random_plugin(model, seed=1, guard=False)
    return [
        first,
        None,
        random_plugin(model, seed=2, tokens=0, prefixes=5, guard=False),
        first,
        random_plugin(model, seed=3, tokens=4, prefixes=0, guard=False),
        None,
    ]


@pytest.mark.parametrize("pairs", [None, PAIRS], ids=["single", "pairs"])
def test_logits_match_transformers(folder, member, pairs):
    expected = oracle(folder, TEXTS, pairs)

    assert np.ptp(expected, axis=0).max() > 0.01
    np.testing.assert_allclose(member.logits(TEXTS, text_pairs=pairs), expected, atol=1e-4)


def test_the_fingerprint_covers_exactly_the_weights_that_transformers_has(folder, member):
    assert member.fingerprint == fingerprint_through_transformers(folder, member)


def test_truncation_matches_transformers_and_fills_the_window(folder, member):
    long, longer = "the film was great so " * 14, "what a dull story , awful " * 17
    texts, pairs = [long, "film", longer, long], ["dull", longer, long, long]

    expected = oracle(folder, texts, pairs, truncation=True, max_length=64)

    np.testing.assert_allclose(member.logits(texts, text_pairs=pairs, truncate=True), expected, atol=1e-4)


@pytest.mark.parametrize("pad", [False, True], ids=["runs", "padded"])
def test_each_text_gets_its_own_plugin_whatever_shares_its_batch(member, pad, monkeypatch):
    plugins = mixed_plugins(member)
    alone = np.concatenate([member.logits([t], plugin=p) for t, p in zip(TEXTS, plugins, strict=True)])
    monkeypatch.setattr(member.encoder, "attend_at_once", pad)
    monkeypatch.setattr(attention, "QUERY_BLOCK", 16)

    np.testing.assert_allclose(member.logits(TEXTS, plugin=plugins), alone, atol=1e-4)
    changed = np.abs(alone - member.logits(TEXTS)).max(axis=1) > 1e-4
    assert changed.tolist() == [plugin is not None for plugin in plugins]


def test_virtual_tokens_and_prefixes_have_no_order(member):
    plugin = random_plugin(member, tokens=3, prefixes=4, rank=0, guard=False)
    flipped = Plugin(
        plugin.manifest, module=Module(plugin.module.tokens.flip(0), plugin.module.prefixes.flip(1))
    )

    np.testing.assert_allclose(
        member.logits(TEXTS, plugin=flipped), member.logits(TEXTS, plugin=plugin), atol=1e-4
    )


def test_a_plugin_takes_none_of_the_window(member):
    [answer] = member.predict(["film " * 62], plugin=random_plugin(member, tokens=5, guard=False))

    assert answer.windows == 1


def test_gradients_match_transformers(folder, member):
    reference = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    [window] = member.first_windows(["what a story , so awful"])[0].windows
    ours, theirs = (member.embed([window]).requires_grad_() for _ in range(2))

    member.forward([window], ours)[0, 1].backward()
    reference(inputs_embeds=theirs[None]).logits[0, 1].backward()

    torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("rank", [0, 2])
def test_a_module_is_what_its_equations_say(tmp_path, rank):
    """Against BERT's own layers, with virtual tokens appended and prefixes joined to keys and values."""
    model = Classifier.load(build_model(tmp_path), device="cpu")
    bert = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path).eval()
    plugin = random_plugin(model, rank=rank, guard=False)
    ids = torch.from_numpy(model.first_windows(TEXTS[:1])[0].windows[0].ids)

    x = torch.cat([bert.bert.embeddings(ids[None])[0], bert.bert.embeddings.LayerNorm(plugin.module.tokens)])
    for depth, (layer, prefixes) in enumerate(
        zip(bert.bert.encoder.layer, plugin.module.prefixes, strict=True)
    ):
        if rank:
            down, up = plugin.module.adapters[depth]
            x = x + torch.nn.functional.gelu(torch.nn.functional.rms_norm(x, x.shape[1:]) @ down.T) @ up
        own = layer.attention.self
        q, k, v = (
            own.query(x),
            torch.cat([own.key(x), prefixes[:, 0]]),
            torch.cat([own.value(x), prefixes[:, 1]]),
        )
        heads = zip(q.chunk(4, 1), k.chunk(4, 1), v.chunk(4, 1), strict=True)
        x = layer.attention.output(torch.cat([(q @ k.T / 8**0.5).softmax(1) @ v for q, k, v in heads], 1), x)
        x = layer.output(layer.intermediate(x), x)
    expected = bert.classifier(bert.bert.pooler(x[None])).detach().numpy()

    np.testing.assert_allclose(model.logits(TEXTS[:1], plugin=plugin), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["rotary", "disentangled"])
def test_attention_to_what_has_no_position_has_no_position_term_and_no_window(kind):
    generator = torch.Generator().manual_seed(0)
    q, k, keys, queries = (torch.randn(1, 1, n, 4, generator=generator) for n in (3, 3, 41, 41))
    at = torch.tensor([[0, 15, -1]])
    scorer = {
        "rotary": attention.Rotary(head_size=4, theta=100.0, reach=2),
        "disentangled": attention.Disentangled(
            buckets=torch.arange(41), keys=keys[0], queries=queries[0], terms=1
        ),
    }[kind]

    scores, content = scorer(q, k, at, at)[0, 0], (q @ k.mT / 2)[0, 0]

    torch.testing.assert_close(scores[2], content[2])
    torch.testing.assert_close(scores[:, 2], content[:, 2])
    assert abs(scores[0, 1] - content[0, 1]) > 0.01


@given(st.lists(st.tuples(st.text(max_size=90), st.integers(0, 5)), min_size=1, max_size=6))
def test_any_batch_agrees_with_its_texts_run_alone(model, rows):
    texts, plugins = [text for text, _ in rows], [mixed_plugins(model)[which] for _, which in rows]

    alone = np.concatenate([model.logits([t], plugin=p) for t, p in zip(texts, plugins, strict=True)])

    np.testing.assert_allclose(model.logits(texts, plugin=plugins), alone, atol=1e-4)


@pytest.mark.parametrize("precision", ["bfloat16", "int8", "auto"])
def test_reduced_precision_stays_close_and_has_gradients(folder, member, precision):
    if precision == "int8" and not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("int8 needs an x86 processor")
    reduced, plugins = Classifier.load(folder, device="cpu", precision=precision), mixed_plugins(member)
    windows = first_windows(member, TEXTS, plugins)
    gradients = []
    for each in (member, reduced):
        embeddings = each.embed(windows).requires_grad_()
        each.forward(windows, embeddings)[:, 0].sum().backward()
        gradients.append(embeddings.grad.flatten())

    has_seven_bits = reduced.precision == "int8" and _largest_weight() < 127  # without VNNI
    np.testing.assert_allclose(
        reduced.logits(TEXTS, plugin=plugins),
        member.logits(TEXTS, plugin=plugins),
        atol=0.15 if has_seven_bits else 0.1,
    )
    assert torch.cosine_similarity(*gradients, dim=0) > 0.98


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_small_gradients_survive_float16(tmp_path, device):
    folder, gradients = build_model(tmp_path), []
    for precision in ("float32", "float16"):
        model = (
            in_float16(folder, device) if precision == "float16" else Classifier.load(folder, device=device)
        )
        windows = model.first_windows(TEXTS[:1])[0].windows
        embeddings = model.embed(windows).requires_grad_()
        (1e-9 * model.forward(windows, embeddings)[0, 0]).backward()
        gradients.append(1e9 * embeddings.grad.flatten())

    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-3), ("float16", 0.03), ("bfloat16", 0.1)]
)
def test_cuda_agrees_with_the_cpu(folder, member, precision, tolerance):
    on_gpu, plugins = Classifier.load(folder, device="cuda", precision=precision), mixed_plugins(member)

    np.testing.assert_allclose(
        on_gpu.logits(TEXTS, plugin=plugins), member.logits(TEXTS, plugin=plugins), atol=tolerance
    )


@pytest.mark.real_model
def test_the_real_distilbert_matches_transformers():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = ["A gre4t film, naïve but MOVING.", "Dull. " * 200, "👍", ""]

    np.testing.assert_allclose(
        Classifier.load(name, device="cpu").logits(texts), oracle(name, texts), atol=1e-4
    )
