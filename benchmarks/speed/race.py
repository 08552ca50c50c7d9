"""Contenders take turns on the same texts, so that a slow minute slows them all."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from benchmarks.speed.bench import PeerError, Row, say

Contender = Callable[[list[str]], float]  # texts → seconds


@dataclass
class Race:
    rates: dict[str, list[float]] = field(default_factory=dict)  # texts a second, in each round
    failures: dict[str, str] = field(default_factory=dict)

    def run(self, contenders: Mapping[str, Contender], rounds: Iterable[list[str]]) -> None:
        for texts in rounds:
            for name, contender in contenders.items():
                if name in self.failures:
                    continue
                time.sleep(0.05)  # the last one's threads spin for a while before they sleep
                try:
                    seconds = contender(texts)
                except PeerError as error:
                    self.drop(name, error)
                else:
                    self.rates.setdefault(name, []).append(len(texts) / seconds)

    def drop(self, name: str, error: PeerError) -> None:
        say(f"{name}: {error}")
        self.failures[name] = str(error)
        self.rates.pop(name, None)

    def rate(self, name: str) -> float:
        return statistics.median(self.rates[name])

    def ratios(self, ours: str, theirs: str) -> list[float]:
        return [a / b for a, b in zip(self.rates[ours], self.rates[theirs], strict=True)]

    def versus(self, title: str, ours: Sequence[str], theirs: Sequence[str]) -> Row:
        """The fastest of ours against the fastest of theirs. With one missing, there is no figure."""
        missing = "; ".join(f"{n}: {self.failures[n]}" for n in (*ours, *theirs) if n in self.failures)
        sides = [[name for name in side if name in self.rates] for side in (ours, theirs)]
        if not all(sides):
            return Row(title, None, "×", missing)
        a, b = (max(side, key=self.rate) for side in sides)
        ratios = self.ratios(a, b)
        detail = (
            f"{a}: {self.rate(a):.3g}/s; {b}: {self.rate(b):.3g}/s; "
            f"rounds {min(ratios):.2f} to {max(ratios):.2f}"
        )
        if missing:
            return Row(title, None, "×", f"{detail}; {missing}")
        return Row(title, statistics.median(ratios), "×", detail)

    def medians(self) -> dict[str, float]:
        return {name: self.rate(name) for name in self.rates}


def timed(function: Callable[[list[str]], object], clock: str = "wall") -> Contender:
    now = time.perf_counter if clock == "wall" else time.process_time

    def contender(texts: list[str]) -> float:
        started = now()
        function(texts)
        return now() - started

    return contender


def check_labels(labels: Sequence[int], expected: Sequence[int]) -> None:
    """A peer that is fast because it is broken does not count. Rounding may change a few."""
    same = sum(a == b for a, b in zip(labels, expected, strict=True))
    if same < 0.9 * len(labels) - 1:
        raise PeerError(f"only {same} of its {len(labels)} labels are ours")
