"""The defining property of each step that trains all weights, against `transformers` used directly."""

import copy
import itertools
from collections import Counter
from functools import partial
from random import Random

import pytest
import torch

from plugat import Example, Plugin
from plugat.manifest import Manifest
from plugat.source import ModelSource
from plugat_trainer import WeightsRecipe
from plugat_trainer.baselines import flooding, infobert
from plugat_trainer.baselines.tavat import TokenPerturbations, tavat
from plugat_trainer.baselines.weights import AllWeights
from plugat_trainer.methods.ascent import freelb, pgd, plain
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.methods.fat import fat
from tests.tiny import FAMILIES, build_model, build_tokenizer, window_logits

EXAMPLES = [
    Example("the film was great", (1,)),
    Example("dull", (0,)),
    Example("what a story , so awful", (1,), text_pair="lovely music"),
]
RECIPE = WeightsRecipe(method="freelb", ascent_steps=3, ascent_rate=0.03, epsilon=0.07)


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    return AllWeights(
        ModelSource(str(build_model(tmp_path_factory.mktemp("unsure"))), device="cpu"), dropout=0
    )


@pytest.fixture
def weights(untouched):
    untouched.zero_grad()
    return untouched


@pytest.fixture
def inputs(monkeypatch):
    """Each x that is put to the model."""
    seen, forward = [], AllWeights.forward
    monkeypatch.setattr(
        AllWeights, "forward", lambda w, rows, x: seen.append(x.detach()) or forward(w, rows, x)
    )
    return seen


def batch_for(weights, examples=EXAMPLES, *, step=0, counts=None):
    model = weights.frozen
    torch.manual_seed(0)
    return TrainingBatch(
        model=model,
        plugin=Plugin(Manifest(model.base, model.labels)),
        network=weights,
        examples=examples,
        rows=range(len(examples)),
        epoch=0,
        step=step,
        counts=Counter() if counts is None else counts,
        rng=Random(0),
    )


def flat(network):
    return torch.cat([p.grad.flatten() for p in network.parameters() if p.grad is not None])


def gradient_of(step, weights, **options):
    weights.zero_grad()
    with weights.one_step() as network:
        step(batch_for(network, **options))
    return flat(weights)


def slow_gradient(weights, x=None, *, examples=EXAMPLES):
    """Of the mean loss at x, with each text run alone, on a copy of the network."""
    network, batch = copy.deepcopy(weights.transformer), batch_for(weights, examples)
    network.zero_grad()
    deltas = ((batch.x if x is None else x) - batch.x).detach().split(batch.lengths)
    for example, delta in zip(examples, deltas, strict=True):
        tokens = build_tokenizer()(example.text, example.text_pair, return_tensors="pt")
        own = network.get_input_embeddings()(tokens.pop("input_ids")) + delta
        loss = network(inputs_embeds=own, labels=torch.tensor(example.labels), **tokens).loss
        (loss / len(examples)).backward()
    return flat(network)


def norms(batch, delta):
    return torch.stack([own.norm() for own in delta.split(batch.lengths)]).tolist()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_model_that_is_trained_is_the_one_that_is_served(tmp_path, family):
    weights = AllWeights(ModelSource(str(build_model(tmp_path, family=family)), device="cpu"), dropout=0)
    batch = batch_for(weights)

    logits = weights(batch.windows, batch.x).logits

    torch.testing.assert_close(
        logits, torch.tensor(window_logits(batch.model, batch.windows)), atol=1e-4, rtol=0
    )


def test_plain_is_the_gradient_that_transformers_gives_with_token_types(weights):
    torch.testing.assert_close(gradient_of(plain, weights), slow_gradient(weights))


def test_fat_trains_all_weights_on_its_one_perturbation(weights, inputs):
    gradient = gradient_of(partial(fat, recipe=WeightsRecipe(), history=None), weights)

    start, end = inputs
    assert norms(batch_for(weights), end - start) == pytest.approx([0.2] * 3, rel=1e-3)
    torch.testing.assert_close(gradient, slow_gradient(weights, end))


def test_pgd_climbs_within_epsilon_and_trains_on_the_last_point_only(weights, inputs):
    gradient = gradient_of(partial(pgd, recipe=RECIPE), weights)

    batch, points = batch_for(weights), list(inputs)
    assert len(points) == 4
    assert norms(batch, points[1] - points[0]) == pytest.approx([0.03] * 3, rel=1e-3)
    assert norms(batch, points[-1] - batch.x) == pytest.approx([0.07] * 3, rel=1e-3)
    assert (torch.stack([batch.losses(x) for x in points]).diff(dim=0) > 0).all()
    torch.testing.assert_close(gradient, slow_gradient(weights, points[-1]))


def test_freelb_takes_pgds_path_and_trains_on_the_mean_of_its_points(weights, inputs):
    gradient_of(partial(pgd, recipe=RECIPE), weights)
    gradient = gradient_of(partial(freelb, recipe=RECIPE), weights)

    torch.testing.assert_close(inputs[4:], inputs[:3])
    torch.testing.assert_close(gradient, sum(slow_gradient(weights, x) for x in inputs[4:]) / 3)


def test_tavat_starts_each_token_from_the_table_and_leaves_its_last_perturbation_there(weights, inputs):
    batch, table = (
        batch_for(weights, EXAMPLES[:1]),
        TokenPerturbations(weights.frozen.base.vocabulary_size, 32, noise=1),
    )
    ids, before = torch.from_numpy(batch.windows[0].ids), table.rows.clone()
    recipe = WeightsRecipe(method="freelb", noise=0, ascent_steps=1, ascent_rate=0.03, epsilon=99)

    gradient = gradient_of(partial(tavat, recipe=recipe, table=table), weights, examples=EXAMPLES[:1])

    [x] = inputs
    torch.testing.assert_close(x, batch.x + before[ids])
    torch.testing.assert_close(gradient, slow_gradient(weights, x, examples=EXAMPLES[:1]))
    [g] = torch.autograd.grad(batch.losses(x.requires_grad_()).sum(), x)
    sizes = before[ids].norm(dim=1, keepdim=True)
    before[ids] = sizes / sizes.max() * (before[ids] + 0.03 * g / g.norm(dim=1, keepdim=True))
    torch.testing.assert_close(table.rows, before)


def test_tavat_keeps_a_texts_token_perturbations_within_epsilon(weights):
    table = TokenPerturbations(weights.frozen.base.vocabulary_size, 32, noise=0)

    gradient_of(partial(tavat, recipe=RECIPE, table=table), weights, examples=EXAMPLES[:1])

    assert float(table.rows.norm()) == pytest.approx(0.07, rel=1e-3)


def test_infobert_adds_its_two_terms_to_freelbs_loss(weights, inputs):
    critic, recipe = infobert.Critic(32), WeightsRecipe(method="freelb", ascent_steps=1)
    batch = batch_for(weights)

    loss = infobert.infobert(batch, recipe=recipe, critic=critic)

    x = inputs[0].requires_grad_()
    states, task = weights(batch.windows, x), batch.losses(x)
    chosen = infobert.anchors(torch.autograd.grad(task.sum(), x)[0], batch.lengths)
    owners = [text for text, length in enumerate(batch.lengths) for _ in range(length)]
    bottleneck = (torch.cdist(states.tokens, states.tokens).square() / 2).mean()
    chances = critic(states.tokens, states.texts).log_softmax(dim=1)[range(len(owners)), owners]
    torch.testing.assert_close(loss, task.mean() + 5e-3 * bottleneck - 5e-3 * chances[chosen].mean())
    assert critic.output.weight.grad.abs().sum() > 0


def test_infoberts_anchors_are_each_texts_tokens_of_middling_gradient():
    g = torch.tensor([9.0, 0, 8, 1, -7, 2, 6, 3, 5, 4, 100, 50])[:, None]

    assert g[infobert.anchors(g, [10, 2]), 0].tolist() == [8, -7, 6, 5, 100]


@pytest.mark.parametrize(("level", "sign"), [(1e-3, 1), (50, -1)])
def test_flooding_descends_above_its_level_and_climbs_below_it(weights, level, sign):
    step = partial(flooding.flooding_x, flood=flooding.Flood(level))

    torch.testing.assert_close(gradient_of(step, weights), sign * slow_gradient(weights))


def test_accordance_is_the_cosine_between_the_classes_gradients(weights):
    batch = batch_for(weights)
    losses, gradients = batch.losses(batch.x), []
    for rows in ([0, 2], [1]):
        weights.zero_grad()
        losses[rows].mean().backward(retain_graph=True)
        gradients.append(flat(weights))

    expected = float(torch.cosine_similarity(*gradients, dim=0))
    assert flooding.accordance(batch, losses) == pytest.approx(expected, abs=1e-4)


def test_flooding_begins_only_once_the_classes_agree_and_at_that_stretchs_loss(weights, monkeypatch):
    readings = itertools.chain([-0.5, 0.4], itertools.repeat(0.1))
    monkeypatch.setattr(flooding, "accordance", lambda *_: next(readings))
    monkeypatch.setattr(flooding, "PROBE_EVERY_STEPS", 1)
    monkeypatch.setattr(flooding, "JUDGE_EVERY_STEPS", 2)
    flood, counts, levels = flooding.Flood(None), Counter(), []

    for step in range(6):
        loss = flooding.flooding_x(batch_for(weights, step=step, counts=counts), flood=flood).item()
        levels.append(float(flood.level))

    assert levels == pytest.approx([0, 0, 0, loss, loss, loss])
    assert counts == Counter(steps=6, flooded=2)
