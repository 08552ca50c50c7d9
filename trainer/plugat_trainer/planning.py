"""What each stage would cost, if it ran. The figures are rough, and the schedule corrects them."""

from plugat_trainer.filters.corpus import row_tokens_for, worth_of
from plugat_trainer.measuring.accuracy import ATTACKED_WORDS, ATTACKS
from plugat_trainer.module_training import module_steps
from plugat_trainer.recipe import PRESETS
from plugat_trainer.run import TrainingRun
from plugat_trainer.schedule import MODULE, Work

TRAINING_FACTOR = 4.5  # a token that is trained on costs as much as so many that are read
TOKENS_IN_A_LESSON = 90
QUERIES_FOR_AN_ATTACK = 100


def costs(run: TrainingRun) -> dict[str, Work]:
    row, worth = run.row_tokens, worth_of(run.model)
    held_out = row * len(run.held_out.examples)
    attack = run.attack_samples * QUERIES_FOR_AN_ATTACK * min(row, ATTACKED_WORDS)
    studied = min(row * len(run.split), row_tokens_for(run.model))
    step = run.recipe.batch_size * (TOKENS_IN_A_LESSON if run.is_steady else 2 * row)
    tried = len(PRESETS[run.preset].strengths)
    return {
        "guard": Work(seconds=3 + len(run.examples) / 5000, least_effort=1),
        "study": Work(worth * (studied + 60_000), seconds=4),
        MODULE: Work(TRAINING_FACTOR * module_steps(run) * step),
        "strength": Work(140_000 * worth if run.is_steady else tried * (held_out + attack)),
        "calibration": Work(),
        "review": Work(70_000 * worth, seconds=5 + 25 * worth),
        "early exit": Work(120_000, seconds=14),
        "measuring": Work(100_000, 3) if run.harmful else Work(held_out + 2 * len(ATTACKS) * attack, 10),
    }
