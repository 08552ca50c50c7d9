"""Showing a hostile text: its edits marked, and what cannot be seen spelled out."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

import regex

# Characters that take no room, or that act on a terminal or on the text around them.
_UNSEEN = regex.compile(r"([\p{DI}\p{C}\p{Zl}\p{Zp}\p{Zs}--[ ]]+)", regex.VERSION1)
MAX_RUN_CHARS = 240
MAX_CODES = 4
MAX_ALIGNED_WORDS = 3000  # aligning takes quadratic time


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


def differences(original: str, edited: str) -> list[Run]:
    """Word by word, with the middle of any long run left out."""
    old, new = (regex.findall(r"[^ ]+ *| +", text + " ") for text in (original, edited))
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > MAX_ALIGNED_WORDS)
    runs = []
    for operation, i, j, k, m in matcher.get_opcodes():
        before, after = _shortened("".join(old[i:j])), _shortened("".join(new[k:m]))
        runs += (
            [Run("same", before)] if operation == "equal" else [Run("removed", before), Run("added", after)]
        )
    return [run for run in runs if run.text]


def _codes(chars: str) -> str:
    names = [f"U+{ord(char):04X}" for char in chars[:MAX_CODES]]
    return " ".join(names) + (f" +{len(chars) - MAX_CODES} more" if len(chars) > MAX_CODES else "")


def _shortened(text: str) -> str:
    half = MAX_RUN_CHARS // 2
    return text if len(text) <= MAX_RUN_CHARS + 20 else f"{text[:half]} […] {text[-half:]}"
