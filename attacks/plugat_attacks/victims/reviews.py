"""Review for victims that are not a plugin in this process: a confidence threshold, and a server's rule."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plugat.manifest import ReviewSettings
from plugat.policy import Policy
from plugat.task import Floats, Task
from plugat_attacks.victims.victim import Labels, Query, Replies, Review, Victim, digest, wrong_answers

Ask = Callable[[Sequence[Query]], Sequence[Mapping[str, Any]]]  # gives predictions, as /predict does


def with_confidence_threshold(victim: Victim, *, bar: float, harmful: Labels) -> Victim:
    """The victim with the plainest review rule: a text is sent if its label's margin is under the bar."""

    def run(queries: Sequence[Query], task: Task, truths: Sequence[Labels] | None) -> Replies:
        logits = victim.run(queries)
        given = wrong_answers(Policy(task, harmful), logits, truths) if truths else task.decide(logits)
        return Replies(logits, _margins(task, logits, given, harmful), np.zeros(len(logits)))

    description = f"{victim.description}, with review on confidence alone"
    identity = digest([victim.identity, "confidence", harmful])
    return replace(
        victim, description=description, identity=identity, review=Review(run, bar), harmful=harmful
    )


def without_review(victim: Victim) -> Victim:
    """The victim as if its plugin had no review rule. The two share their cache of logits."""
    description = f"{victim.description}, with its review rule ignored"
    return replace(
        victim, description=description, identity=digest([victim.identity, "no review"]), review=None
    )


def review_of_server(ask: Ask, settings: ReviewSettings, harmful: Labels) -> Review:
    """A server gives the tamper score and whether a text is reviewed, but not the slack."""

    def run(queries: Sequence[Query], task: Task, truths: Sequence[Labels] | None) -> Replies:
        predictions = ask(queries)
        logits, tampers, reviewed = (
            np.array([each[name] for each in predictions]) for name in ("logits", "tamper", "review")
        )
        answers = task.decide(logits)
        given = wrong_answers(Policy(task, harmful), logits, truths) if truths else answers
        guess = settings.slack(_margins(task, logits, given, harmful), tampers)
        known = np.where(reviewed, np.minimum(guess, settings.bar - 1), np.maximum(guess, settings.bar))
        return Replies(
            logits, np.where([a == b for a, b in zip(answers, given, strict=True)], known, guess), tampers
        )

    return Review(run, settings.bar, is_exact=False)


def _margins(task: Task, logits: Floats, given: Sequence[Labels], harmful: Labels) -> Floats:
    from plugat.review.verdict import margins_to_rivals

    margins = (
        margins_to_rivals(Policy(task, harmful), *each).values() for each in zip(logits, given, strict=True)
    )
    return np.array([min(each, default=math.inf) for each in margins])
