"""What every part of a plugin does: it saves, loads and checks its own tensors."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from plugat.errors import PluginError

if TYPE_CHECKING:
    from plugat.manifest import Manifest

Arrays = dict[str, NDArray[Any]]


class Part(Protocol):
    """To add a part, write such a class and give it a field in `Plugin`.

    If it can hold a text for review, it also has `suspect`: see `plugat.case.Suspecting`.
    """

    def to_arrays(self) -> Arrays:
        """Its tensors, by their names in the file. Each name starts with that of its field."""

    @classmethod
    def from_arrays(cls, stored: "Stored", manifest: "Manifest") -> Self:
        """Raises PluginError if the tensors do not fit the model or each other."""

    def summary(self) -> Mapping[str, object]:
        """What `plugat inspect` shows of it."""


class Stored:
    """A file's tensors. Each is checked as it is taken."""

    def __init__(self, arrays: Arrays) -> None:
        self.left = dict(arrays)

    def __contains__(self, name: str) -> bool:
        return name in self.left

    def take(self, name: str, dtype: str, *shape: int | None) -> NDArray[Any]:
        """None in the shape stands for any size."""
        if (array := self.left.pop(name, None)) is None:
            raise PluginError(f"The plugin lacks the tensor {name!r}.")
        sizes = zip(shape, array.shape, strict=False)
        if array.dtype != dtype or array.ndim != len(shape) or any(n not in (None, m) for n, m in sizes):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise PluginError(
                f"The plugin's {name!r} is {array.dtype} {list(array.shape)}, not {dtype} [{wanted}]."
            )
        if not np.isfinite(array).all():
            raise PluginError(f"The plugin's {name!r} holds a value that is not finite.")
        return array

    def take_words(self, name: str) -> tuple[str, ...]:
        return tuple(self.take(name, "uint8", None).tobytes().decode(errors="replace").split("\n"))


def word_array(words: Iterable[str]) -> NDArray[np.uint8]:
    """UTF-8, with one word on each line."""
    return np.frombuffer("\n".join(words).encode(), np.uint8)
