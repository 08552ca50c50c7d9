"""A victim that shows only verdicts, and may remember what it was sent: a server, as an outsider meets it.

Its answer to a text can depend on every earlier text. So no answer is cached, no text is sent again to check
it, and no result is resumed from the journal.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from plugat_attacks.victims.victim import Query, Reply, Sender, Shown, Victim, digest


@dataclass(frozen=True, kw_only=True)
class StatefulVictim(Victim):
    shows: ClassVar[Shown] = "verdicts"

    # Given a query and its caller, the labels' names and whether the text is held. Called once for each try.
    send: Callable[[Query, str], tuple[Sequence[str], bool]]
    can_hold: bool = True
    transcript: dict[Query, Reply] = field(default_factory=dict)  # its reply to each query so far

    def reply(self, batch: Sequence[Query], senders: Sequence[Sender]) -> list[Reply]:
        replies = []
        for query, sender in zip(batch, senders, strict=True):
            names, is_held = self.send(query, sender.caller or digest(query))
            replies.append(Reply(tuple(map(self.task.index, names)), -math.inf if is_held else math.inf))
            # A text that was once not held has got through, whatever becomes of a later copy.
            if query not in self.transcript or self.transcript[query].is_held:
                self.transcript[query] = replies[-1]
        return replies
