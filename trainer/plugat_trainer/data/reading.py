"""Training data as the caller gives it: a file, or examples."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from plugat.classifier import Classifier
from plugat.data import Columns, read_examples
from plugat.errors import DataError
from plugat.example import Example
from plugat.task import Task

Data = str | Path | Iterable[Example]

# Training reads no more of a text than this. A backward pass keeps each text's attention scores, which
# take gigabytes at ModernBERT's 8,192 tokens.
MAX_TOKENS = 512


def examples_in(data: Data | None, task: Task, columns: Columns) -> Iterable[Example]:
    if data is None:
        return ()
    if isinstance(data, str | Path):
        return read_examples(Path(data), task, columns=columns)
    return (_checked(example, task) for example in data)


def tokens_in_a_row(model: Classifier, examples: Sequence[Example]) -> float:
    """On average."""
    texts = [whole_text(row) for row in examples[:: len(examples) // 100 + 1]]
    return 2 + sum(map(len, model.tokenizer.encode(texts))) / len(texts) if texts else 2


def whole_text(example: Example) -> str:
    """With its second text, if it is a pair."""
    return f"{example.text} {example.text_pair or ''}"


def _checked(example: Example, task: Task) -> Example:
    labels = example.labels
    if labels is not None and (
        not set(labels) <= set(range(len(task.labels))) or not (task.multi_label or len(labels) == 1)
    ):
        raise DataError(f"An example has the labels {labels}, which do not fit {', '.join(task.labels)}.")
    return example
