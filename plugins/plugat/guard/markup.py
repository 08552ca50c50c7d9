"""HTML, as its reader sees it, followed by all that it hides.

No word is thrown away but those that only format, in `html_words`. What merely looks like a tag stays where
it is, as do "a<b and c>d", "List<String>" and "<you are next>".
"""

import html
import re
from collections.abc import Iterable, Iterator
from html.entities import html5
from html.parser import HTMLParser
from typing import NamedTuple

from plugat.guard import html_words as words
from plugat.guard.draft import Edit, Moved
from plugat.guard.seams import with_words_intact
from plugat.guard.tables import Tables
from plugat.guard.words.regions import without_code

# The parser takes quadratic time on unclosed markup, so it is given one whole tag at a time.
_TAG = r"""<[/!]?[A-Za-z](?:[^<>=]*+=\s*+(?:"[^"]*+"|'[^']*+')?){0,40}+[^<>]*+>"""
_MARKUP = re.compile(rf"<!--(?:-?>|(?P<comment>.*?)--!?>)|{_TAG}", re.DOTALL)
_INSIDE_WORD = re.compile(r"(?<![^\W\d])[^\W\d]++(?:(?:<[^<>]*+>)++[^\W\d]++)++")
_ONE_WORD_IN_TAGS = re.compile(r"(?:</?\w+>)++\w*+(?:</\w+>)*+")
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|(?P<name>[A-Za-z][A-Za-z0-9]{1,31}));")
_HIDING_STYLE = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(?:font-size|opacity)\s*:\s*0(?:\.0+)?(?![.0-9])",
    re.IGNORECASE,
)
_MEASURE = re.compile(r"#[0-9A-Fa-f]{3,8}\b|\b[Ww]3[Cc]?\b|(?<![0-9])[0-9]{1,3}(?:px|pt|r?em|ex|in|cm)?\b")


class _Tag(NamedTuple):
    start: int
    end: int
    name: str  # empty for a comment
    attributes: list[tuple[str, str | None]]
    closes: bool = False


class _TagParser(HTMLParser):
    def parse(self, match: re.Match[str]) -> _Tag | None:
        # An end tag or a doctype is read as a start tag, so that its attributes are not dropped.
        written = "<" + match[0].lstrip("</!")
        self.reset()
        self._found: tuple[str, list[tuple[str, str | None]]] | None = None
        self.feed(written)
        if self._found is None or self.get_starttag_text() != written:
            return None
        return _Tag(*match.span(), *self._found, closes=match[0][1] == "/")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._found = tag, attrs


def render(text: str, tables: Tables) -> Iterable[Edit]:
    if "<" not in text and "&" not in text:
        return ()
    prose = _prose(text, tables)
    tags = _tags(prose, tables)
    if _is_bare_table(text, tags):
        return ()
    entities = list(_entities(prose))
    # Without tags, an escaped accent or bracket is too little to show that a text is HTML.
    if not tags and all(entity.text.isalpha() or entity.text in "&<>" for entity in entities):
        return ()
    edits, done = [], 0
    # An entity in a tag or in hidden text is part of an edit that starts before it.
    for edit in sorted([*_rendered(text, tags), *entities], key=lambda edit: edit.start):
        if edit.start >= done:
            edits.append(edit)
            done = edit.end
    return with_words_intact(text, edits, tables)


def _prose(text: str, tables: Tables) -> str:
    """The text with blanks for code in backticks, which quotes its markup, and for unclosed comments."""
    prose = text if any(_broken_words(text, tables)) else without_code(text)
    last = max(prose.rfind("-->"), 0)
    return prose[:last] + prose[last:].replace("<!--", "    ")


def _broken_words(text: str, tables: Tables) -> Iterator[re.Match[str]]:
    """Words with tags inside them. A browser hides such a tag even if it does not know its name."""
    for word in _INSIDE_WORD.finditer(text):
        letters = re.sub("<[^<>]*>", "", word[0]).lower()
        if len(letters) > 3 and tables.is_whole(letters):
            yield word


def _tags(text: str, tables: Tables) -> list[_Tag]:
    """The comments, and the tags that are surely HTML."""
    parser = _TagParser()
    parsed = (
        _Tag(*match.span(), "", []) if match[0].startswith("<!--") else parser.parse(match)
        for match in _MARKUP.finditer(text)
    )
    tags = list(filter(None, parsed))
    closed = {tag.name for tag in tags if tag.closes}
    in_words = {at for word in _broken_words(text, tables) for at in range(*word.span())}

    def is_html(tag: _Tag) -> bool:
        if tag.name in ("", "doctype") or tag.start in in_words:
            return True
        if tag.name not in words.ELEMENTS:
            return False
        if not tag.attributes:  # "<input>" alone may be a placeholder
            return tag.name in closed or tag.name in words.OFTEN_UNCLOSED
        return tag.name in closed or all(
            value is not None or name == "hidden" for name, value in tag.attributes
        )

    return list(filter(is_html, tags))


def _is_bare_table(text: str, tags: list[_Tag]) -> bool:
    """The tags of a table with at most one word in it are a sample of code."""
    return bool(_ONE_WORD_IN_TAGS.fullmatch(text)) and all(tag.name in words.TABLE_PARTS for tag in tags)


def _entities(text: str) -> Iterator[Edit]:
    for entity in _ENTITY.finditer(text):
        if not entity["name"] or f"{entity['name']};" in html5:  # `unescape` would cut "&notice;" in two
            yield Edit(*entity.span(), html.unescape(entity[0]).replace("\xa0", " "))


def _rendered(text: str, tags: list[_Tag]) -> Iterator[Edit]:
    remaining = iter(tags)
    for tag in remaining:
        if not tag.name:
            yield from _comment(text, tag)
            continue
        yield _removed(tag)
        if not tag.closes and _is_hiding(tag):
            yield from _hidden_content(text, tag, remaining)
        elif tag.name in words.BLOCKS and 0 < tag.start < tag.end < len(text):
            yield Edit(tag.end, tag.end, " " if tag.name in ("td", "th") else "\n")


def _comment(text: str, tag: _Tag) -> Iterator[Edit]:
    inner = text[tag.start + len("<!--") : tag.end].removesuffix(">").removesuffix("!").removesuffix("--")
    start = tag.start + len("<!--")
    yield Edit(tag.start, start, "")
    yield Moved(start, start + len(inner), inner)
    yield Edit(start + len(inner), tag.end, "")


def _removed(tag: _Tag) -> Edit:
    """The tag goes, and any words in it follow the text."""
    hidden = [] if tag.name in words.ELEMENTS or tag.name == "doctype" else [tag.name]
    for name, value in tag.attributes:
        if name in words.TEXT_ATTRIBUTES:
            hidden.append(value or "")
        else:
            hidden += [_beyond_formatting(name), _beyond_formatting(value or "")]
    return Moved(tag.start, tag.end, " ".join(filter(None, hidden)))


def _is_hiding(tag: _Tag) -> bool:
    attributes = dict(tag.attributes)
    is_hidden = "hidden" in attributes or _HIDING_STYLE.search(attributes.get("style") or "")
    return tag.name in words.NEVER_SHOWN or (bool(is_hidden) and tag.name not in words.WITHOUT_CONTENT)


def _hidden_content(text: str, opening: _Tag, following: Iterator[_Tag]) -> Iterator[Edit]:
    """Up to the tag that closes `opening`. It moves with its own tags, which the next round undoes."""

    def moved(start: int, end: int) -> Edit:
        content = text[start:end]
        return Moved(start, end, _beyond_formatting(content) if opening.name == "style" else content)

    depth, done = 1, opening.end
    for tag in following:
        if tag.name == opening.name:
            depth += -1 if tag.closes else 1
        if not depth or _is_hiding(tag):  # or each level of hiding would take another round
            yield from (moved(done, tag.start), _removed(tag))
            done = tag.end
        if not depth:
            return
    yield moved(done, len(text))


def _beyond_formatting(style: str) -> str:
    """Each part of a style or an attribute that has a word which does not just format."""
    parts = (part.strip() for part in re.split("[;{}]", style))
    return " ".join(part for part in parts if not _only_formats(part))


def _only_formats(part: str) -> bool:
    names = re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", _MEASURE.sub(" ", part))
    return part.isascii() and words.FORMATTING.issuperset(map(str.lower, names))
