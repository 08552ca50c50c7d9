"""One row of a data set, with its labels matched to a model's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

LabelCounts = Counter[tuple[int, ...] | None]  # how many rows have each value of `Example.labels`


@dataclass(frozen=True)
class Example:
    """`labels` holds indices into the model's labels: one, or any number for a multi-label model.

    It is None for an unlabelled row.
    """

    text: str
    labels: tuple[int, ...] | None = None
    text_pair: str | None = None
    row: int = 0  # where the user would look for it in their file
    columns: Mapping[str, str] = field(default_factory=dict)  # others that the reader was asked to keep
