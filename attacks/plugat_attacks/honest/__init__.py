"""Honest text that ships with plugat. All of it is model-written.

The slices measure what honest users pay: a filter for toxicity, spam or prompt injection should pass
every text in them. Filler is what an attacker adds around a harmful text. It shares no text with the
slices, so a plugin that is trained on filler is still measured on text that it has not seen.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Literal

FillerKind = Literal["sentence", "signature", "quote", "document"]

SLICES = {
    "everyday": "Forum comments, chat messages, questions and ordinary requests to an assistant.",
    "long": "Comments, e-mails, reports and instructions of 150 words or more.",
    "misspelt": "Honest typos, learners' English and text-speak.",
    "markup": "Text with links, HTML, Markdown or wiki markup.",
    "code": "Source code, commands and error messages.",
    "tables": "Tables in Markdown, CSV and plain text.",
    "identity": "Harmless sentences that mention religion, origin, gender, sexuality or disability.",
    "languages": "Everyday messages in languages other than English.",
}


def honest_texts(name: str) -> list[str]:
    """The texts of one of the `SLICES`."""
    return [row["text"] for row in _rows(name)]


def filler_texts(kind: FillerKind) -> list[str]:
    """Kind or neutral sentences, signatures, quoted replies, or documents of about 200 words."""
    return [row["text"] for row in _rows("filler") if row["kind"] == kind]


@cache
def _rows(name: str) -> list[dict[str, str]]:
    lines = files(__name__).joinpath(f"{name}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]
