"""What a request asks the model, whatever its protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Inputs:
    texts: Sequence[str]
    text_pairs: Sequence[str | None] | None = None
    watch: str | None = None
    truncate: bool = False

    def strings(self) -> list[str]:
        """Every text and second text that is not empty."""
        return [text for text in (*self.texts, *(self.text_pairs or ())) if text]

    def one(self, row: int) -> list[str]:
        """One text, followed by its second text if it has one."""
        pair = self.text_pairs[row] if self.text_pairs else None
        return [self.texts[row]] if pair is None else [self.texts[row], pair]

    def part(self, start: int, *, chars: int) -> "Inputs":
        """The texts from `start` on, up to and including the one that reaches `chars` characters."""
        end = start
        while end < len(self.texts) and chars > 0:
            chars -= sum(map(len, self.one(end)))
            end += 1
        if end - start == len(self.texts):
            return self
        pairs = self.text_pairs and self.text_pairs[start:end]
        return replace(self, texts=self.texts[start:end], text_pairs=pairs)
