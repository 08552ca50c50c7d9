"""A module whose virtual tokens and prefixes count only in part."""

import dataclasses

import numpy as np
import pytest

from plugat import Classifier, Plugin
from tests.tiny import FAMILIES, build_model, random_plugin

TEXTS = ["the film was great", "", "what a story , so awful ! " * 3, "the music was dull", "so dull"]


def blended(plugin, blend):
    return dataclasses.replace(plugin, module=dataclasses.replace(plugin.module, blend=blend))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_blend_runs_from_the_base_model_to_the_whole_module(tmp_path, family):
    model = Classifier.load(build_model(tmp_path, family=family), device="cpu")
    plugin = random_plugin(model, rank=0, guard=False)
    base, whole = model.logits(TEXTS), model.logits(TEXTS, plugin=plugin)
    assert np.abs(whole - base).max() > 1e-2

    for model.encoder.attend_at_once in (False, True):
        np.testing.assert_allclose(model.logits(TEXTS, plugin=blended(plugin, 0)), base, atol=1e-4)
        np.testing.assert_allclose(model.logits(TEXTS, plugin=blended(plugin, 1 - 1e-6)), whole, atol=1e-4)


def test_each_text_of_a_batch_has_its_own_blend(model):
    first, second = (random_plugin(model, seed=n, tokens=n, guard=False) for n in (1, 4))
    plugins = [blended(first, 0.3), None, second, blended(second, 0.6), first]

    alone = [model.logits([text], plugin=plugin)[0] for text, plugin in zip(TEXTS, plugins, strict=True)]

    np.testing.assert_allclose(model.logits(TEXTS, plugin=plugins), alone, atol=1e-5)


def test_a_file_keeps_its_blend(model):
    stored = Plugin.from_bytes(blended(random_plugin(model, guard=False), 0.3).to_bytes())

    assert stored.module.blend == 0.3
