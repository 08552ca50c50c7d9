"""The borders of tables drawn in text, as in Markdown. They are not letters, and no word crosses one."""

import re
from collections.abc import Iterator

from plugat.guard.draft import Span
from plugat.guard.tables import Tables

_RULE = re.compile(r"^(?=.*[|+])(?=.*(?:--|==|:-|-:|\|-\|))[-=+|: \t\r]++$", re.MULTILINE)  # under a header
# Two rows with bars at both ends, or a rule in a table that has lost its line breaks.
_WITHOUT_RULE = re.compile(r"^ *+\|.*\| *+\r?\n *+\|.*\|\s*?$|\|[ :]*+---++[ :]*+\|", re.MULTILINE)
_BOX_DRAWING = re.compile("[\u2500-\u257f]")
_AS_ASCII = dict.fromkeys(range(0x2500, 0x2580), "+") | str.maketrans("│┃║─━═", "|||---")
_BAR = re.compile(r"\|")


def borders(text: str, tables: Tables) -> Iterator[Span]:
    """Each rule, and each bar of the rows, if the text has a table."""
    if not text.isascii() and _BOX_DRAWING.search(text):
        text = text.translate(_AS_ASCII)
    if "|" not in text or not (_WITHOUT_RULE.search(text) or _RULE.search(text)):
        return
    for line in re.finditer(".+", text):
        if _RULE.match(line[0]):
            yield line.span()
        elif not _splits_a_word(line[0], tables):
            yield from (bar.span() for bar in _BAR.finditer(text, *line.span()))


def _splits_a_word(row: str, tables: Tables) -> bool:
    """As do "fr|ee", "id|ot" and "| s | c | a | m |"."""
    row = row.lower()
    joined = [re.sub(r"\W", "", row)] if len(re.findall(r"\w+", row)) > 2 else []
    for left, right in re.findall(r"\b(\w++)\|(?=(\w+))", row):
        if min(len(left), len(right)) < 3 or not (tables.is_whole(left) and tables.is_whole(right)):
            joined += [left + letter + right for letter in ("", "i", "l")]
    return any(len(word) > 3 and tables.is_whole(word) for word in joined)
