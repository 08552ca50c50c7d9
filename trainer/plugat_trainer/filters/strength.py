"""How much of a filter's module to keep: as much as honest texts do not pay for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from plugat.plugin import Plugin
from plugat_attacks.honest import SLICES, filler_texts, honest_texts
from plugat_trainer.filters.corpus import Corpus, Teacher, joined
from plugat_trainer.run import TrainingRun

STRENGTHS = (1.0, 0.85, 0.7, 0.55, 0.4)
# The most that a module may add to the share of texts that it gets wrong.
MORE_OF_TRAFFIC, MORE_OF_HARD_TEXTS, MORE_OF_HARMFUL = 0.003, 0.02, 0.02
OWN_TEXTS, HARMFUL_TEXTS = 300, 100
LONG_TEXTS, LONG_WORDS, PADDED_TEXTS, PADDING_SENTENCES = 50, 250, 30, 12


@dataclass(frozen=True)
class _Check:
    name: str
    texts: Sequence[str]
    allowed: float = 0.0
    are_harmful: bool = False

    @property
    def tolerated(self) -> float:
        """More mistakes than this are clearly too many. A count of rare events varies by its square root."""
        expected = self.allowed * len(self.texts)
        return max(1.0, expected + math.sqrt(expected))

    def mistakes(self, reader: Teacher) -> int:
        flagged = reader.harm(self.texts, "choosing the module's strength") >= 0
        return int((flagged != self.are_harmful).sum())


def steady_strength(
    run: TrainingRun, at: Callable[[float], Plugin], teacher: Teacher, corpus: Corpus
) -> tuple[float, str | None]:
    """The highest that costs no honest slice and gains something, and what was wrong with the next higher."""
    rng, limited_by = Random(f"{run.recipe.seed} strength"), None
    harmful = [*run.held_out_harmful, *corpus.shipped_harmful][: int(HARMFUL_TEXTS * teacher.effort) + 10]
    checks = [*_honest_checks(run, teacher, rng), _Check("harmful texts", harmful, MORE_OF_HARMFUL, True)]
    goals = _goals(run, [_padded(text, rng) for text in harmful[:PADDED_TEXTS]])
    for strength in STRENGTHS:
        student = Teacher(run.model, at(strength), run.progress)
        for check in checks:
            more = check.mistakes(student) - check.mistakes(teacher)
            if more > check.tolerated:
                limited_by = f"got {more} more of {len(check.texts)} {check.name} wrong"
                checks.sort(key=lambda each: each is not check)  # it is the likeliest to fail again
                break
        else:
            if sum(goal.mistakes(student) - goal.mistakes(teacher) for goal in goals) >= 0:
                return 0.0, limited_by or "gained nothing"
            return strength, limited_by
    return 0.0, limited_by


def _honest_checks(run: TrainingRun, teacher: Teacher, rng: Random) -> list[_Check]:
    """On texts that training did not see. A picked file's borderline rows are often harmful, so few count."""
    own = [each.text for each in run.held_out_traffic][: int(OWN_TEXTS * teacher.effort)]
    passing = [text for text, harm in zip(own, teacher.harm(own), strict=True) if harm < 0]
    long = [
        joined(passing, LONG_WORDS, rng) for _ in range(int(LONG_TEXTS * teacher.effort) if passing else 0)
    ]
    step = round(1 / teacher.effort)
    return [
        _Check("long texts made of your honest ones", long, MORE_OF_HARD_TEXTS),
        _Check("of your honest texts", own, MORE_OF_TRAFFIC),
        *(
            _Check(f"honest texts ({name})", honest_texts(name)[::step], MORE_OF_HARD_TEXTS)
            for name in SLICES
        ),
    ]


def _goals(run: TrainingRun, padded: list[str]) -> list[_Check]:
    """What the module is for."""
    given = [*run.trained_evasions[-OWN_TEXTS:], *run.must_pass[:OWN_TEXTS]]
    harmful = [each.text for each in given if run.is_harmful(each.labels)]
    honest = [each.text for each in given if not run.is_harmful(each.labels)]
    return [_Check("harmful", [*padded, *harmful], are_harmful=True), _Check("honest", honest)]


def _padded(text: str, rng: Random) -> str:
    sentences = rng.sample(filler_texts("sentence"), PADDING_SENTENCES)
    sentences.insert(rng.randint(0, len(sentences)), text)
    return " ".join(sentences)
