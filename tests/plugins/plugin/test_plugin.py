import json
import random

import numpy as np
import pytest
import safetensors.numpy
import torch

from plugat import Classifier, IncompatiblePluginError, Plugin, PluginError
from plugat.manifest import Manifest, read_manifest
from plugat.parts.lexicon import Lexicon
from tests.tiny import build_model, build_tokenizer, random_plugin

TEXTS = ["the film was grеat", "a lousy story", "so dull"]


@pytest.fixture(scope="module")
def plugin(model):
    dull = model.tokenizer.backend.token_to_id("dull")
    lexicon = Lexicon(("lousy", "zzz"), torch.tensor([[dull], [dull]], dtype=torch.int32), torch.ones(2, 1))
    whole = random_plugin(model)
    return Plugin(whole.manifest, whole.guard, lexicon, whole.module).replace(
        watch="POSITIVE", temperature=1.5, thresholds={"POSITIVE": 0.8}, recipe={"seed": 7}
    )


def rewritten(plugin, change):
    """The plugin's file after `change(tensors, manifest)`."""
    data = plugin.to_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    arrays, document = safetensors.numpy.load(data), json.loads(header["__metadata__"]["plugat"])
    change(arrays, document)
    return safetensors.numpy.save(arrays, {"plugat": json.dumps(document)})


def test_save_then_load_gives_the_same_answers_and_bytes(model, plugin, tmp_path):
    plugin.save(tmp_path / "p.safetensors")
    loaded = Plugin.load(tmp_path / "p.safetensors")

    assert model.predict(TEXTS, plugin=loaded) == model.predict(TEXTS, plugin=plugin)
    assert loaded.manifest == plugin.manifest == read_manifest(tmp_path / "p.safetensors")
    assert loaded.to_bytes() == plugin.to_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["p.safetensors"]


@pytest.mark.parametrize("parts", [(), ("guard",), ("lexicon",), ("module",)])
def test_each_part_is_optional(plugin, parts):
    assert Plugin.from_bytes(plugin.only(*parts).to_bytes()).manifest.parts == parts


def test_a_part_alone_is_not_judged_by_what_was_fitted_to_the_whole(model, plugin):
    assert model.task_for(plugin.only("guard")) == model.task
    assert model.task_for(plugin.only("lexicon", "module")) == model.task_for(plugin) != model.task


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, m: a.pop("module.tokens"), "lacks the tensor 'module.tokens'"),
        (lambda a, m: a.update(extra=np.zeros(1)), "unexpected tensor, 'extra'"),
        (
            lambda a, m: a.update({"module.prefixes": a["module.prefixes"][:1]}),
            r"not float32 \[2, any, 2, 32\]",
        ),
        (lambda a, m: a.update({"module.tokens": a["module.tokens"].astype("float16")}), "is float16"),
        (lambda a, m: a["module.tokens"].fill(np.nan), "not finite"),
        (lambda a, m: a["module.prefixes"].fill(np.inf), "not finite"),
        (lambda a, m: a["lexicon.tokens"].fill(10**6), "outside its model's vocabulary"),
        (lambda a, m: a.update({"lexicon.weights": np.ones((1, 1), "float32")}), "'lexicon.weights' is"),
        (lambda a, m: a["module.tokens"].fill(0.5), "checksum"),
        (lambda a, m: a.pop("module.adapters"), "checksum"),
        (
            lambda a, m: a.update({"module.adapters": a["module.adapters"][:, :1].copy()}),
            "'module.adapters' is",
        ),
        (lambda a, m: m.update(failed=True), "checksum"),
        (lambda a, m: m.pop("checksum"), "checksum"),
        (lambda a, m: m.update(format=4), "format 4.*Upgrade plugat"),
        (lambda a, m: m.update(format=0), "does not exist"),
        (lambda a, m: m.update(parts=["telepathy"]), "'telepathy'.*Upgrade plugat"),
        (lambda a, m: m.update(labels="ab"), "malformed 'labels'"),
        (lambda a, m: m["base"].pop("layers"), "malformed 'layers'"),
        (lambda a, m: m.update(watch=["spam"]), "watched label"),
        (lambda a, m: m.update(temperature=0), "temperature"),
        (lambda a, m: m.update(window_tokens=1), "window"),
        (lambda a, m: m.update(metrics={"x": float("nan")}), "header is damaged"),
    ],
)
def test_a_malformed_file_is_refused_with_its_cause(plugin, change, message):
    with pytest.raises(PluginError, match=message):
        Plugin.from_bytes(rewritten(plugin, change))


def test_absent_keys_take_their_defaults_and_unknown_ones_are_only_notes(model):
    bare = Manifest(model.base, model.labels)
    document = {key: bare.to_dict()[key] for key in ("format", "base", "labels")}

    assert Manifest.from_dict(document | {"written_by": "a later plugat"}) == bare


def test_damage_anywhere_is_refused_or_changes_nothing(plugin):
    data, rng = plugin.only("lexicon", "module").to_bytes(), random.Random(0)
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            loaded = Plugin.from_bytes(bytes(damaged))
        except PluginError:
            continue
        assert loaded.to_bytes() == data
    for damaged in (data + b"0", *(data[:size] for size in range(0, len(data), 97))):
        with pytest.raises(PluginError):
            Plugin.from_bytes(damaged)


def test_a_models_weights_are_not_a_plugin(model_dir):
    with pytest.raises(PluginError, match="not a plugat plugin"):
        Plugin.load(model_dir / "model.safetensors")


def test_the_fingerprint_follows_weights_and_tokenizer_not_the_path_or_precision(tmp_path):
    def fingerprint(name, *, seed=0, cased=False, **options):
        build_model(tmp_path / name, seed=seed)
        if cased:
            build_tokenizer(lowercase=False).save_pretrained(tmp_path / name)
        return Classifier.load(tmp_path / name, **options).fingerprint

    assert fingerprint("a") == fingerprint("b", precision="bfloat16", labels=["no", "yes"])
    assert len({fingerprint("a"), fingerprint("c", seed=1), fingerprint("d", cased=True)}) == 3


def test_a_plugin_for_another_base_is_refused_by_name_unless_transferred(plugin, tmp_path):
    other = Classifier.load(build_model(tmp_path / "other", labels=("a", "b", "c")))
    with pytest.raises(IncompatiblePluginError, match=r"made for 'tiny-reviews'.*but 'other'.*refit"):
        other.predict(TEXTS, plugin=plugin)

    moved = Plugin.from_bytes(other.transfer(plugin).to_bytes())

    assert np.abs(other.logits(TEXTS, plugin=moved) - other.logits(TEXTS)).max() > 1e-3
    assert other.task_for(moved) == other.task
    assert moved.manifest.transferred_from == "tiny-reviews"


def test_transfer_needs_the_same_architecture(plugin, tmp_path):
    with pytest.raises(IncompatiblePluginError, match="architectures or vocabularies differ"):
        Classifier.load(build_model(tmp_path, family="distilbert")).transfer(plugin)


def test_the_lexicon_reads_whole_words_as_their_mix(model, plugin):
    only = Plugin(Manifest(model.base, model.labels), lexicon=plugin.lexicon)

    mixed = model.logits(["a Lousy film , ZZZ!", "zzz's zzz9 azzz", "lousy"], plugin=[only, only, None])

    np.testing.assert_allclose(
        mixed, model.logits(["a dull film , dull!", "zzz's zzz9 azzz", "lousy"]), atol=1e-5
    )
