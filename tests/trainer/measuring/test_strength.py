"""How much of a trained module is kept."""

import dataclasses

import numpy as np
import pytest

from plugat import Example, Plugin
from plugat.manifest import Manifest
from plugat_attacks.edits.synonyms import Synonyms
from plugat_cli.training_output import summary
from plugat_trainer import Recipe, train
from plugat_trainer.measuring.strength import weakened
from tests.tiny import BAD, GOOD, SYNONYMS, THINGS, random_plugin, review_rows

ROWS = [Example(row["text"], (int(row["label"] == "POSITIVE"),)) for row in review_rows(300)]
TABLE = Synonyms.from_table(SYNONYMS)
BARE = Recipe(repairs=(), lexicon=False, attack_samples=20)
RUINOUS = dataclasses.replace(BARE, method="fat", rank=4, epsilon=50, epochs=4, learning_rate=0.3)


def tried(plugin, key):
    return {trial["strength"]: trial.get(key) for trial in plugin.manifest.metrics["strength"]["tried"]}


def test_a_module_that_helps_is_kept_at_its_best_strength(model):
    plugin = train(model, ROWS, recipe=dataclasses.replace(BARE, learning_rate=0.005), synonyms=TABLE)

    chosen, attacked = plugin.manifest.metrics["strength"]["chosen"], tried(plugin, "attacked")
    assert attacked[chosen] == max(filter(None, attacked.values())) > attacked[0]
    assert f"Chose strength {chosen:g}:" in summary(plugin.manifest)


def test_a_module_that_costs_clean_accuracy_is_left_out(model):
    plugin = train(model, ROWS, recipe=RUINOUS, synonyms=TABLE)

    assert (plugin.parts, plugin.manifest.failed, plugin.manifest.attacks_seen) == ((), False, ())
    assert tried(plugin, "clean")[1] < 0.75
    assert "Chose strength 0: no module" in summary(plugin.manifest)


def test_a_module_that_helps_only_the_attacker_is_left_out(model):
    """The attack's one synonym is harmless to the base model, but training makes it a sign of one label."""
    table = Synonyms.from_table({thing: ["today"] for thing in THINGS})
    rows = [row for row in ROWS if "today" not in row.text]
    poison = [Example(f"the today was {word}", (0,)) for word in GOOD] * 20
    recipe = dataclasses.replace(BARE, method="plain", tokens=0, prefixes=0, rank=8, learning_rate=0.02)

    plugin = train(
        model, rows + poison, recipe=dataclasses.replace(recipe, epochs=8, max_clean_drop=100), synonyms=table
    )

    attacked = tried(plugin, "attacked")
    assert attacked[1] < attacked[0] <= attacked[plugin.manifest.metrics["strength"]["chosen"]]


def test_a_ruinous_second_training_leaves_the_earlier_module(model):
    earlier = train(model, ROWS, recipe=dataclasses.replace(BARE, epochs=0.2, rank=4, attack_samples=0))

    assert train(model, ROWS, recipe=RUINOUS, start_from=earlier).module is earlier.module


def test_what_a_module_learned_from_evasions_counts_for_it(model):
    texts = [f"{word} {thing}" for word in ("lousy", "dismal", "splendid") for thing in THINGS]
    rarer = int(np.mean(model.task.decide(model.logits(texts))) < 0.5)
    evasions = [Example(text, (rarer,)) for text in texts]
    recipe = dataclasses.replace(
        BARE, method="plain", tokens=0, prefixes=0, rank=8, learning_rate=0.02, attack_samples=0
    )

    plugin = train(model, ROWS, recipe=recipe, evasions=evasions)

    caught = tried(plugin, "evasions")
    assert caught[plugin.manifest.metrics["strength"]["chosen"]] > caught[0]


@pytest.mark.parametrize("continued", [False, True])
def test_strength_runs_from_the_start_of_training_to_its_end(model, continued):
    earlier = random_plugin(model, seed=1, guard=False).module if continued else None
    trained = random_plugin(model, seed=2, guard=False).module
    if continued:
        trained.adapters[:, 0] = earlier.adapters[:, 0]

    def logits(module):
        return model.logits(GOOD + BAD, plugin=Plugin(Manifest(model.base, model.labels), module=module))

    np.testing.assert_allclose(logits(weakened(trained, 1e-6, earlier=earlier)), logits(earlier), atol=1e-4)
    np.testing.assert_allclose(logits(weakened(trained, 1, earlier=earlier)), logits(trained), atol=1e-4)
