"""The manual's pages, and the examples in them."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("benchmarks/*.md"))]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A command is a here-document, or a line with those that a backslash joins to it.
_COMMAND = re.compile(r"cat > \S+ <<'EOF'\n(?s:.*?)\nEOF|(?:.*\\\n)*.+")


class Step(NamedTuple):
    command: str
    shown: str = ""  # the output that the page gives for it


def each_page(has=lambda page: True):
    chosen = [page for page in PAGES if has(page)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    return [(language, code) for language, code in _BLOCK.findall(page.read_text()) if language in languages]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def steps(page, languages=("sh", "console")):
    """In a `console` block, each command follows a "$ ", and its output follows it."""
    for language, code in blocks(page, *languages):
        if language == "console":
            for part in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
                command = _COMMAND.match(part)[0]
                yield Step(command.replace("\\\n", " "), part[len(command) :].strip("\n"))
        else:
            yield from (Step(command.replace("\\\n", " ")) for command in _COMMAND.findall(code))
