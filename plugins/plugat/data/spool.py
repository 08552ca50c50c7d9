"""Random access to more examples than fit in memory."""

import hashlib
import json
import tempfile
import threading
from array import array
from collections.abc import Iterable, Sequence
from typing import Self, overload

from plugat.example import Example


class ExampleSpool(Sequence[Example]):
    """Examples in an unnamed temporary file, at 8 bytes of memory each. Close it, or use `with`.

    `digest` is a SHA-256 of the examples' content and order, whatever file or format they came from.
    """

    def __init__(self, examples: Iterable[Example]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the spool)
        self._lock = threading.Lock()
        self._offsets = array("Q", [0])
        digest = hashlib.sha256()
        try:
            for example in examples:
                fields = [example.text, example.labels, example.text_pair, dict(example.columns)]
                content = json.dumps(fields).encode()
                digest.update(content)
                self._offsets.append(self._offsets[-1] + self._file.write(b"%d %b" % (example.row, content)))
        except BaseException:
            self.close()
            raise
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        i = range(len(self))[index]
        with self._lock:
            self._file.seek(self._offsets[i])
            row, content = self._file.read(self._offsets[i + 1] - self._offsets[i]).split(b" ", 1)
        text, labels, text_pair, columns = json.loads(content)
        return Example(text, None if labels is None else tuple(labels), text_pair, int(row), columns)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
