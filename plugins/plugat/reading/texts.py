"""From a text to its windows, by way of the guard, and from their logits back to the text's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from plugat.errors import InputError
from plugat.guard import Repaired
from plugat.plugin.file import Plugin
from plugat.reading.tokenizer import Ids, Tokenizer, Tokens
from plugat.reading.windows import Window, cover, share
from plugat.task import Floats, Task

Pairs = Sequence[str | None] | None


@dataclass(frozen=True)
class Rule:
    """How a text is to be read and judged."""

    plugin: Plugin | None
    task: Task
    watch: int | None


@dataclass(frozen=True, eq=False)
class Reading:
    """A text made ready for the encoder, and what is needed to turn its windows' logits into an answer."""

    windows: list[Window]
    repaired_windows: int  # how many come first; any others are of the text as it came
    task: Task
    watch: int | None
    repairs: tuple[str, ...]
    truncated: bool
    plugin: Plugin | None = None
    texts: tuple[Repaired, ...] = ()  # the text, or both of a pair, as the guard left them
    window_size: int = 0
    truncate: bool = False
    tokens: tuple[Tokens, ...] = ()  # of each of `texts`, even those that truncation left out

    def combine(self, logits: Floats) -> Floats:
        """[windows, outputs] → [outputs]: the mean, unless a label is watched."""
        if len(logits) == 1:
            return np.array(logits[0])
        mean: Floats = logits[: self.repaired_windows].mean(axis=0)
        if self.watch is None:
            return mean
        highest: Floats = logits[self.task.log_odds(logits)[:, self.watch].argmax()]
        if not self.task.multi_label:
            return highest
        mean[self.watch] = highest[self.watch]  # the other labels are independent of it
        return mean


def by_text(readings: Sequence[Reading], logits: Floats) -> Iterator[tuple[Reading, Floats]]:
    """Each reading with its own share of `logits`, which are those of all their windows in order."""
    start = 0
    for reading in readings:
        yield reading, logits[start : (start := start + len(reading.windows))]


def as_inputs(texts: Sequence[str], text_pairs: Pairs) -> list[tuple[str, ...]]:
    """Each input as (text,) or (text, pair)."""
    if isinstance(texts, str) or isinstance(text_pairs, str):
        raise InputError("Pass a list of texts, even for one: predict([text]).")
    texts = list(texts)
    pairs = [None] * len(texts) if text_pairs is None else list(text_pairs)
    if len(pairs) != len(texts):
        raise InputError(f"There are {len(texts)} texts but {len(pairs)} second texts.")
    inputs: list[tuple[str, ...]] = [
        (text,) if pair is None else (text, pair) for text, pair in zip(texts, pairs, strict=True)
    ]
    for number, each in enumerate(inputs):
        for text in each:
            if not isinstance(text, str):
                raise InputError(f"Text {number} is a {type(text).__name__}, not a string.")
    return inputs


def read(
    tokenizer: Tokenizer, inputs: list[tuple[str, ...]], rules: list[Rule], *, size: int, truncate: bool
) -> list[Reading]:
    guards = [rule.plugin.guard if rule.plugin else None for rule in rules]
    repaired = [
        tuple(guard.repair(text) if guard else Repaired(text) for text in raw)
        for raw, guard in zip(inputs, guards, strict=True)
    ]
    return _read_repaired(tokenizer, repaired, rules, size=size, truncate=truncate)


def read_again(tokenizer: Tokenizer, reading: Reading, inputs: list[tuple[str, ...]]) -> list[Reading]:
    """Other forms of a reading's texts, cut into windows as it was. They need no repair."""
    rules = [Rule(reading.plugin, reading.task, reading.watch)] * len(inputs)
    texts = [tuple(map(Repaired, each)) for each in inputs]
    return (
        _read_repaired(tokenizer, texts, rules, size=reading.window_size, truncate=reading.truncate)
        if inputs
        else []
    )


def _read_repaired(
    tokenizer: Tokenizer, inputs: list[tuple[Repaired, ...]], rules: list[Rule], *, size: int, truncate: bool
) -> list[Reading]:
    versions = [_versions(texts, rule) for texts, rule in zip(inputs, rules, strict=True)]
    # Every text goes to the tokenizer in one call.
    flat = [
        (text, rule.plugin)
        for own, rule in zip(versions, rules, strict=True)
        for pair in own
        for text in pair
    ]
    tokens = iter(tokenizer.tokenize([text for text, _ in flat], [plugin for _, plugin in flat]))
    readings = []
    for texts, own, rule in zip(inputs, versions, rules, strict=True):
        forms = [tuple(next(tokens) for _ in pair) for pair in own]
        cuts = [_cut(tokenizer, [each.ids for each in form], rule.plugin, size, truncate) for form in forms]
        readings.append(
            Reading(
                windows=[window for part, _ in cuts for window in part],
                repaired_windows=len(cuts[0][0]),
                task=rule.task,
                watch=rule.watch,
                repairs=tuple(dict.fromkeys(kind for text in texts for kind in text.repairs)),
                truncated=any(lost for _, lost in cuts),
                plugin=rule.plugin,
                texts=texts,
                window_size=size,
                truncate=truncate,
                tokens=forms[0],
            )
        )
    return readings


def _versions(texts: tuple[Repaired, ...], rule: Rule) -> list[tuple[str, ...]]:
    """The forms of an input to score, the repaired one first."""
    repaired = tuple(each.text for each in texts)
    # A learned trick stays read: as typed it is noise, which the model may flag whatever the text says.
    typed = tuple(each.without_trick or each.typed for each in texts)
    # A repair can erase evidence, so a watched label is also looked for in the text as it came.
    return [repaired, typed] if repaired != typed and rule.watch is not None else [repaired]


def _cut(
    tokenizer: Tokenizer, tokens: list[Ids], plugin: Plugin | None, size: int, truncate: bool
) -> tuple[list[Window], bool]:
    """One text's tokens, or a pair's → its windows, and whether any token was left out."""
    if plugin is not None and not truncate:
        size = min(size, plugin.manifest.window_tokens or size)
    room = size - tokenizer.special_count(pair=len(tokens) == 2)
    first, second = len(tokens[0]), sum(map(len, tokens[1:]))
    kept = share(first, second, room=room)
    spans = [(slice(0, kept[0]), slice(0, kept[1]))] if truncate else cover(first, second, room=room)
    windows = [
        tokenizer.assemble(
            [ids[part] for ids, part in zip(tokens, span, strict=False)],
            plugin,
            [part.start for part in span],
        )
        for span in spans
    ]
    return windows, truncate and first + second > room
