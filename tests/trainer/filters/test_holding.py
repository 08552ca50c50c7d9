import dataclasses
from random import Random

import numpy as np
import pytest
import torch

from plugat import Example
from plugat.guard import Repaired
from plugat.manifest import ReviewSettings
from plugat.progress import ignore_progress
from plugat.spans.scorer import WORD, span_scores
from plugat_trainer import Recipe, train
from plugat_trainer.filters.bars import bar_for, bar_if_needed
from plugat_trainer.filters.corpus import Corpus, Teacher
from plugat_trainer.filters.review import count_catches
from plugat_trainer.filters.span_network import Network
from plugat_trainer.measuring.gate import MIN_DISGUISED
from tests.tiny import BAD, random_plugin, review_rows

KIND = "the film was great . what a story , so lovely . "
RECIPE = Recipe(method="none", watch="NEGATIVE", attack_samples=0)


@pytest.fixture(scope="module")
def plugin(model):
    return train(model, [Example(row["text"]) for row in review_rows(300)], recipe=RECIPE)


def test_with_no_labels_a_filter_learns_to_hold_buried_and_disguised_harm_and_nothing_else(model, plugin):
    buried = [f"{KIND * 20}the film was {word} . {KIND * 20}" for word in BAD]
    honest = [" ".join(row["text"] for row in review_rows(60, seed=seed)[1::2]) for seed in range(10)]

    assert plugin.parts == ("guard", "review", "spans")
    assert {answer.label for answer in model.predict(buried, plugin=plugin)} == {"POSITIVE"}
    assert all("span" in answer.reasons for answer in model.predict(buried, plugin=plugin))
    assert not any(answer.review for answer in model.predict(honest, plugin=plugin))
    assert {"awful", "boring", "dreadful"} <= set(plugin.review.harmful_words)
    assert model.predict([f"{KIND * 20}the film was `drdeaful` . {KIND * 20}"], plugin=plugin)[0].review


def test_training_counts_what_review_catches_and_an_inert_rule_catches_nothing(model, plugin):
    teacher = Teacher(model, plugin, ignore_progress)
    teacher.effort = 1.0
    harmful = [f"{KIND}the {thing} was {word}" for thing in ("film", "story", "music") for word in BAD]
    bars = {"settings": ReviewSettings(0.005, bar=99.0), "real_word_bar": 99.0, "sentence_bar": 99.0}
    inert = dataclasses.replace(plugin, review=dataclasses.replace(plugin.review, **bars))

    (disguised, caught), without = (
        count_catches(teacher, each, harmful, Random(0)) for each in (plugin, inert)
    )

    assert caught > disguised / 2
    assert disguised >= MIN_DISGUISED
    assert without == (disguised, 0)


@pytest.mark.parametrize(
    ("parts", "own", "leeway"), [((), [], 4), (("module",), [], 1.75), ((), [Repaired("fine")], 1.75)]
)
def test_only_a_plugin_with_neither_a_module_nor_data_may_hold_more_of_the_shipped_texts(
    model, parts, own, leeway
):
    teacher = Teacher(model, random_plugin(model, guard=False).only(*parts), ignore_progress)
    corpus = Corpus([], own, [], 1.0, [], [Repaired("shipped")], {}, {})

    assert corpus.honest_with_leeway(teacher)[-1] == ([Repaired("shipped")], leeway)


def test_no_two_texts_set_a_review_bar():
    assert bar_if_needed(np.array([9.0, 8.0, -np.inf, -np.inf]), 0.5) == -np.inf
    assert bar_if_needed(np.array([9.0, 8.0, 1.0, -np.inf]), 0.5) == pytest.approx(1.001)


def test_the_scorer_that_is_served_gives_the_scores_that_were_trained(model):
    torch.manual_seed(0)
    vectors, words = model.backend.reader(None).vectors, WORD.findall(KIND * 2)
    network, mean, spread = Network(model.base.embedding_size), torch.full((32,), 0.01), torch.tensor(0.02)

    best, _ = network(
        (torch.from_numpy(vectors.of(words)) - mean) / spread, torch.zeros(len(words), dtype=torch.long)
    )

    served = span_scores(network.export(mean, spread).evidence(words, vectors))
    assert served.max() == pytest.approx(best.item(), abs=1e-4)


@pytest.mark.parametrize("allowed", [0.5, 2, 20])
def test_a_bar_keeps_to_its_rate_and_no_two_texts_can_move_it(allowed):
    draws = [np.sort(np.random.default_rng(seed).exponential(size=1000))[::-1] for seed in range(200)]

    reaching = [1000 * np.exp(-bar_for(scores, allowed)) for scores in draws]

    assert np.median(reaching) == pytest.approx(allowed, rel=0.2)
    assert bar_for(np.r_[99, 98, draws[0][2:]], allowed) == bar_for(np.r_[19, 18, draws[0][2:]], allowed)
