"""A victim that shows only verdicts, and may remember what it was sent: a server, as an outsider meets it.

Its answer to a text can depend on every earlier text. So no answer is cached, no text is sent again to check
it, and no result is resumed from the journal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plugat.errors import InputError
from plugat.task import Floats, Task
from plugat_attacks.victims.victim import Query, Replies, Review, Victim, digest

# Stand-ins for the slack, which such a victim does not show.
_REVIEWED, _BAR, _STANDS = 0.0, 0.5, 1.0


@dataclass(frozen=True)
class Verdict:
    labels: Sequence[str]
    review: bool = False


def stateful_victim(
    task: Task, ask: Callable[[Query, str], Verdict], description: str, *, has_guard: bool = False
) -> Victim:
    """`ask` takes one query and the name of its caller. It is called once for each try, in order."""
    task = Task(task.labels, task.kind)  # the victim has applied its own thresholds

    def send(queries: Sequence[Query], callers: Sequence[str]) -> Replies:
        verdicts = [ask(query, caller) for query, caller in zip(queries, callers, strict=True)]
        logits = np.array(
            [[1.0 if name in each.labels else -1.0 for name in task.labels] for each in verdicts]
        )
        slack = np.array([_REVIEWED if each.review else _STANDS for each in verdicts])
        return Replies(logits[:, -task.outputs :], slack, np.zeros(len(verdicts)))

    def send_as_strangers(queries: Sequence[Query], *_: object) -> Replies:
        return send(queries, [digest(query) for query in queries])

    def refuse(queries: Sequence[Query]) -> Floats:
        raise InputError(f"{description} hides its scores. Give its admin key.")

    review = Review(send_as_strangers, _BAR, is_exact=False)
    return Victim(task, refuse, description, "stateful", review=review, send=send, has_guard=has_guard)


def with_transcript(victim: Victim) -> tuple[Victim, dict[Query, Replies]]:
    """The victim, and a mapping that fills with its reply to each query that an attack sends."""
    transcript: dict[Query, Replies] = {}
    send = victim.send
    assert send is not None

    def send_and_note(queries: Sequence[Query], callers: Sequence[str]) -> Replies:
        replies = send(queries, callers)
        for row, query in enumerate(queries):
            # A text that once went unreviewed has got through, whatever becomes of a later copy.
            if query not in transcript or transcript[query].slack[0] < _BAR:
                transcript[query] = replies[row : row + 1]
        return replies

    return replace(victim, send=send_and_note), transcript
