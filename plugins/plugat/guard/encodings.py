"""Text that is written as HTML entities, percent escapes, Base64 or hex.

It is decoded only if the result reads as words, so hashes, keys and ids stay. Decoding never makes a text
longer, and the guard's limit on rounds bounds how deep encodings can nest.
"""

import base64
import binascii
import html
import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

from plugat.guard.draft import Edit
from plugat.guard.tables import Tables

_ESCAPE = re.compile(r"&#[0-9]{1,7};?|&#[xX][0-9a-fA-F]{1,6};?|&[A-Za-z]{2,24};|(?:%[0-9a-fA-F]{2})+")
_ESCAPED = re.compile(r"(?<!\S)[^\s&%]*+[&%]\S*")
_ADDRESS = re.compile(r"://|^\W*www\.|\.[a-z]{2,4}[/?]")

_HEX_BLOCK = re.compile(
    r"(?<![\w\\])(?:(?:\\x|0x)?[0-9a-fA-F]{2}(?:[ :,]{1,2}|(?=[0-9a-fA-F\\])|\b)){8,}+", re.ASCII
)
# The breaks between long lines may have become spaces on the way.
_BASE64_LINES = r"(?:(?:[\w+/-]{16,}+ ?\r?\n[ \t]*+|[\w+/-]{60,}+ )(?=[\w+/=-]))*+"
_BASE64_BLOCK = re.compile(rf"(?<![\w+/.-])(?=[\w+/=-]{{11}})({_BASE64_LINES})([\w+/-]*+=?=?)", re.ASCII)
_BASE64_LINE = re.compile(r"\S{11,}")
_GOES_ON = re.compile(r"[\w=]|\.\w", re.ASCII)  # as part of an address or a setting

_DIGIT = re.compile("[0-9]")
_KNOWN_SHARE = 0.5  # of the decoded characters must be in known words
_SENTENCE_WORDS = 5


def decode_escapes(text: str, tables: Tables) -> Iterator[Edit]:
    """Honest markup escapes only what it must, as in "caf&eacute;". An escaped plain letter is a disguise."""
    for chunk in _ESCAPED.finditer(text if "&" in text or "%" in text else ""):
        hidden = [_unescaped(escape) for escape in _ESCAPE.findall(chunk[0])]
        if not hidden or _ADDRESS.search(chunk[0]):
            continue
        plain = _ESCAPE.sub(lambda escape: _unescaped(escape[0]), chunk[0])
        shapes = tables.shape("".join(each for each in hidden if not _ESCAPE.fullmatch(each)))
        whole = tables.shape(plain)
        is_disguise = (
            re.search("[A-Za-zＡ]|[ж字אक]{3}| .* ", shapes)
            or (
                re.search("[¤\u200b-\u200d]", shapes)
                and re.search("[A-Za-z][¤\u200b-\u200d]+[A-Za-z]", whole)
            )
            or ("ж" in shapes and re.search("[A-Za-z]ж|ж[A-Za-z]", whole))
        )
        is_text = re.search("[A-Za-zéж字אकＡ]", whole) and "\ufffd" not in plain
        # "50%def" and "a%2b" may be arithmetic, so one percent escape must make a word.
        may_be_sum = len(hidden) == 1 and "%" in chunk[0]
        if is_disguise and is_text and (not may_be_sum or known_share(plain, tables) > 0.7):
            yield Edit(*chunk.span(), plain)


def decode_hex(text: str, tables: Tables) -> Iterator[Edit]:
    for block in _HEX_BLOCK.finditer(text if _DIGIT.search(text) else ""):
        written = block[0].rstrip(" :,")
        data = bytes.fromhex(re.sub(r"\\x|0x|[ :,]", "", written))
        if plain := _readable(data, tables):
            yield Edit(block.start(), block.start() + len(written), plain)


def decode_base64(text: str, tables: Tables) -> Iterator[Edit]:
    for block in _BASE64_BLOCK.finditer("" if text.islower() else text):
        if block[0][1:].islower():  # a long word
            continue
        # The last line may be the first word of what follows the block.
        is_last_line = not _GOES_ON.match(text, block.end()) and not tables.is_whole(block[2].lower())
        for written in (block[0], block[1].rstrip()) if is_last_line else (block[1].rstrip(),):
            if plain := _from_base64(written, tables):
                yield from _word_by_word(plain, written, block.start())
                break
        else:  # one line of junk must not hide the others
            for line in _BASE64_LINE.finditer(text, *block.span()) if block[1] else ():
                if plain := _from_base64(line[0], tables):
                    yield from _word_by_word(plain, line[0], line.start())


def _word_by_word(plain: str, written: str, start: int) -> Iterator[Edit]:
    """An edit for each word and each gap, so that a doubt about one word does not cover the whole block."""
    places = [at for at, char in enumerate(written, start) if not char.isspace()]
    pieces = list(re.finditer(rb"\S+|\s+", plain.encode()))
    starts = [places[piece.start() * 4 // 3] for piece in pieces]  # four characters hold three bytes
    for piece, span in zip(pieces, pairwise([*starts, start + len(written)]), strict=True):
        yield Edit(*span, piece[0].decode())


def _from_base64(written: str, tables: Tables) -> str | None:
    try:
        data = base64.urlsafe_b64decode(written.rstrip("=") + "==")
    except binascii.Error:
        return None
    # Random bytes are never this much text, so its words need not be known: it may be slang or HTML.
    is_sentence = len(data.split()) >= _SENTENCE_WORDS or b"</" in data
    return _readable(data, tables, least_known=0.0 if is_sentence else _KNOWN_SHARE)


def _unescaped(escape: str) -> str:
    return unquote(escape) if escape[0] == "%" else html.unescape(escape)


def _readable(data: bytes, tables: Tables, *, least_known: float = _KNOWN_SHARE) -> str | None:
    """The bytes as text, if they are several words, or hold words in another layer of encoding."""
    text = data.decode(errors="replace")
    if re.search("[\ufffd\0-\x08\x0e-\x1f]", text):
        return None
    if len(text.split()) > 1 and known_share(text, tables) >= least_known:
        return text
    inner = (edit for decode in (decode_escapes, decode_hex, decode_base64) for edit in decode(text, tables))
    return text if 2 * sum(edit.end - edit.start for edit in inner) > len(text) else None


def known_share(text: str, tables: Tables) -> float:
    known = sum(len(word) for word in tables.word.findall(text.lower()) if tables.is_settled(word))
    return known / max(1, len("".join(text.split())))
