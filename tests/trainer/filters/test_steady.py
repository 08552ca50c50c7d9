import numpy as np
import pytest

from plugat import Example, InputError
from plugat_trainer import Recipe, train
from plugat_trainer.methods.batch import Drawn
from tests.tiny import BAD, review_rows

KIND = "the film was great . what a story , so lovely . "
ROWS = [Example(row["text"]) for row in review_rows(300)]
FILTER = {"watch": "NEGATIVE", "attack_samples": 0, "review_rate": 0}


def test_with_no_labels_a_filters_module_learns_to_see_through_padding_and_leaves_plain_scores(model):
    buried = [f"{KIND * 2}the film was {word} . {KIND * 2}" for word in BAD]
    plain = [row["text"] for row in review_rows(40, seed=9)]

    plugin = train(model, ROWS, recipe=Recipe(**FILTER, epochs=8, learning_rate=5e-3))

    module = plugin.only("module")
    assert plugin.manifest.recipe["method"] == "steady"
    assert {each.label for each in model.predict(buried)} == {"POSITIVE"}
    assert sum(each.label == "NEGATIVE" for each in model.predict(buried, plugin=module)) >= 5
    assert model.predict([KIND * 4], plugin=module)[0].label == "POSITIVE"
    before, after = (model.task.scores(model.logits(plain, plugin=each)) for each in (None, module))
    assert np.abs(before - after).max() < 0.1


def test_a_module_that_flags_honest_text_is_not_kept(model, monkeypatch):
    def everything_is_harmful(self, count, rng):
        return Drawn(
            rng.choices(ROWS, k=count),
            np.tile(np.float32([5, -5]), (count, 1)),
            *np.ones((2, count), np.float32),
        )

    monkeypatch.setattr("plugat_trainer.filters.steady.SteadyExamples.draw", everything_is_harmful)
    monkeypatch.setattr("plugat_trainer.filters.strength.STRENGTHS", (1.0,))

    plugin = train(model, ROWS, recipe=Recipe(**FILTER, epochs=3, learning_rate=2e-2))

    assert plugin.module is None
    assert "more of" in plugin.manifest.metrics["strength"]["limited_by"]


@pytest.mark.parametrize("method", ["frat", "fat"])
def test_the_papers_methods_train_on_the_same_examples(model, method):
    plugin = train(model, ROWS, recipe=Recipe(**FILTER, method=method, epochs=0.2, strength=1))

    assert plugin.module.shape == {"tokens": 5, "prefixes": 35, "rank": 0}


def test_a_model_with_no_harmful_label_has_nothing_to_stay_steady_on(model):
    with pytest.raises(InputError, match="steady is for a filter"):
        train(model, ROWS, recipe=Recipe(method="steady"))
