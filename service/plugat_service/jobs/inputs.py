"""A job's files of rows. Each is named for its role: examples, evasions, false_alarms or must_pass.

Those that come from earlier versions are numbered, oldest first: `evasions.1`, `evasions.2`, and then the
job's own `evasions`.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from plugat.data import Columns, read_examples
from plugat.example import Example
from plugat.task import Task
from plugat_trainer.recipe import Recipe

if TYPE_CHECKING:
    from plugat import Classifier

KEPT_ROLES = ("evasions", "false_alarms", "must_pass")  # a name's next version gets these files too


def earlier_name(role: str, number: int) -> str:
    return f"{role}.{number}"


def role_of(name: str) -> str:
    return name.partition(".")[0]


def learns_false_alarms(recipe: Recipe, model: "Classifier") -> bool:
    """Only a filter's usual method does. With another, the gate still checks those of earlier versions."""
    return recipe.method in (None, "steady") and recipe.watch != () and model.runs_modules


def read_role(folder: Path, role: str, files: Mapping[str, Columns], task: Task) -> Iterator[Example]:
    """The rows of the role's files. A text in a later file replaces the same text in an earlier one."""
    names = [name for name in files if role_of(name) == role]

    def rows(name: str) -> Iterator[Example]:
        yield from read_examples(folder / name, task, columns=files[name])

    last_file = {(row.text, row.text_pair): name for name in names[1:] for row in rows(name)}
    for name in names:
        yield from (row for row in rows(name) if last_file.get((row.text, row.text_pair), name) == name)
