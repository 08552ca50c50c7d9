"""How much of a text is searched.

Work is counted in steps of the walk, so that an answer does not depend on the machine. Each segment of a text
has its own budget, so a flood in one part takes nothing from another.
"""

from collections import defaultdict
from functools import lru_cache

from plugat.guard.draft import Span
from plugat.guard.switches import Switches
from plugat.guard.words.lattice import usual_steps
from plugat.guard.words.speller import Speller
from plugat.guard.words.survey import Survey

SEGMENT_CHARS = 1000
SEGMENT_STEPS = 6500  # for all rounds together. Honest text seldom needs a fifth of it.
_RETRY_STEPS = 1500  # more, for a region that its usual allowance does not finish
_STEPS_FOR_REGION, _STEPS_FOR_CHAR = 40, 2  # what a region costs besides its walk
_LONGEST_CACHED = 96  # longer regions stay out of the cache, which would otherwise have no bound in bytes

_cached_survey = lru_cache(maxsize=8192)(Survey)


class Budget:
    """For one text."""

    def __init__(self, speller: Speller, switches: Switches) -> None:
        self.speller, self.switches = speller, switches
        self._spent: dict[int, float] = defaultdict(float)
        self._known: dict[str, Survey] = {}

    def surveys(self, text: str, spans: list[Span]) -> dict[Span, Survey]:
        """For as many of the regions as it can pay for, taken in the order given."""
        found: dict[Span, Survey] = {}
        for extra in (0, _RETRY_STEPS):
            for span in spans:
                is_done = span in found and found[span].lattice.is_complete
                if not is_done and (own := self._search(text, span, extra)):
                    found[span] = own
        return found

    def _search(self, text: str, span: Span, extra: int) -> Survey | None:
        region, spent = text[span[0] : span[1]], self._spent
        segments = range(span[0] // SEGMENT_CHARS, (span[1] - 1) // SEGMENT_CHARS + 1)
        left = int(SEGMENT_STEPS * len(segments) - sum(map(spent.__getitem__, segments)))
        cost = _STEPS_FOR_REGION + _STEPS_FOR_CHAR * len(region)
        own = self._known.get(region)
        if is_known := own is not None and (own.lattice.is_complete or not extra):
            cost //= 4
        if left < cost + extra * (not is_known):
            return None
        if not is_known:
            allowance = min(usual_steps(region) + extra, left - cost)
            survey = _cached_survey if len(region) <= _LONGEST_CACHED else Survey
            own = self._known[region] = survey(region, self.speller, self.switches, allowance)
            cost += own.lattice.effort
        for segment in segments:
            spent[segment] += cost * (SEGMENT_STEPS - spent[segment]) / left
        return own
