"""From a text to its windows, by way of the guard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plugat.errors import InputError
from plugat.guard import Repaired
from plugat.reading.tokenizer import Ids, Tokenizer
from plugat.reading.vectors import WordVectors
from plugat.reading.windows import Window, cover, share

if TYPE_CHECKING:
    from plugat.plugin import Plugin

Pairs = Sequence[str | None] | None
Input = tuple[str, ...]  # a text, or both texts of a pair


@dataclass(frozen=True, eq=False)
class Reading:
    """An input made ready for the model."""

    windows: list[Window]  # those of the repaired text come first; any others are of the text as it came
    truncated: bool
    texts: tuple[Repaired, ...]  # the text, or both of a pair, as the guard left them

    @property
    def repairs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(kind for text in self.texts for kind in text.repairs))


@dataclass(frozen=True)
class Reader:
    """Reads inputs for one model, under one plugin or none."""

    tokenizer: Tokenizer
    vectors: WordVectors
    plugin: "Plugin | None"
    window_tokens: int
    truncate: bool = False  # only the first window is kept

    def read(self, inputs: Sequence[Input], *, also_as_typed: bool = False) -> list[Reading]:
        """Repair, tokenise and cut. With `also_as_typed`, a repaired input gets its old windows too."""
        repair = self.plugin.guard.repair if self.plugin and self.plugin.guard else Repaired
        return self._read([tuple(map(repair, texts)) for texts in inputs], also_as_typed=also_as_typed)

    def read_unrepaired(self, inputs: Sequence[Input]) -> list[Reading]:
        """For other readings of a text that the guard has repaired already."""
        return self._read([tuple(map(Repaired, texts)) for texts in inputs], also_as_typed=False)

    def _read(self, inputs: list[tuple[Repaired, ...]], *, also_as_typed: bool) -> list[Reading]:
        if not inputs:
            return []
        forms = [_forms(texts, also_as_typed=also_as_typed) for texts in inputs]
        # Every text goes to the tokenizer in one call.
        flat = [text for own in forms for form in own for text in form]
        tokens = iter(self.tokenizer.encode(flat, self.plugin))
        readings = []
        for texts, own in zip(inputs, forms, strict=True):
            cuts = [self._cut([next(tokens) for _ in form]) for form in own]
            readings.append(
                Reading(
                    windows=[window for windows, _ in cuts for window in windows],
                    truncated=any(lost for _, lost in cuts),
                    texts=texts,
                )
            )
        return readings

    def _cut(self, tokens: list[Ids]) -> tuple[list[Window], bool]:
        """One text's tokens, or a pair's → its windows, and whether any token was left out."""
        room = self.window_tokens - self.tokenizer.special_count(pair=len(tokens) == 2)
        first, second = len(tokens[0]), sum(map(len, tokens[1:]))
        kept = share(first, second, room=room)
        spans = [(slice(0, kept[0]), slice(0, kept[1]))] if self.truncate else cover(first, second, room=room)
        windows = [
            self.tokenizer.assemble(
                [ids[part] for ids, part in zip(tokens, span, strict=False)],
                self.plugin,
                [part.start for part in span],
            )
            for span in spans
        ]
        return windows, self.truncate and first + second > room


def as_inputs(texts: Sequence[str], text_pairs: Pairs) -> list[Input]:
    """Each input as (text,) or (text, pair)."""
    if isinstance(texts, str) or isinstance(text_pairs, str):
        raise InputError("Pass a list of texts, even for one: predict([text]).")
    texts = list(texts)
    pairs = [None] * len(texts) if text_pairs is None else list(text_pairs)
    if len(pairs) != len(texts):
        raise InputError(f"There are {len(texts)} texts but {len(pairs)} second texts.")
    inputs: list[Input] = [
        (text,) if pair is None else (text, pair) for text, pair in zip(texts, pairs, strict=True)
    ]
    for number, each in enumerate(inputs):
        for text in each:
            if not isinstance(text, str):
                raise InputError(f"Text {number} is a {type(text).__name__}, not a string.")
    return inputs


def _forms(texts: tuple[Repaired, ...], *, also_as_typed: bool) -> list[Input]:
    """The forms of an input to score, the repaired one first."""
    repaired = tuple(each.text for each in texts)
    if not also_as_typed:
        return [repaired]
    # Raw encoding, markup or a learned trick is noise, which the model may flag whatever the text says.
    decoded = tuple(each.typed if each.decoded is None else each.decoded for each in texts)
    # Hidden text may be there only to water down what the reader sees.
    visible = tuple(each.visible if each.visible.strip() else each.text for each in texts)
    return list(dict.fromkeys([repaired, decoded, visible]))
