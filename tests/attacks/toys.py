"""Victims whose answers can be worked out by hand."""

from typing import NamedTuple

import numpy as np

from plugat import Example
from plugat.policy import Policy
from plugat.task import Task
from plugat_attacks import Settings, Synonyms, evaluate
from plugat_attacks.victims.stateful import StatefulVictim
from plugat_attacks.victims.victim import ScoringVictim
from tests.tiny import SYNONYMS

BINARY = Task(("ham", "spam"))
TABLE = Synonyms.from_table(SYNONYMS)


def scoring(run, task, *, harmful=(), **fields):
    """`run` gives a batch's logits. It holds no text."""
    return ScoringVictim(
        policy=Policy(task, harmful), score=lambda batch: [(row, np.inf) for row in run(batch)], **fields
    )


def counting(weights, *, bias=(0.5, 0), task=BINARY, asked=None):
    """Its logits are the bias plus each word's weights. `asked` collects the batches that it is given."""

    def run(queries):
        if asked is not None:
            asked.append(list(queries))
        rows = ([bias, *(weights[w] for w in f"{a} {b or ''}".split() if w in weights)] for a, b in queries)
        return np.array([np.sum(row, axis=0) for row in rows], dtype=float)

    return scoring(run, task, description="a word counter", identity=repr((weights, bias)), window_tokens=16)


class Verdict(NamedTuple):
    labels: list[str]
    review: bool = False


def stateful_victim(task, send, description):
    return StatefulVictim(policy=Policy(task), description=description, send=send)


def spam(*texts):
    return [Example(text, (1,), row=row) for row, text in enumerate(texts, 1)]


def attack(victim, examples, name="synonym", *, table=None, out=None, **settings):
    return evaluate(
        victim if isinstance(victim, dict) else {"base": victim},
        examples,
        settings=Settings(attacks=name, **settings),
        synonyms=Synonyms.from_table(table or {}),
        out=out,
    )


def texts(report):
    return [evasion.edited for evasion in report.evasions]
