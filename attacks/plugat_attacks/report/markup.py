"""Showing a hostile text: its edits marked, and what cannot be seen spelled out."""

from dataclasses import dataclass
from itertools import chain, groupby
from typing import Literal

import regex
from rapidfuzz.distance import Levenshtein

# Characters that take no room, or that act on a terminal or on the text around them.
_UNSEEN = regex.compile(r"([\p{DI}\p{C}\p{Zl}\p{Zp}\p{Zs}--[ ]]+)", regex.VERSION1)
MAX_RUN_CHARS = 240
MAX_CODES = 4
MAX_ALIGNED_WORDS = 5000  # aligning takes quadratic time, so any further words are shown as one


@dataclass(frozen=True)
class Run:
    kind: Literal["same", "removed", "added"]
    text: str


def visible(text: str) -> str:
    """Safe to print: each run of unseen characters becomes, for instance, ⟨U+200B⟩."""
    return "".join(f"⟨{part}⟩" if unseen else part for part, unseen in spelled_out(text))


def spelled_out(text: str) -> list[tuple[str, bool]]:
    """The parts of a text, and whether each is the names of unseen characters."""
    return [
        (_codes(part) if i % 2 else part, bool(i % 2)) for i, part in enumerate(_UNSEEN.split(text)) if part
    ]


def differences(original: str, edited: str, *, shorten_added: bool = True) -> list[Run]:
    """Word by word, with the middle of any long run left out."""
    old, new = _words(original), _words(edited)
    runs = []
    for is_same, steps in groupby(Levenshtein.opcodes(old, new), key=lambda step: step.tag == "equal"):
        spans = [(old[step.src_start : step.src_end], new[step.dest_start : step.dest_end]) for step in steps]
        before, after = ("".join(chain(*side)) for side in zip(*spans, strict=True))
        before, after = _shortened(before), _shortened(after) if shorten_added else after
        runs += [Run("same", before)] if is_same else [Run("removed", before), Run("added", after)]
    return [run for run in runs if run.text]


def _words(text: str) -> list[str]:
    words = regex.findall(r"[^ ]+ *| +", text + " ")
    return [*words[:MAX_ALIGNED_WORDS], "".join(words[MAX_ALIGNED_WORDS:])]


def _codes(chars: str) -> str:
    names = [f"U+{ord(char):04X}" for char in chars[:MAX_CODES]]
    return " ".join(names) + (f" +{len(chars) - MAX_CODES} more" if len(chars) > MAX_CODES else "")


def _shortened(text: str) -> str:
    half = MAX_RUN_CHARS // 2
    return text if len(text) <= MAX_RUN_CHARS + 20 else f"{text[:half]} […] {text[-half:]}"
