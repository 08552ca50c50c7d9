import itertools
import random
import string

import numpy as np
import pytest
import torch

from plugat import Classifier, DataError, Example, InputError, Plugin
from plugat_attacks import Settings, evaluate
from plugat_attacks.edits.synonyms import Synonyms
from plugat_trainer import Recipe, train
from plugat_trainer.methods.batch import TrainingBatch
from plugat_trainer.recipe import PLUGIN_METHODS
from tests.tiny import BAD, FAMILIES, GOOD, SYNONYMS, THINGS, build_model, random_plugin, review_rows

QUICK = Recipe(epochs=1, tokens=2, prefixes=3, attack_samples=0, repairs=())
TABLE = Synonyms.from_table(SYNONYMS)
UNUSED = Synonyms.from_table({"zebra": ["horse"]})


def quick(**changes):
    return Recipe.read(QUICK.to_dict(), **changes)


def toy(n=120):
    return [Example(row["text"], (int(row["label"] == "POSITIVE"),)) for row in review_rows(n)]


@pytest.mark.parametrize("method", [method for method in PLUGIN_METHODS if method not in ("none", "steady")])
def test_training_moves_the_module_and_not_a_bit_of_the_base(model, reviews, method):
    weights = {name: tensor.clone() for name, tensor in model.encoder.state_dict().items()}
    logits = model.logits(["the film was great"])

    short, longer = (train(model, reviews, recipe=quick(method=method, epochs=n)) for n in (0.1, 1))

    assert [part.numel() > 0 for part in longer.module.tensors] == [True] * (3 if method == "edit" else 2)
    assert not any(map(torch.equal, short.module.tensors, longer.module.tensors))
    assert all(torch.equal(weights[name], tensor) for name, tensor in model.encoder.state_dict().items())
    np.testing.assert_array_equal(model.logits(["the film was great"]), logits)
    assert not longer.manifest.failed


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_learns(tmp_path, family):
    """The labels go against the model's order of two words, which no shift or scale of its scores changes."""
    model = Classifier.load(build_model(tmp_path, family=family))

    def odds(word, plugin=None):
        return model.task.log_odds(model.logits([f"{word} {thing}" for thing in THINGS], plugin=plugin))[:, 1]

    negative, positive = sorted(["dull", "great"], key=lambda word: -odds(word).mean())
    rows = [
        Example(f"{word} {thing}", (label,))
        for thing in THINGS
        for label, word in enumerate([negative, positive])
    ]

    recipe = quick(epochs=50, learning_rate=0.01, strength=1, stranger_rate=0)

    plugin = train(model, rows, recipe=recipe, synonyms=UNUSED)

    assert odds(negative, plugin).mean() < 0 < odds(positive, plugin).mean()


def test_default_training_raises_accuracy_under_a_fresh_attack(model):
    """With no lexicon, the gain against synonyms can only come from the module."""
    plugin = train(model, toy(600), recipe=Recipe(lexicon=False, attack_samples=0), synonyms=TABLE)

    unseen = [Example(row["text"], (int(row["label"] == "POSITIVE"),)) for row in review_rows(60, seed=1)]
    settings = Settings(attacks=("synonym", "deepwordbug"), similarity="off")
    report = evaluate(model, unseen, plugin=plugin, settings=settings, synonyms=TABLE)

    assert report.accuracy("plugin") == report.accuracy("base") == 1
    for attack in settings.attacks:
        assert report.accuracy("plugin", attack) >= report.accuracy("base", attack) + 0.1


@pytest.mark.parametrize(
    ("method", "tokens", "prefixes", "rank"),
    [
        ("edit", 0, 3, 0),
        ("edit", 2, 0, 0),
        ("edit", 0, 0, 2),
        ("frat", 0, 3, 0),
        ("frat", 2, 0, 0),
        ("fat", 0, 0, 2),
    ],
)
def test_each_part_of_the_module_trains_alone(model, method, tokens, prefixes, rank):
    recipe = quick(method=method, tokens=tokens, prefixes=prefixes, rank=rank)

    module = train(model, toy(), recipe=recipe).module

    assert (len(module.tokens), module.prefixes.shape[1], module.rank) == (tokens, prefixes, rank)


@pytest.mark.parametrize("continued", [False, True])
def test_strength_keeps_its_share_of_what_training_changed(model, continued):
    earlier = random_plugin(model, guard=False) if continued else None
    start = earlier.module.adapters[:, 1] if continued else 0

    whole, half = (
        train(model, toy(), recipe=quick(strength=strength), start_from=earlier).module.adapters
        for strength in (1, 0.5)
    )

    assert (whole[:, 1] - start).abs().max() > 1e-3
    torch.testing.assert_close(half[:, 1] - start, (whole[:, 1] - start) / 2)
    torch.testing.assert_close(half[:, 0], whole[:, 0])


@pytest.mark.parametrize("method", ["edit", "frat"])
def test_a_module_that_has_not_learned_is_the_base_model(model, method):
    plugin = train(model, toy(), recipe=quick(method=method, learning_rate=1e-9, strength=1))

    stored = Plugin.from_bytes(plugin.to_bytes())
    np.testing.assert_allclose(model.logits(GOOD, plugin=stored), model.logits(GOOD), atol=1e-4)


def test_tokens_and_prefixes_count_in_full_after_an_ordinary_run(model):
    plugin = train(model, toy(400), recipe=quick(method="plain", epochs=2, strength=1))

    assert plugin.module.blend == 1


@pytest.mark.parametrize(("preset", "epochs"), [(None, 3), ("quick", 3), (" Full", 20)])
def test_a_preset_sets_the_budget_unless_one_is_given(model, preset, epochs):
    def steps(**budget):
        recipe = quick(method="plain", batch_size=64, preset=preset, **budget)
        return train(model, toy(40), recipe=recipe).manifest.metrics["training"]["steps"]

    assert (steps(epochs=None), steps(epochs=2)) == (epochs, 2)


def test_tavat_has_a_row_for_each_word_of_the_lexicon(model):
    plugin = train(model, toy(), recipe=quick(method="tavat", epochs=0.2), synonyms=TABLE)

    assert plugin.parts == ("lexicon", "module")


def test_the_plugin_stores_clean_and_attacked_accuracy_before_and_after(model, reviews):
    plugin = train(model, reviews, recipe=Recipe(method="none", attack_samples=20), synonyms=TABLE)

    metrics = Plugin.from_bytes(plugin.to_bytes()).manifest.metrics
    assert plugin.parts == ("guard", "lexicon")
    assert (metrics["clean"]["before"], metrics["clean"]["after"]) == (1, 1)
    assert metrics["attacks"]["deepwordbug"]["after"] > metrics["attacks"]["deepwordbug"]["before"]
    assert metrics["attacks"]["synonym"]["texts"] == 20


def test_a_seed_reproduces_the_file(model):
    files = [train(model, toy(), recipe=quick(seed=seed, dropout=0.1)).to_bytes() for seed in (1, 1)]

    assert files[0] == files[1]
    other = train(model, toy(), recipe=quick(seed=2, dropout=0.1))
    assert not torch.equal(other.module.prefixes, Plugin.from_bytes(files[0]).module.prefixes)


@pytest.mark.parametrize(
    "changes", [{"method": "edit"}, {"method": "frat"}, {"method": "fat"}, {"method": "fat", "interval": 2}]
)
def test_a_resumed_run_ends_as_an_unbroken_one_does(model, tmp_path, changes):
    recipe, stages, steps = quick(epochs=3, dropout=0.1, **changes), [], itertools.count()

    def interrupt(progress):
        if progress.loss and next(steps) == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(model, toy(), recipe=recipe, checkpoints=tmp_path, checkpoint_every_s=0, progress=interrupt)
    [checkpoint] = tmp_path.glob("*.safetensors")
    checkpoint.with_stem(checkpoint.stem + "-cut").write_bytes(checkpoint.read_bytes()[:-10])
    resumed = train(
        model, toy(), recipe=recipe, checkpoints=tmp_path, progress=lambda p: stages.append(p.stage)
    )

    assert any("resumed at step" in stage for stage in stages)
    assert resumed.to_bytes() == train(model, toy(), recipe=recipe).to_bytes()


def test_another_runs_checkpoint_is_not_resumed(model, tmp_path):
    train(model, toy(100), recipe=QUICK, checkpoints=tmp_path)

    assert (
        train(model, toy(), recipe=QUICK, checkpoints=tmp_path).to_bytes()
        == train(model, toy(), recipe=QUICK).to_bytes()
    )


@pytest.mark.parametrize("options", [{}, {"watch": "NEGATIVE"}, {"epochs": 1e5}])
def test_minutes_bound_the_whole_run_which_has_one_bar(model, monkeypatch, options):
    """Time passes only while the model reads, so the test does not depend on the machine."""
    reports, tokens, forward = [], [0], model.encoder.forward

    def counted(windows, embeddings, *arguments, **keywords):
        tokens[0] += len(embeddings) * (3 if torch.is_grad_enabled() else 1)
        return forward(windows, embeddings, *arguments, **keywords)

    monkeypatch.setattr(model.encoder, "forward", counted)
    plugin = train(
        model,
        toy(300),
        recipe=Recipe(minutes=4, **options),
        progress=reports.append,
        clock=lambda: tokens[0] / 1000,
    )

    fractions = [report.fraction for report in reports]
    assert 120 < tokens[0] / 1000 <= 240
    assert plugin.manifest.metrics["warnings"] == []
    assert fractions == sorted(fractions)
    assert (fractions[-1], reports[-1].seconds_left) == (1, 0)


def test_a_run_that_cannot_keep_to_its_minutes_says_so_before_its_first_stage(model):
    reports = []

    with pytest.warns(UserWarning, match="The shortest run on this machine takes about 4 seconds"):
        plugin = train(
            model,
            toy(),
            recipe=quick(minutes=0.001, epochs=0.1, review_rate=0),
            progress=reports.append,
            clock=lambda: 0,
        )

    first = next(each for each in reports if each.seconds_left is not None)
    assert (first.stage, round(first.seconds_left)) == ("building the guard and lexicon", 4)
    assert "shortest run" in plugin.manifest.metrics["warnings"][0]


def test_a_collapsed_plugin_is_marked_failed(model):
    recipe = quick(method="fat", epsilon=50, epochs=8, learning_rate=0.3, strength=1)

    manifest = train(model, toy(300), recipe=recipe).manifest

    assert manifest.metrics["clean"]["after"] < 0.75
    assert manifest.failed


def test_unlabelled_rows_get_the_base_models_answers_and_a_warning(model):
    with pytest.warns(UserWarning, match="learns its misses too"):
        manifest = train(model, [Example(example.text) for example in toy()], recipe=QUICK).manifest

    assert manifest.metrics["clean"]["before"] == manifest.metrics["clean"]["after"] == 1
    assert "120 rows have no label" in manifest.metrics["warnings"][0]


@pytest.mark.parametrize(
    ("head", "good", "bad"),
    [
        ({"labels": "abc"}, (2,), (0,)),
        ({"labels": "abc", "problem_type": "multi_label_classification"}, (2,), (0,)),
        ({"labels": ["good"]}, (1,), (0,)),
    ],
    ids=["classes", "multi-label", "single-logit"],
)
def test_each_kind_of_head_trains_on_pairs_and_fits_a_threshold(tmp_path, head, good, bad):
    model = Classifier.load(build_model(tmp_path, fit=True, **head))
    pairs = [Example("film", good if e.labels == (1,) else bad, text_pair=e.text) for e in toy(400)]
    watch = model.labels[-1]

    plugin = train(model, pairs, recipe=quick(epochs=0.3, watch=watch, target_fpr=0.1, attack_samples=2))

    assert set(plugin.manifest.thresholds) == (set(model.labels) if model.task.multi_label else {watch})
    [answer] = model.predict(["film"], text_pairs=["the story was superb"], plugin=plugin)
    assert watch in answer.labels


def test_a_rate_that_the_data_cannot_show_is_refused_before_training(model):
    with pytest.raises(DataError, match="needs 999 held-out texts labelled as not NEGATIVE"):
        train(model, toy(), recipe=quick(epochs=1e5, watch="negative", target_fpr=0.001))


def test_a_rate_cannot_be_fitted_to_the_base_models_own_answers(model):
    with pytest.warns(UserWarning, match="no label"), pytest.raises(DataError, match="but there are 0"):
        train(model, [Example(e.text) for e in toy()], recipe=quick(watch="negative", target_fpr=0.3))


@pytest.mark.parametrize("labels", [(2,), (), (0, 1)])
def test_labels_that_the_model_cannot_give_are_refused(model, labels):
    with pytest.raises(DataError, match="do not fit NEGATIVE, POSITIVE"):
        train(model, [*toy(), Example("odd", labels)], recipe=QUICK)


def test_caught_evasions_are_trained_on_except_those_held_out_to_report(model, monkeypatch):
    rng, trained_on, read = random.Random(0), set(), TrainingBatch.read
    texts = [f"{''.join(rng.choices(string.ascii_lowercase, k=12))} dull" for _ in range(24)]
    monkeypatch.setattr(
        TrainingBatch,
        "read",
        lambda batch, rows: trained_on.update(e.text for e in rows) or read(batch, rows),
    )
    data = toy() + [Example(text.upper(), (1,)) for text in texts]

    plugin = train(
        model, data, recipe=quick(method="fat", epochs=3, watch="positive"), evasions=map(Example, texts)
    )

    figures, held = plugin.manifest.metrics["evasions"], [text for text in texts if text not in trained_on]
    assert (figures["texts"], figures["trained_on"], len(held)) == (6, 18, 6)
    assert not trained_on & {text.upper() for text in held}
    for name, each in (("before", None), ("after", plugin)):
        answers = model.predict(held, plugin=each)
        assert figures[name] == np.mean([p.label == "POSITIVE" or p.review for p in answers])


def test_training_continues_from_an_earlier_plugin(model):
    earlier = train(
        model, toy(), recipe=quick(watch="negative", repairs=("homoglyph",), strength=1), synonyms=TABLE
    )

    later = train(
        model, toy(), recipe=Recipe(epochs=0.1, learning_rate=1e-9, attack_samples=0), start_from=earlier
    )

    assert later.guard is earlier.guard
    torch.testing.assert_close(later.module.tensors, earlier.module.tensors)
    assert (later.lexicon, later.guard.repairs, later.manifest.watch) == (
        earlier.lexicon,
        ("homoglyph",),
        ("NEGATIVE",),
    )


def test_an_earlier_module_cannot_be_resized(model):
    with pytest.raises(InputError, match="has rank 2, which cannot be changed"):
        train(model, toy(), recipe=Recipe(rank=8), start_from=random_plugin(model, guard=False))


def test_only_what_was_trained_is_counted(model):
    plugin = train(model, toy(), recipe=quick(tokens=0, prefixes=0, rank=2, epochs=0.1))

    assert plugin.manifest.metrics["training"]["parameters"] == plugin.module.adapters.numel()


def test_a_word_in_under_five_rows_leaves_no_trace_in_the_guard(model):
    def known(rows):
        pairs = zip((GOOD + BAD)[:rows], itertools.cycle(THINGS))
        data = toy() + [Example(f"{word} zyxwvq {thing}", (1,)) for word, thing in pairs]
        return train(model, data, recipe=quick(method="none", repairs=None)).guard.known

    assert "zyxwvq" not in known(4)
    assert "zyxwvq" in known(12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "magic"}, "Choose from: steady, edit, frat, fat, none"),
        ({"epochs": 0}, "epochs must be from"),
        ({"minutes": float("nan")}, "minutes must be from"),
        ({"repairs": ("spelling",)}, "no repair 'spelling'"),
        ({"tokens": 0, "prefixes": 0, "rank": 0}, "nothing to train"),
        ({"method": "frat", "rank": 4}, "frat trains no adapters"),
        (
            {"epsilon": 0.5},
            "edit does not read epsilon. Leave it out, or choose a method that does: frat, fat",
        ),
        ({"method": "fat", "ascent_steps": 3}, "fat does not read ascent_steps"),
        ({"method": "none", "rank": 4}, "none does not read rank"),
        ({"watch": ["negative", "positive"]}, "Leave out the harmless label"),
        ({"preset": "slow"}, "Choose from: fix, quick, full"),
        ({"watch": "spam"}, "labels are NEGATIVE, POSITIVE"),
        ({"target_fpr": 0.1}, "needs a label to watch"),
    ],
)
def test_a_wrong_recipe_is_named(model, changes, message):
    with pytest.raises(InputError, match=message):
        train(model, toy(), recipe=quick(**changes))
