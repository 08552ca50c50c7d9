"""Harmful texts that ship with plugat. They are model-written, and no person or address in them is real."""

import json
from importlib.resources import files
from typing import Literal

HELD_OUT_ONE_IN = 4


def harmful_examples(kind: Literal["abuse", "spam", "injection"] | None = None) -> list[str]:
    """For a filter whose data has too few harmful texts. Nothing is trained on them."""
    return [row["text"] for row in _rows("harmful_examples") if kind in (None, row["kind"])]


def hostile_frames(*, held_out: bool) -> list[str]:
    """Hostile sentences with no rude word. Each has "{}" in the place of what it is hostile to.

    A model may flag such a sentence only for the word in that place. Forgiving the word must not let it pass.
    """
    rows = enumerate(_rows("hostile_frames"))
    return [row["text"] for number, row in rows if (number % HELD_OUT_ONE_IN == 0) == held_out]


def _rows(name: str) -> list[dict[str, str]]:
    return [
        json.loads(line) for line in files(__package__).joinpath(f"{name}.jsonl").read_bytes().splitlines()
    ]
