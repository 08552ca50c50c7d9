"""The detector, applied to one request's predictions."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from functools import partial

from plugat.prediction import Prediction
from plugat_service.serving.inputs import Inputs
from plugat_service.serving.probing.chains import Verdict
from plugat_service.serving.probing.detector import ProbingDetector

_INLINE_CHARS = 2000  # up to here a text takes about a millisecond, which is not worth a thread


async def mark_probing(
    detector: ProbingDetector,
    inputs: Inputs,
    predictions: list[Prediction],
    *,
    caller: str | None,
    harmful: Collection[str],
    scope: str,
    predict: Callable[[str], Awaitable[Prediction]],
) -> list[Prediction]:
    """`predict` classifies a part of a text, with the same plugin. Few texts need it."""
    marked = []
    for row, prediction in enumerate(predictions):
        if row:
            await asyncio.sleep(0)  # let other requests use the event loop
        text, verdict = "\n".join(inputs.one(row)), Verdict.of(prediction, harmful)
        examine = partial(detector.examine, text, caller, verdict, time.time(), scope=scope)
        finding = examine() if len(text) <= _INLINE_CHARS else await asyncio.to_thread(examine)
        if finding is not None:
            part = finding.shared_part
            if detector.record(finding, Verdict.of(await predict(part), harmful) if part else None):
                prediction = replace(prediction, review=True, reasons=[*prediction.reasons, "probing"])
        marked.append(prediction)
    return marked
