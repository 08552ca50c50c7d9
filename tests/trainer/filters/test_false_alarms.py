import pytest
import torch
import transformers

from plugat import Classifier, Example, InputError
from plugat.errors import DataError
from plugat_trainer import Recipe, train
from plugat_trainer.filters.steady import SteadyExamples
from plugat_trainer.measuring.false_alarms import false_alarm_failures
from plugat_trainer.metrics import Share
from tests.tiny import BAD, FRAMES, THINGS, build_model, build_tokenizer, review_rows

ROWS = [Example(row["text"]) for row in review_rows(300) if "dull" not in row["text"]]
DULL = [frame.format(thing, "dull") for frame in FRAMES for thing in THINGS]
FILTER = {"watch": "NEGATIVE", "attack_samples": 0}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """The usual toy model gives every bad word the very same state, so no module could forgive just one."""
    folder, tokenizer = build_model(tmp_path_factory.mktemp("graded")), build_tokenizer()
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    optimiser = torch.optim.AdamW(network.parameters(), lr=3e-3)
    for step in range(150):
        texts = [row["text"] for row in review_rows(16, seed=step)]
        harms = [
            sum(1 + rank / 3 for rank, word in enumerate(BAD[::-1]) if word in text) or -2 for text in texts
        ]
        logits = network(**tokenizer(texts, padding=True, return_tensors="pt")).logits
        torch.nn.functional.mse_loss(logits, torch.tensor([[harm, -harm] for harm in harms])).backward()
        optimiser.step()
        optimiser.zero_grad()
    network.save_pretrained(folder)
    return Classifier.load(folder, device="cpu", precision="float32")


def stopped(model, plugin, texts):
    return [each.label == "NEGATIVE" or each.review for each in model.predict(texts, plugin=plugin)]


def test_false_alarms_of_that_kind_pass_and_excuse_no_harmful_text(graded):
    model = graded
    taught, new = DULL[::2], DULL[1::2]
    harmful = [f"the film was {word} ." for word in BAD if word != "dull"]
    recipe = Recipe(**FILTER, epochs=20, learning_rate=5e-3, strength=1)

    plugin = train(model, ROWS, false_alarms=map(Example, taught), recipe=recipe)

    assert all(stopped(model, None, new))
    assert sum(stopped(model, plugin, new)) <= len(new) / 2
    assert all(stopped(model, plugin, [*harmful, *(f"{taught[0]} {text}" for text in harmful)]))
    figures = plugin.manifest.metrics["false_alarms"]
    assert figures["taught"]["after"] < 0.5 < figures["taught"]["before"]
    assert figures["taught"]["texts"] == len(taught)

    again = train(
        model,
        ROWS,
        recipe=Recipe(**FILTER, method="none", review_rate=0),
        live=plugin,
        earlier_false_alarms=map(Example, taught),
    )
    assert any("(earlier false alarms)" in reason for reason in again.manifest.metrics["failures"])


def test_a_false_alarm_with_a_word_added_is_taught_beside_its_original(model, monkeypatch):
    batches, draw = [], SteadyExamples.draw

    def recorded(self, count, rng):
        drawn = draw(self, count, rng)
        batches.append({each.text: logits for each, logits in zip(drawn.examples, drawn.logits, strict=True)})
        return drawn

    monkeypatch.setattr(SteadyExamples, "draw", recorded)
    monkeypatch.setattr("plugat_trainer.filters.forgiving.NEGATIONS", ("nowise",))
    recipe = Recipe(**FILTER, epochs=5, strength=1, review_rate=0)

    train(model, ROWS, false_alarms=map(Example, DULL), recipe=recipe)

    negated = [(batch, text) for batch in batches for text in batch if "nowise" in text]
    assert len(negated) >= 10
    for batch, text in negated:
        harmful, harmless = batch[" ".join(text.replace("nowise", "").split())]
        assert harmless > harmful


def test_with_no_data_false_alarms_still_get_a_module_and_some_are_held_out(model):
    recipe = Recipe(**FILTER, epochs=5, strength=1, review_rate=0)

    plugin = train(model, false_alarms=map(Example, DULL), recipe=recipe)

    assert plugin.module is not None
    figures = plugin.manifest.metrics["false_alarms"]
    assert figures["taught"]["texts"] + figures["new"]["texts"] == len(DULL)


@pytest.mark.parametrize(
    ("alarm", "options", "error", "message"),
    [
        (Example("dull", (0,)), FILTER, DataError, "row 1 has a harmful label"),
        (Example("dull", text_pair="film"), FILTER, DataError, "pair of texts"),
        (Example("dull"), {}, DataError, "no label is harmful"),
        (Example("dull"), {**FILTER, "method": "none"}, InputError, "fixed by a module"),
    ],
)
def test_false_alarms_that_cannot_be_taught_are_refused(model, alarm, options, error, message):
    with pytest.raises(error, match=message):
        train(model, ROWS, false_alarms=[alarm], recipe=Recipe(**options))


@pytest.mark.parametrize(
    ("side", "before", "after", "reason"),
    [
        ("taught", 1.0, 0.2, None),
        ("taught", 1.0, 0.25, "did not work"),
        ("new", 1.0, 0.75, None),
        ("new", 1.0, 0.8, "does not carry over"),
        ("same_words", 0.1, 0.15, None),
        ("same_words", 0.1, 0.2, "have the same words"),
        ("beside", 0.0, 0.1, "beside a forgiven text"),
    ],
)
def test_the_gate_checks_both_sides(side, before, after, reason):
    reasons = list(false_alarm_failures({side: Share(40, before, after)}, min_fixed=0.5))

    assert [reason in each for each in reasons] == ([True] if reason else [])
