"""Each method's step, against its equations written out the slow way."""

from collections import Counter
from random import Random

import pytest
import torch

from plugat import Classifier, Example, Plugin
from plugat.manifest import Manifest
from plugat.parts.module import Module
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer import Recipe
from plugat_trainer.fitting.parameters import ModuleParameters
from plugat_trainer.methods import frat
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.methods.edit import edit
from plugat_trainer.methods.fat import fat
from plugat_trainer.methods.history import PerturbationHistory
from plugat_trainer.methods.network import ModuleNetwork
from tests.tiny import SYNONYMS, build_model

EXAMPLES = [
    Example("the film was great", (1,)),
    Example("dull", (0,)),
    Example("what a story , so awful", (1,)),
]


@pytest.fixture(scope="module")
def unsure(tmp_path_factory):
    """A random model: a fitted one is so sure that a small step changes its loss by less than rounding."""
    return Classifier.load(build_model(tmp_path_factory.mktemp("unsure")), device="cpu")


@pytest.fixture
def parameters(unsure):
    torch.manual_seed(0)
    parameters = ModuleParameters(unsure, tokens=2, prefixes=3, earlier=None)
    parameters.blend = 0.5
    return parameters


@pytest.fixture
def make_batch(unsure, parameters):
    def make(examples=EXAMPLES, *, rows=None, epoch=0, seed=0, model=unsure):
        module = parameters().map(lambda tensor: tensor.detach().requires_grad_())
        torch.manual_seed(seed)
        return TrainingBatch(
            model=model,
            plugin=Plugin(Manifest(model.base, model.labels)),
            network=ModuleNetwork(model, module, parameters.features().detach(), dropout=0),
            examples=examples,
            rows=rows or range(len(examples)),
            epoch=epoch,
            rng=Random(seed),
        )

    return make


@pytest.fixture
def inputs(monkeypatch):
    """Each (x, windows) that a step puts to the model."""
    seen, losses = [], TrainingBatch.losses

    def record(batch, x, **options):
        seen.append((x.detach(), options.get("windows")))
        return losses(batch, x, **options)

    monkeypatch.setattr(TrainingBatch, "losses", record)
    return seen


def loss_under(module, batch, delta):
    return batch.losses_of(batch.network.logits(batch.windows, batch.x + delta, [module])).sum()


def slow_frat(batch, parameters, delta, recipe):
    """For one text: its gradient on the prefixes at the last accepted δ, and whether it was stopped."""

    def gradients(delta):
        delta, module = delta.clone().requires_grad_(), parameters()
        wanted = [delta, module.prefixes, *parameters.output.parameters()]
        g, prefixes, *w = torch.autograd.grad(loss_under(module, batch, delta), wanted)
        return g, prefixes, torch.cat([part.flatten() for part in w])

    stopped = False
    for _ in range(recipe.ascent_steps):
        g = gradients(delta)[0]
        proposal = delta + recipe.ascent_rate * g / g.norm()
        proposal *= min(1, recipe.epsilon / proposal.norm())
        if stopped := bool(gradients(0 * delta)[2] @ gradients(proposal)[2] < 0):
            break
        delta = proposal
    return gradients(delta)[1], stopped


@pytest.mark.parametrize(("epsilon", "rate"), [(0.1, 0.03), (0.05, 0.04), (3.0, 0.25)])
def test_frat_follows_its_equations(make_batch, parameters, epsilon, rate):
    recipe = Recipe(method="frat", epsilon=epsilon, ascent_rate=rate, ascent_steps=3)
    batch = make_batch()
    starts = batch.uniform(-recipe.noise, recipe.noise).split(batch.lengths)
    slow = [
        slow_frat(make_batch([e]), parameters, start, recipe)
        for e, start in zip(EXAMPLES, starts, strict=True)
    ]

    batch = make_batch()
    frat.frat(batch, recipe=recipe)

    expected = torch.stack([gradient for gradient, _ in slow]).mean(dim=0)
    torch.testing.assert_close(
        batch.network.module.prefixes.grad, expected, atol=1e-3 * expected.abs().max(), rtol=0
    )
    assert batch.counts == Counter(texts=3, restricted=sum(stopped for _, stopped in slow))


def test_agreement_is_the_product_of_the_gradients_on_the_last_layer(make_batch, parameters):
    batch = make_batch(EXAMPLES[:1])
    deltas = [torch.zeros_like(batch.x), batch.uniform(-9, 9)]
    gradients = []
    for delta in deltas:
        loss = loss_under(parameters(), batch, delta)
        gradients.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*parameters.output.parameters()])])
        )

    product = frat.agreement(
        *(frat.run(batch, batch.network, delta) for delta in deltas), batch.network.features
    )

    assert product.item() == pytest.approx((gradients[0] @ gradients[1]).item(), rel=1e-3)


def test_the_restriction_must_fire_when_the_perturbed_text_pulls_the_other_way():
    """L = (w · (1 + δ) − 1)² at w = 0.9: the clean text wants w larger, and δ = 0.5 wants it smaller."""

    class Line(ModuleNetwork):
        def logits(self, windows, x, modules):
            return modules[0].prefixes.sum() * x[0] + 0 * modules[0].tokens.sum()

    class Toy:
        x, examples, windows, counts = torch.ones(1, 1), [None], [None], Counter()
        network = Line(None, Module(torch.zeros(1, 1), torch.full((1, 1, 1, 1), 0.9)), torch.ones(1, 1), 0)

        def uniform(self, low, high):
            return torch.full((1, 1), 0.2)

        def norms(self, delta):
            return delta.abs()

        project = TrainingBatch.project

        def losses_of(self, logits):
            return (logits - 1) ** 2

    frat.frat(Toy(), recipe=Recipe(method="frat", epsilon=1, ascent_rate=0.3))

    assert Toy.counts["restricted"] == 1
    gradient_at_start = 2 * (0.9 * 1.2 - 1) * 1.2  # δ = 0.2
    assert Toy.network.module.prefixes.grad.item() == pytest.approx(gradient_at_start, abs=1e-5)


def test_fat_takes_one_step_of_length_epsilon_uphill(make_batch, inputs):
    batch = make_batch()
    fat(batch, recipe=Recipe(method="fat", epsilon=0.02), history=None)

    (start, _), (end, _) = inputs
    assert [float(step.norm()) for step in (end - start).split(batch.lengths)] == pytest.approx(
        [0.02] * 3, rel=1e-3
    )
    assert (
        (start - batch.x).abs() <= 0.05 / (batch.per_token(torch.tensor(batch.lengths)) * 32).sqrt()
    ).all()
    assert (batch.losses(end) > batch.losses(start)).all()


def test_fat_starts_from_each_rows_last_direction_wherever_it_falls_in_the_batch(
    make_batch, inputs, tmp_path
):
    history, first = PerturbationHistory(tmp_path / "h", dim=32, signs_only=True), make_batch()
    fat(first, recipe=Recipe(), history=history)
    later = make_batch(EXAMPLES[::-1], rows=[2, 1, 0], epoch=1, seed=1)
    fat(later, recipe=Recipe(), history=history)

    last, start = (inputs[1][0] - first.x).split(first.lengths), (inputs[2][0] - later.x).split(later.lengths)
    assert (torch.cat(last[::-1]) * torch.cat(start) >= 0).all()


def test_fat_i_reuses_its_perturbation_between_intervals(make_batch, inputs, tmp_path):
    history, passes = PerturbationHistory(tmp_path / "h", dim=32, signs_only=False), []
    for epoch in range(3):
        fat(make_batch(epoch=epoch, seed=epoch), recipe=Recipe(method="fat", interval=2), history=history)
        passes.append(len(inputs))

    assert passes == [2, 3, 5]
    torch.testing.assert_close(inputs[2][0], inputs[1][0], atol=0.1 / 127, rtol=0)


def test_the_history_shows_an_epoch_only_what_came_before_it(tmp_path):
    history = PerturbationHistory(tmp_path / "h", dim=3, signs_only=True)
    for epoch, delta in enumerate(([1.0, 1, 1], [1.0, -2, 3], [-1.0, -1, -1])):
        history.record([7], [torch.tensor([delta])], epoch=epoch)

    history.forget(before_epoch=2)

    assert history.recall(7, before_epoch=2).tolist() == [[1, -1, 1]]
    assert history.recall(7, before_epoch=1) is None
    assert history.recall(8, before_epoch=9) is None


@pytest.fixture
def edited(model, make_batch, inputs, monkeypatch):
    """The texts that one step of edit trains on, after the clean ones."""
    monkeypatch.setattr("plugat_trainer.methods.edit.TYPO_RATE", 0)

    def run(examples, table, *, unrelated=(), stranger_rate=0):
        recipe = Recipe(edit_share=0.1, stranger_rate=stranger_rate)
        batch = make_batch(examples, model=model)
        edit(batch, recipe=recipe, synonyms=Synonyms.from_table(table), unrelated=unrelated)
        return [model.tokenizer.backend.decode(w.ids, skip_special_tokens=False) for w in inputs[-1][1]]

    return run


def test_edit_picks_the_word_and_the_candidate_that_hurt_most(edited):
    examples = [Example("the film was great", (1,)), Example("great", (1,), text_pair="the film was great")]

    assert edited(examples, {"great": ["superb", "awful", "lovely"], "film": ["movie"]}) == [
        "[CLS] the film was awful [SEP]",
        "[CLS] great [SEP] the film was awful [SEP]",
    ]


def test_edit_reaches_the_synonyms_of_a_words_few_synonyms(edited):
    table = {"great": ["superb"], "superb": ["great", "awful"]}

    assert edited([Example("it was great", (1,))], table) == ["[CLS] it was awful [SEP]"]


@pytest.mark.parametrize(("rate", "word"), [(0, "superb"), (1, "story")])
def test_edit_uses_unrelated_words_at_the_recipes_rate(edited, rate, word):
    texts = edited(
        [Example("it was great", (1,))], {"great": ["superb"]}, unrelated=["story"], stranger_rate=rate
    )

    assert texts == [f"[CLS] it was {word} [SEP]"]


@pytest.mark.parametrize("texts", [1, 16])
def test_edit_reads_from_the_device_twice_however_large_the_batch(model, make_batch, texts):
    reads = []

    class Reads(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in {"item", "tolist", "numpy", "cpu", "__float__", "__int__", "__bool__"}:
                reads.append(function.__name__)
            return function(*args, **(kwargs or {}))

    batch = make_batch([Example("the film was great , what a lovely story", (1,))] * texts, model=model)
    with Reads():
        edit(batch, recipe=Recipe(), synonyms=Synonyms.from_table(SYNONYMS), unrelated=["story"])

    assert len(reads) == 2


def test_edit_leaves_a_text_that_has_no_candidates(edited):
    assert edited([Example("it was great", (1,))], {"film": ["movie"]}) == ["[CLS] it was great [SEP]"]
