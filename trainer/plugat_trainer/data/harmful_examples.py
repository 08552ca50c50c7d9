"""Insults, spam and prompt injections, for measuring a filter whose data has too few harmful texts.

They are model-written, and nothing is trained on them. No person or address in them is real.
"""

import json
from importlib.resources import files


def harmful_examples() -> list[str]:
    lines = files(__package__).joinpath("harmful_examples.jsonl").read_bytes().splitlines()
    return [json.loads(line)["text"] for line in lines]
