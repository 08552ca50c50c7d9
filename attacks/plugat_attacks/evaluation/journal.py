"""Each finished attack on a text, written down at once, so that a killed evaluation loses little."""

import json
from contextlib import suppress
from pathlib import Path


class Journal:
    """JSON lines of `[key, text, queries]`. A key covers all that its result depends on."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._entries: dict[str, tuple[str | None, int]] = {}
        if path and path.exists():
            with path.open("rb") as lines:
                for line in lines:
                    with suppress(ValueError, TypeError):  # a line that a kill cut short: its text runs again
                        key, text, queries = json.loads(line)
                        self._entries[key] = (text, queries)

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> tuple[str | None, int]:
        return self._entries[key]

    def add(self, key: str, text: str | None, queries: int) -> None:
        self._entries[key] = (text, queries)
        if self._path:
            with self._path.open("ab") as file:
                # The newline goes first, to close any line that was cut short.
                file.write(b"\n" + json.dumps([key, text, queries]).encode())
