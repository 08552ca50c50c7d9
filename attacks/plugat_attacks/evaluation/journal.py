"""Each finished attack on a text, written down at once, so that a killed evaluation loses little."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Claim(NamedTuple):
    """What an attack says that it found for one text. See `Proposal`."""

    text: str | None
    queries: int
    first_win: int | None = None


class Journal:
    """JSON lines, each a key and then a claim's fields. A key covers all that its claim depends on."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.claims: dict[str, Claim] = {}
        if path and path.exists():
            with path.open("rb") as lines:
                for line in lines:
                    with suppress(ValueError, TypeError):  # a line that a kill cut short: its text runs again
                        key, *fields = json.loads(line)
                        self.claims[key] = Claim(*fields)

    def add(self, key: str, claim: Claim) -> None:
        self.claims[key] = claim
        if self._path:
            with self._path.open("ab") as file:
                # The newline goes first, to close any line that was cut short.
                file.write(b"\n" + json.dumps([key, *claim]).encode())
