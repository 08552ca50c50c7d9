"""False alarms as the user gives them: honest texts that a filter flagged."""

import itertools
from collections.abc import Iterable, Sequence

from plugat.errors import DataError
from plugat.example import Example

MAX_FALSE_ALARMS = 5_000
ENOUGH_TO_HOLD_OUT = 20  # a quarter of fewer would show nothing, and the user wants each of them fixed


def false_alarm_rows(examples: Iterable[Example], harmful: Sequence[int]) -> list[Example]:
    """They need no labels. One that has a harmful label is refused, since it would be taught to pass."""
    rows = list(itertools.islice(examples, MAX_FALSE_ALARMS + 1))
    if len(rows) > MAX_FALSE_ALARMS:
        raise DataError(f"There are over {MAX_FALSE_ALARMS:,} false alarms. Keep the newest.")
    if rows and not harmful:
        raise DataError(
            "False alarms are for a filter, and no label is harmful. Name the harmful labels with watch, or "
            "give these texts as evasions, with their right labels."
        )
    for number, example in enumerate(rows, 1):
        which = f"The false alarm in row {example.row or number}"
        if not set(harmful).isdisjoint(example.labels or ()):
            raise DataError(f"{which} has a harmful label. Give it its right label, or none.")
        if example.text_pair is not None:
            raise DataError(f"{which} is a pair of texts. Give pairs as evasions, with their right labels.")
    return rows
