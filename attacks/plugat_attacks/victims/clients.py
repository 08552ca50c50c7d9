"""Victims that are a client's own code around another victim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import regex

from plugat.policy import Policy
from plugat.task import Floats, logit
from plugat_attacks.victims.victim import Query, Reply, ScoringVictim, Sender, Victim, digest, logits_of

_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|\n+")


@dataclass(frozen=True, kw_only=True)
class ActsOnScores(Victim):
    """A client that removes a text from one harmful score and holds it from another. Review holds it too."""

    inner: Victim
    remove_at: float | None  # None: it removes what is given a harmful label
    hold_at: float | None

    def reply(self, batch: Sequence[Query], senders: Sequence[Sender]) -> list[Reply]:
        replies = []
        for query, reply in zip(batch, self.inner.reply(batch, senders), strict=True):
            acted = self._act_on(reply)
            if (
                self.policy.flags(reply.labels)
                and not self.policy.flags(acted.labels)
                and self._room(reply) >= 0
            ):
                # The client lets this text by, though the plugin flags it. A search was given the headroom
                # that it would have unflagged, but only its real one counts.
                acted = self._act_on(*self.inner.ask([query]))
            replies.append(acted)
        return replies

    def _act_on(self, reply: Reply) -> Reply:
        labels, harmful = reply.labels, self.policy.harmful
        if self.remove_at is not None:
            [odds] = self.task.log_odds(logits_of([reply]))
            removed_for = tuple(label for label in harmful if odds[label] >= logit(self.remove_at))
            labels = removed_for or tuple(label for label in labels if label not in harmful)
        return Reply(
            labels, min(reply.headroom, self._room(reply)), reply.logits, explanation=reply.explanation
        )

    def _room(self, reply: Reply) -> float:
        """How far the text is under the score from which the client holds it, in log-odds."""
        if self.hold_at is None:
            return math.inf
        return logit(self.hold_at) - float(harmful_odds(self.policy, [reply])[0])


def acting_on_scores(victim: Victim, *, remove_at: float | None, hold_at: float | None) -> Victim:
    policy, task = victim.policy, victim.task
    # Searches then aim at the client's score. A head that gives one label can have only one threshold.
    if remove_at and (task.multi_label or len(policy.harmful) == 1):
        policy = replace(policy, task=replace(task, thresholds=dict.fromkeys(policy.harmful, remove_at)))
    return ActsOnScores(
        policy=policy,
        description=victim.description,
        identity=digest([victim.identity, remove_at and round(logit(remove_at), 3), hold_at]),
        can_hold=victim.can_hold or hold_at is not None,
        window_tokens=victim.window_tokens,
        plugin=victim.plugin,
        inner=victim,
        remove_at=remove_at,
        hold_at=hold_at,
    )


def by_sentence(base: Victim) -> Victim:
    """The fix that an owner writes in ten lines: the worst of the whole text and each sentence alone."""

    def score(queries: Sequence[Query]) -> list[tuple[Floats, float]]:
        parts = [[(text, pair), *((each, pair) for each in _sentences(text))] for text, pair in queries]
        logits = iter(logits_of(base.ask([part for own in parts for part in own])))
        return [(base.policy.worst_of(np.stack(list(islice(logits, len(own))))), math.inf) for own in parts]

    return ScoringVictim(
        policy=base.policy,
        description=f"{base.description}, scoring each sentence alone too",
        identity=digest([base.identity, "by sentence"]),
        window_tokens=base.window_tokens,
        score=score,
    )


def harmful_odds(policy: Policy, replies: Sequence[Reply]) -> Floats:
    """The log-odds of each text's highest harmful score."""
    odds: Floats = policy.task.log_odds(logits_of(replies))[:, policy.harmful].max(axis=1)
    return odds


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
