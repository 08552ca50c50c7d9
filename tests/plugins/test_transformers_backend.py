import json
import os

import numpy as np
import pytest
import torch
import transformers

from plugat import Classifier, IncompatiblePluginError, InputError, Plugin
from plugat.manifest import Manifest
from plugat.parts.lexicon import Lexicon
from plugat.pretrained import load_network
from tests.tiny import build_model, random_plugin, reviewing_plugin

TEXTS = ["the film was great", "what a story , so awful", "dull", "the film was `terirble`"]


def theirs(folder, texts):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return np.concatenate([network(**tokenizer(text, return_tensors="pt")).logits.detach() for text in texts])


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("has_padding", [True, False])
@pytest.mark.parametrize("family", ["llama", "gemma"])
def test_a_decoder_gives_its_own_logits_in_any_batch_and_runs_a_lexicon(tmp_path, family, has_padding):
    folder = build_model(tmp_path, family=family)
    configure(folder, pad_token_id=0 if has_padding else None)
    model = Classifier.load(folder, device="cpu")
    great = torch.tensor(model.tokenizer.encode(["great"])[0], dtype=torch.int32)[None]
    plugin = Plugin(Manifest(model.base, model.labels), lexicon=Lexicon(("dull",), great, torch.ones(1, 1)))

    np.testing.assert_allclose(model.logits(TEXTS), theirs(folder, TEXTS), atol=1e-4)
    np.testing.assert_allclose(
        model.logits(TEXTS[1:3], plugin=plugin), theirs(folder, [TEXTS[1], "great"]), atol=1e-4
    )


def test_both_backends_agree_on_a_plugin_with_a_guard_and_review(model, model_dir):
    other, plugin = Classifier.load(model_dir, with_transformers=True), reviewing_plugin(model)
    texts = [*TEXTS, "the story was awful " * 30, ""]

    ours, same = (each.predict(texts, plugin=plugin) for each in (model, other))

    assert other.base == model.base
    assert any(each.review for each in ours)
    for one, two in zip(ours, same, strict=True):
        assert (two.labels, two.reasons, two.windows) == (one.labels, one.reasons, one.windows)
        assert [*two.logits, two.tamper] == pytest.approx([*one.logits, one.tamper], abs=2e-3)


def test_only_the_module_needs_our_encoder(model, model_dir):
    other = Classifier.load(model_dir, with_transformers=True)

    with pytest.raises(IncompatiblePluginError, match="has a module"):
        other.predict(TEXTS, plugin=random_plugin(model))
    with pytest.raises(InputError, match="no int8"):
        Classifier.load(model_dir, with_transformers=True, precision="int8", device="cpu")


def test_a_tokenizer_that_exists_only_in_python_gives_its_own_tokens(tmp_path):
    folder = build_model(tmp_path / "model", family="roberta")
    for file in folder.glob("tokenizer*"):
        file.unlink()
    (tmp_path / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in ["a", "b", "ab", "a@@", "b@@"]))
    (tmp_path / "codes").write_text("a b</w> 1\n")
    transformers.PhobertTokenizer(f"{tmp_path}/vocab.txt", f"{tmp_path}/codes").save_pretrained(folder)
    model, texts = Classifier.load(folder, device="cpu"), ["ab ba a", "", "bab"]

    np.testing.assert_allclose(model.logits(texts), theirs(folder, texts), atol=1e-4)
    assert model.predict(["bab b4b"], plugin=reviewing_plugin(model))[0].tamper > 0
    assert model.tokenizer.token_ends("ab ba a", None).tolist() == [2, 4, 5, 7]


def test_no_kernel_is_fetched_from_the_hub(tmp_path, monkeypatch):
    configure(folder := build_model(tmp_path), attn_implementation="kernels-community/flash-attn")
    auto, seen = transformers.AutoModelForSequenceClassification, {}
    load = auto.from_pretrained

    def spy(*arguments, **options):
        seen.update(use_kernels=options["use_kernels"], variable=os.environ["USE_HUB_KERNELS"])
        return load(*arguments, **options)

    monkeypatch.setattr(auto, "from_pretrained", spy)

    network, _ = load_network(str(folder), None)

    assert seen == {"use_kernels": False, "variable": "NO"}
    assert network.config._attn_implementation == "sdpa"
