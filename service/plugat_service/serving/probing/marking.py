"""The detector, applied to one request's predictions."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

from plugat_service.moderation.capturing import Outcome
from plugat_service.serving.probing.chains import Verdict
from plugat_service.serving.probing.detector import ProbingDetector

_INLINE_CHARS = 2000  # up to here a text takes about a millisecond, which is not worth a thread


async def mark_probing(
    detector: ProbingDetector,
    outcomes: list[Outcome],
    *,
    message_of: Mapping[str, int],
    caller: str | None,
    judged_by: str,
    run: Callable[[str], Awaitable[list[Outcome]]],
) -> list[Outcome]:
    """`run` classifies a part of a text, with the same plugin. Few texts need it."""
    case = outcomes[0].decision.case
    # Texts that are judged in different ways are kept apart, or passing in one way would clear a text.
    scope = f"{judged_by} {case.policy.harmful} {case.reader.truncate}"

    def verdict_of(outcome: Outcome) -> Verdict:
        return Verdict.of(outcome.decision.prediction, case.policy.harmful_names)

    async def mark(outcome: Outcome) -> Outcome:
        text, own = "\n".join(outcome.texts), outcome.decision.prediction
        examine = partial(detector.examine, text, caller, verdict_of(outcome), time.time(), scope=scope)
        finding = examine() if len(text) <= _INLINE_CHARS else await asyncio.to_thread(examine)
        if finding is None:
            return outcome
        part = finding.shared_part
        if not detector.record(finding, verdict_of(*await run(part)) if part else None):
            return outcome
        held = replace(own, review=True, reasons=[*own.reasons, "probing"])
        return replace(outcome, prediction=case.policy.for_our_clients(held))

    marked: list[Outcome] = []
    stopped: set[int] = set()  # a message is one try, so once one of its texts is stopped, no other counts
    for outcome in outcomes:
        if marked:
            await asyncio.sleep(0)  # let other requests use the event loop
        message = message_of.get(outcome.texts[0])
        marked.append(outcome if message in stopped else await mark(outcome))
        if message is None:
            continue
        if marked[-1].prediction.held_on_evidence or verdict_of(outcome) is Verdict.BLOCKED:
            stopped.add(message)
    return marked
