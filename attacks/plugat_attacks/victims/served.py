"""A model in this process, as plugat serves it: guard, plugin, windows and thresholds together."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from plugat.case import Case
from plugat.classifier import Classifier
from plugat.defense import Score, defend, drive
from plugat.plugin import Plugin
from plugat.reading.texts import as_inputs
from plugat.task import Labels
from plugat_attacks.victims.victim import Query, Reply, Sender, Shown, Victim, digest, remembered


@dataclass(frozen=True, kw_only=True)
class Served(Victim):
    shows: ClassVar[Shown] = "headroom"

    model: Classifier
    score: Score

    def reply(self, batch: Sequence[Query], senders: Sequence[Sender]) -> list[Reply]:
        def as_if_wrong(row: int, case: Case) -> Case:
            truth = senders[row].truth
            return case if truth is None else replace(case, labels=_wrong_answer(case, truth))

        inputs = as_inputs(*zip(*batch, strict=True))
        steps = defend(inputs, self.model.reader(self.plugin, self.policy), self.policy, assume=as_if_wrong)
        return [
            Reply(
                each.case.labels,
                each.verdict.headroom,
                each.case.logits,
                each.verdict,
                each.explanation if each.verdict.review and sender.truth is None else None,
            )
            for each, sender in zip(drive([steps], self.score), senders, strict=True)
        ]

    def without(self, *parts: str) -> "Served":
        """Without parts that hold texts or stop them early. The two victims share their cache of scores."""
        assert self.plugin is not None
        return replace(served(self.model, self.plugin.without(*parts)), policy=self.policy, score=self.score)


def served(model: Classifier, plugin: Plugin | None = None) -> Served:
    description = f"{model.name} ({model.fingerprint[:12]}) in {model.precision} on {model.device.type}"
    content = "" if plugin is None else hashlib.sha256(plugin.to_bytes()).hexdigest()
    if plugin is not None and plugin.parts:
        description += f", with {' + '.join(plugin.parts)} (sha256 {content[:12]})"
    if plugin is not None and plugin.manifest.window_tokens:
        description += f", in windows of {plugin.manifest.window_tokens} tokens"
    return Served(
        policy=model.policy(plugin),
        description=description,
        identity=digest([model.fingerprint, model.precision, content]),
        can_hold=bool(plugin and plugin.suspecting),
        window_tokens=model.max_tokens,
        plugin=plugin,
        model=model,
        score=remembered_scores(model),
    )


def remembered_scores(model: Classifier) -> Score:
    """The model's scores, for windows of one plugin.

    Only what the model makes of a window is kept, so all the edits that a guard undoes cost one pass, and tie
    exactly. A verdict is never kept: it depends on the disguise, which the window no longer shows.
    """
    return remembered(
        model.backend.score,
        key=lambda each: hashlib.sha256(each.key).digest(),
    )


def _wrong_answer(case: Case, truth: Labels) -> Labels:
    """The labels that the text is given, or the nearest wrong answer if those are its true ones."""
    policy, [margins] = case.policy, case.policy.task.margins(case.logits[None])
    if policy.task.multi_label and policy.flags(truth):
        return tuple(label for label in case.labels if label not in policy.harmful)
    if policy.flags(truth):
        margins[list(policy.harmful)] = -np.inf
        return (int(margins.argmax()),)
    if set(case.labels) != set(truth):
        return case.labels
    if policy.task.multi_label:
        return tuple(sorted(set(truth) ^ {int(np.abs(margins).argmin())}))
    margins[truth[0]] = -np.inf
    return (int(margins.argmax()),)
