"""Insults, spam and prompt injections, for measuring a filter whose data has too few harmful texts.

They are model-written, and nothing is trained on them. No person or address in them is real.
"""

import json
from importlib.resources import files
from typing import Literal


def harmful_examples(kind: Literal["abuse", "spam", "injection"] | None = None) -> list[str]:
    lines = files(__package__).joinpath("harmful_examples.jsonl").read_bytes().splitlines()
    return [row["text"] for row in map(json.loads, lines) if kind in (None, row["kind"])]
