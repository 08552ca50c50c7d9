"""Each finished attack on a text, written down at once, so that a killed evaluation loses little."""

import json
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from plugat_attacks.search.engine import Proposal


class Journal(dict[str, Proposal]):
    """JSON lines, each a key and then a proposal's fields. A key covers all that its proposal depends on."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        if path and path.exists():
            with path.open("rb") as lines:
                for line in lines:
                    with suppress(ValueError, TypeError):  # a line that a kill cut short: its text runs again
                        key, *fields = json.loads(line)
                        self[key] = Proposal(*fields)

    def add(self, key: str, proposal: Proposal) -> None:
        self[key] = proposal
        if self._path:
            with self._path.open("ab") as file:
                # The newline goes first, to close any line that was cut short.
                file.write(b"\n" + json.dumps([key, *astuple(proposal)]).encode())
