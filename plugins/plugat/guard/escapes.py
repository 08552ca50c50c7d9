"""Text as programs pass it on: with colour codes, in quoted-printable, or with the escapes of JSON.

Honest text arrives like this too, so undoing it raises no doubt. A format is undone only in a text that shows
clear signs of it, since "x=10" and "C:\\new" are not escapes.
"""

import json
import quopri
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header, make_header

from plugat.guard.draft import Edit, Moved
from plugat.guard.encodings import known_share
from plugat.guard.seams import with_words_intact
from plugat.guard.tables import Tables
from plugat.guard.words.regions import without_code

_ANSI = r"\x1b\[[0-9;:?]*+(?:[A-Za-z]| q)|\x9b[0-9;:]++m|\x1b(?:[()][B0]|[78=>])|(?<!\w)\x1bc(?![a-z])"
# A terminal's link or title, which is not shown.
_ANSI_STRING = r"\x1b\][0-9]++;++(?P<hidden>[^\x07\x1b]*+)(?:\x07|\x1b\\)"
_ANSI_WITHOUT_ESCAPE = r"(?:\^\[|[␛\ufffd])?\[[0-9]{1,2}(?:;[0-9]{1,3})*+m"  # as it is pasted from a log
_IRC_COLOUR = r"\x03[0-9]{1,2}(?:,[0-9]{1,2})?|\x04[0-9A-Fa-f]{6}(?:,[0-9A-Fa-f]{6})?"
_IRC_STYLE = r"[\x02\x03\x0f\x11\x16\x1d-\x1f]"
_MAY_BE_COLOURED = re.compile(r"[\x03\x04\x1b\x9b]")

_QUOTED_BYTES = "(?:=[0-9A-Fa-f]{2})"
_SOFT_BREAK = r"=[ \t]?\r?\n"
# A soft break, one ASCII character, or a run of other bytes, which a soft break may interrupt.
_QUOTED = re.compile(rf"{_SOFT_BREAK}|=[0-7][0-9A-Fa-f]|(?:=[89A-Fa-f][0-9A-Fa-f](?:{_SOFT_BREAK})?)++")
_QUOTED_WORD = re.compile(rf"(?<![A-Za-z])[A-Za-z]*+(?:(?:{_QUOTED_BYTES}|{_SOFT_BREAK})[A-Za-z]*+)++")
# An attribute of HTML, a run of letters, or a line of words that was cut at the limit of 76 characters.
_SURELY_QUOTED = re.compile(
    rf"""=3D["']|(?:=[4-7][0-9A-F]){{4}}|^(?=.{{0,70}} ).{{69,74}}[^=\n]{_SOFT_BREAK}""", re.MULTILINE
)
# A mail header's own encoding (RFC 2047). The space between two such words is not part of the text.
_ENCODED_WORD = r"=\?(?i:utf-8|us-ascii|iso-8859-[0-9]{1,2}|windows-125[0-8]|koi8-r)\?[BbQq]\?[!->@-~]*+\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s++{_ENCODED_WORD}){{0,20}}+", re.ASCII)

_JSON_CHARACTER = r"(?<!\\)\\++u[dD][89abAB][0-9a-fA-F]{2}\\+u[0-9a-fA-F]{4}|(?<!\\)\\++u[0-9a-fA-F]{4}"
_SCRIPT_LETTER = r"\\(?:x|u\{)(?P<code>[46][1-9a-fA-F]|[57][0-9aA])\}?"  # as JavaScript also writes one
_JSON_ESCAPE = re.compile(rf'{_JSON_CHARACTER}|{_SCRIPT_LETTER}|\\\\|\\["/nrt]')
_JSON = re.compile(r'\A[\s\[]*+"|\{\s*+"|[A-Za-z]\\+u[0-9a-fA-F]{4}|\\u[0-9a-fA-F]{4}[A-Za-z\\\[]')
# No honest program escapes a plain letter.
_ESCAPED_LETTER = re.compile(rf"\\u00[4-7][0-9a-fA-F]|(?<=[A-Za-z]{{2}}){_SCRIPT_LETTER}")


def strip_colours(text: str, tables: Tables) -> Iterable[Edit]:
    """The codes of terminals (ANSI) and of IRC."""
    is_pasted = "[0m" in text and "\\" not in text  # with a backslash, it is a program that prints colours
    if not is_pasted and (text.isprintable() or not _MAY_BE_COLOURED.search(text)):
        return ()
    patterns = [_ANSI, _ANSI_STRING]
    if is_pasted:
        patterns.append(_ANSI_WITHOUT_ESCAPE)
    if re.search(_IRC_COLOUR, text):
        patterns += [_IRC_COLOUR, _IRC_STYLE]
    codes = re.finditer("|".join(patterns), text)
    edits = (
        Moved(*code.span(), code["hidden"]) if code["hidden"] else Edit(*code.span(), "") for code in codes
    )
    return with_words_intact(text, edits, tables)


def decode_mail_headers(text: str, tables: Tables) -> Iterator[Edit]:
    for words in _ENCODED_WORDS.finditer(text):
        with suppress(HeaderParseError, LookupError, ValueError):
            yield Edit(*words.span(), str(make_header(decode_header(words[0]))))


def decode_quoted_printable(text: str, tables: Tables) -> Iterable[Edit]:
    if "=" not in text:
        return ()
    words = (word[0] for word in _QUOTED_WORD.finditer(text))
    if not _SURELY_QUOTED.search(text) and not any(_is_quoted_word(word, tables) for word in words):
        return ()
    edits = (Edit(*escape.span(), _unquoted(escape[0])) for escape in _QUOTED.finditer(text))
    return with_words_intact(text, (edit for edit in edits if "\ufffd" not in edit.text), tables)


def _unquoted(written: str) -> str:
    return quopri.decodestring(re.sub(_SOFT_BREAK, "", written).encode()).decode(errors="replace")


def _is_quoted_word(written: str, tables: Tables) -> bool:
    plain = _unquoted(written)
    if not plain.isascii():
        return "\ufffd" not in plain  # bytes are seldom valid UTF-8 by chance
    if len(plain) < 3 or re.match(_SOFT_BREAK, written) or written.endswith("\n"):
        return False
    if written.count("=") > 1:
        return known_share(plain, tables) > 0.7
    return tables.is_whole(plain.lower()) and not written[-2:].isdigit()  # "age=64" is not "aged"


def decode_json_escapes(text: str, tables: Tables) -> Iterable[Edit]:
    if "\\" not in text or not (_ESCAPED_LETTER.search(text) or _JSON.search(without_code(text))):
        return ()
    return with_words_intact(text, _unescaped(text), tables)


def _unescaped(text: str) -> Iterator[Edit]:
    for escape in _JSON_ESCAPE.finditer(text):
        if escape["code"]:
            yield Edit(*escape.span(), chr(int(escape["code"], 16)))
        elif escape[0] != "\\\\":  # a single backslash would start another escape
            once = re.sub(r"\\+", r"\\", escape[0])  # JSON inside JSON has more backslashes
            # Half of a surrogate pair is no character, and becomes "?".
            yield Edit(*escape.span(), json.loads(f'"{once}"').encode(errors="replace").decode())
