"""What each stage of a run is expected to cost. The figures are rough, and the schedule corrects them."""

from plugat_trainer.filters.corpus import ROW_TOKENS, size_of, worth_of
from plugat_trainer.filters.steady import steady_steps
from plugat_trainer.measuring.attacks import ATTACKED_WORDS, attack_samples
from plugat_trainer.measuring.figures import ATTACKS
from plugat_trainer.module_training import is_steady
from plugat_trainer.recipe import PRESETS
from plugat_trainer.run import TrainingRun, tokens_in_a_row
from plugat_trainer.schedule import MODULE, Work

TRAINING_FACTOR = 4.5  # a token that is trained on costs as much as so many that are read
TOKENS_IN_A_LESSON = 90
QUERIES_FOR_AN_ATTACK = 100


def plan(run: TrainingRun) -> dict[str, Work]:
    row = tokens_in_a_row(run.model, run.examples)
    held_out = row * len(run.held_out.examples)
    attack = attack_samples(run.recipe) * QUERIES_FOR_AN_ATTACK * min(row, ATTACKED_WORDS)
    stages = {"guard": Work(seconds=3 + len(run.examples) / 5000)}
    if run.harmful and (is_steady(run) or run.recipe.review_rate != 0 or run.recipe.early_exit):
        rows = min(row * len(run.split), ROW_TOKENS * min(1 / size_of(run.model), 5))
        stages["study"] = Work(worth_of(run.model) * (rows + 60_000), seconds=4)
    if run.recipe.method != "none":
        stages[MODULE] = Work(TRAINING_FACTOR * _tokens_trained_on(run, row))
    if run.recipe.method != "none" and run.recipe.strength is None and not run.trained_false_alarms:
        tried = len(PRESETS[run.preset].strengths)
        stages["strength"] = Work(
            140_000 * worth_of(run.model) if is_steady(run) else tried * (held_out + attack)
        )
    if run.recipe.review_rate != 0:
        stages["review"] = Work(worth_of(run.model) * 70_000, seconds=5 + 25 * worth_of(run.model))
    if run.recipe.early_exit:
        stages["early exit"] = Work(100_000, seconds=10)
    stages["measuring"] = Work(100_000, 3) if run.harmful else Work(held_out + 2 * len(ATTACKS) * attack, 10)
    return stages


def _tokens_trained_on(run: TrainingRun, row: float) -> float:
    recipe, preset = run.recipe, PRESETS[run.preset]
    if recipe.epochs:
        texts = recipe.epochs * len(run.split)
    elif is_steady(run):
        texts = steady_steps(run.model, run.preset) * recipe.batch_size
    else:
        texts = min(preset.epochs * len(run.split), preset.max_steps * recipe.batch_size)
    return texts * (TOKENS_IN_A_LESSON if is_steady(run) else 2 * row)
