"""Logits that are not finite are an error for their own text, and for no other."""

import math

import numpy as np
import pytest
import torch

from plugat import Classifier, ModelError
from tests.tiny import first_windows, random_plugin, window_logits

TEXTS = ["the film was great", "the film was dull", "the story was great"]
PRECISIONS = ["float32", *["int8"] * torch.backends.cpu.get_cpu_capability().startswith("AVX")]


@pytest.fixture(params=PRECISIONS)
def overflowing(request, model_dir):
    """A model that overflows on the word "dull"."""
    model = Classifier.load(model_dir, device="cpu", precision=request.param)
    words = model.encoder.words
    words.weight.data = words.weight.clone()
    words.weight[model.tokenizer.backend.token_to_id("dull")] = math.inf
    return model


@pytest.mark.parametrize("watch", [None, "POSITIVE"])
def test_an_overflow_in_any_window_gives_no_label(overflowing, watch):
    with pytest.raises(ModelError, match="not finite"):
        overflowing.predict(["the film was great " * 40 + "dull"], watch=watch)


@pytest.mark.parametrize("at_once", [False, True])
def test_the_other_texts_in_its_batch_keep_their_answers(overflowing, at_once):
    overflowing.encoder.attend_at_once = at_once
    plugins = [random_plugin(overflowing, seed=seed, guard=False) for seed in range(3)]

    logits = window_logits(overflowing, first_windows(overflowing, TEXTS, plugins))

    assert not np.isfinite(logits[1]).all()
    for row in (0, 2):
        alone = overflowing.logits([TEXTS[row]], plugin=plugins[row])
        np.testing.assert_allclose(logits[row : row + 1], alone, atol=1e-3)
