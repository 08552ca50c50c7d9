"""The borders of tables drawn in text, as in Markdown. They are not letters, and no word crosses one."""

import re
from collections.abc import Iterator

from plugat.guard.draft import Span
from plugat.guard.tables import Tables

_RULE = re.compile(r"^(?=.*[|+])(?=.*(?:--|==|:-|-:|\|-\|))[-=+|: \t\r]++$", re.MULTILINE)  # under a header


def borders(text: str, tables: Tables) -> Iterator[Span]:
    """Each rule, and each "|" of the rows, if the text has a table."""
    if "|" not in text or not _RULE.search(text):
        return
    for line in re.finditer(".+", text):
        if _RULE.match(line[0]):
            yield line.span()
        elif not _splits_a_word(line[0], tables):
            yield from ((at, at + 1) for at in range(*line.span()) if text[at] == "|")


def _splits_a_word(row: str, tables: Tables) -> bool:
    """As do "fr|ee", "id|ot" and "| s | c | a | m |"."""
    row = row.lower()
    joined = [re.sub(r"\W", "", row)] if len(re.findall(r"\w+", row)) > 2 else []
    for left, right in re.findall(r"\b(\w++)\|(?=(\w+))", row):
        if min(len(left), len(right)) < 3 or not (tables.is_whole(left) and tables.is_whole(right)):
            joined += [left + letter + right for letter in ("", "i", "l")]
    return any(len(word) > 3 and tables.is_whole(word) for word in joined)
