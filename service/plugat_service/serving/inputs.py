"""What a request asks the model, whatever its protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Inputs:
    texts: Sequence[str]
    text_pairs: Sequence[str | None] | None = None
    watch: str | None = None
    truncate: bool = False
    # A message in parts is read as several texts: each part, and the parts joined.
    sent: int | None = None  # how many texts the request had, without the joined ones
    message_of: Mapping[str, int] = field(default_factory=dict)  # each text's, by any number

    def strings(self) -> list[str]:
        """Every text and second text that is not empty."""
        return [text for text in (*self.texts, *(self.text_pairs or ())) if text]

    def part(self, start: int, *, chars: int) -> "Inputs":
        """The texts from `start` on, up to and including the one that reaches `chars` characters."""
        end = start
        while end < len(self.texts) and chars > 0:
            pair = self.text_pairs[end] if self.text_pairs else None
            chars -= len(self.texts[end]) + len(pair or "")
            end += 1
        pairs = self.text_pairs and self.text_pairs[start:end]
        return replace(self, texts=self.texts[start:end], text_pairs=pairs)
