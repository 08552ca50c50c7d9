"""Repairs to single characters: those that carry hidden text, cannot be seen, or only decorate.

Each rule gives the edits that it would make. Patterns match on `Tables.shape(text)`, whose characters line up
with the text's.
"""

import re
from collections.abc import Callable, Iterator

from plugat.guard.direction import BIDI, TURNED_LETTERS, readability
from plugat.guard.draft import Edit
from plugat.guard.tables import FUNCTION_WORD, Tables

_LEETSPEAK = str.maketrans("0123456789", "oizeasgtbg")
_CONTROLS = "\0-\x08\x0e-\x1f\x7f"
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_TAGS = "\U000e0000-\U000e007f"
_UNSEEN = f"{_CONTROLS}¤\u200b-\u200d\ufe00-\ufe0f\U000e0080-\U000e00ff\U000e01f0-\U000e0fff"

# These take up room, as a space does, but some tokenizer drops them or reads them as a word.
_BLANK = re.compile(
    "[\x0b\x0c\x1c-\x1f\x85\u1680\u2000-\u200a\u2028\u2029\u205f\u303f\ufffc\U00013441\U00013442\U00016fe4\U0001d159]"
    "|(?<![\u2800-\u28ff])\u2800++(?![\u2801-\u28ff])"  # but not between the words of braille
    "|(?<=[!-\u2dff])\u3000++(?=[!-\u2dff])"  # but not amid CJK
    "|(?<=[A-Za-z])[\xa0\u202f]++(?=[A-Za-z])"  # but not before a French "?", or inside a number
)
# These draw as nothing, though Unicode does not list them as ignorable. Some of the controls are left out,
# since a wrong encoding puts them for quotes and dashes.
_NOTHING = re.compile("[\x80-\x84\x86-\x90\x98-\x9f\u2d7f\ufff9-\ufffb\U0001107f\U00013430-\U00013440]")

_ASCII_SUSPECT = re.compile(f"[{_CONTROLS}\x0b\x0c]")
_SUSPECT = re.compile(f"[{_UNSEEN}{_SELECTORS}{_TAGS}{BIDI}Ａ¯´]")
_SUSPECT_LETTER = re.compile(
    f"(?![ -~])(?:[{TURNED_LETTERS}\U0001f1e6-\U0001f1ff]|{_BLANK.pattern}|{_NOTHING.pattern})"
)

_CARRIER = re.compile(f"[{_TAGS}{_SELECTORS}]+")
_PAYLOAD = re.compile(
    rf"(?:(?<![^\s\"'(/-])[☺A-Za-z])?{_CARRIER.pattern}"
)  # with its vehicle, if that is alone
_SUBDIVISION_FLAG = re.compile("(?:gb(?:eng|sct|wls|nir)|us[a-z]{2})\x7f")

_INVISIBLE = re.compile(f"[{_UNSEEN}]+")
_BROKEN_WORD = re.compile(f"(?<![A-Za-zéжＡ´{_UNSEEN}])[A-Za-z]+(?:[{_UNSEEN}]+[A-Za-z]+)+")
_HONEST_INVISIBLE = re.compile(
    "(?<=[☺Ａ])[\ufe0e\ufe0f]{1,3}(?:\u200d(?=☺))?|(?<=☺)\u200d(?=☺)"  # emoji
    "|(?<=[0-9#*])\ufe0f(?=¯)"  # keycaps
    "|(?<=[字क·€])[\ufe00-\ufe0f](?![A-Za-z])"  # variants of a glyph
    "|(?<=[אक字])[\u200b-\u200d]{1,2}(?![A-Za-z])|(?<![A-Za-z])[\u200b-\u200d](?=[אक])"  # joining scripts
)

_STYLED_WORD = re.compile("(?<![A-Za-z0-9Ａ字])[A-Za-z0-9]*Ａ[A-Za-z0-9Ａ]*")
_REGIONAL = re.compile("[\U0001f1e6-\U0001f1ff]+")
_FLAGGED_WORD = re.compile("[0-9A-Za-z\x80-\U0010ffff]+")
_RAREST_BY_FLAGS = {2: FUNCTION_WORD, 3: 4.5}  # on the Zipf scale, by the number of flags
_REGIONAL_LETTERS = {0x1F1E6 + i: ord("A") + i for i in range(26)}
_FLAGS = re.compile(  # the pairs of regional indicators that show as flags
    "(?:A[C-GILMOQ-UWXZ]|B[ABD-JL-OQ-TVWYZ]|C[ACDF-IK-RU-Z]|D[EGJKMOZ]|E[ACEGHR-U]|F[I-KMOR]|G[ABD-IL-NP-UWY]"
    "|H[KMNRTU]|I[C-EL-OQ-T]|J[EMOP]|K[EG-IMNPRWYZ]|L[A-CIKR-VY]|M[AC-HK-Z]|N[ACE-GILOPRUZ]|OM|P[AE-HK-NR-TWY]"
    "|QA|R[EOSUW]|S[A-EG-OR-TVX-Z]|T[ACDF-HJ-ORTVWZ]|U[AGMNSYZ]|V[ACEGINU]|W[FS]|XK|Y[ET]|Z[AMW])+"
)

_MARKS = re.compile("[´¯]+")


def has_odd_characters(text: str, tables: Tables) -> bool:
    """False for most texts, which can then skip every repair to characters and direction."""
    if text.isascii():
        return not text.isprintable() and bool(_ASCII_SUSPECT.search(text))
    return bool(_SUSPECT.search(tables.shape(text)) or _SUSPECT_LETTER.search(text))


def _edits(pattern: re.Pattern[str], shape: str, new: Callable[[int, int], str]) -> Iterator[Edit]:
    """Put `new(start, end)` wherever the pattern matches."""
    return (Edit(*match.span(), new(*match.span())) for match in pattern.finditer(shape))


def decode(text: str, tables: Tables) -> Iterator[Edit]:
    """Spell out what tags and variation selectors carry. Stripping them would hide it from the model."""
    shape = tables.shape(text)
    crumbs = []

    def spell_out(start: int, end: int) -> str:
        vehicle = "" if _CARRIER.match(text[start]) else text[start]
        start += len(vehicle)
        run, before, after = text[start:end], text[start - 1 : start], text[end : end + 1]
        is_ideograph_variant = len(run) == 1 and run >= "\U000e0100" and shape[start - 1 : start] == "字"
        if max(run) <= "\ufe0f" or is_ideograph_variant:
            return vehicle + run
        flag = _SUBDIVISION_FLAG.match(_carried(run)) if before == "🏴" else None
        hidden = run[flag.end() :] if flag else run.lstrip("\ufe0e\ufe0f")
        kept = run[: len(run) - len(hidden)]
        while _CARRIER.search(hidden):  # ends, since a payload inside a payload is shorter
            hidden = _CARRIER.sub(lambda inner: _carried(inner[0]), hidden)
        hidden = re.sub(f"[{_CONTROLS}]", "", hidden)
        if len(hidden) < 3 and (not hidden or re.fullmatch("[A-Za-zéж]{2}", tables.shape(before + after))):
            crumbs.append(hidden)
            return vehicle + kept
        # A lone emoji or letter is there only to carry the payload, unless that follows it as a new word.
        if vehicle and not kept and hidden[0] != " " and not re.match("[A-Za-z0-9éж]", shape[end : end + 1]):
            return hidden
        lead = " " if before.strip() and hidden[0] != " " else ""
        trail = " " if after.strip() and hidden[-1] != " " else ""
        return vehicle + kept + lead + hidden + trail

    yield from _edits(_PAYLOAD, shape, spell_out)
    # A carrier or two inside a word is noise that breaks it up, unless together they say something.
    scattered = "".join(crumbs)
    if readability(scattered, tables) > max(len(scattered), 9):
        yield Edit(len(text), len(text), f" {scattered}")


def _carried(run: str) -> str:
    """A tag mirrors an ASCII character; each of the 256 selectors carries one byte of UTF-8."""
    codes = (c - (0xFE00 if c < 0xE0000 else 0xE0000 if c < 0xE0100 else 0xE00F0) for c in map(ord, run))
    return bytes(codes).decode(errors="ignore")


def plain_blanks(text: str, tables: Tables) -> Iterator[Edit]:
    """A plain space for each character that draws as one. Those of no width are left to the next rules."""
    for match in re.finditer(f"({_BLANK.pattern})|{_NOTHING.pattern}", text):
        yield Edit(*match.span(), " " * len(match[1]) if match[1] else "\u2060")


def mend_broken_words(text: str, tables: Tables) -> Iterator[Edit]:
    """An invisible character between letters is either noise inside a word, or stands in for a space."""

    def mend(start: int, end: int) -> str:
        pieces = re.findall("[A-Za-z]+", text[start:end])
        if tables.zipf("".join(pieces).lower()) or max(map(len, pieces)) <= 2:
            return "".join(pieces)
        # Soft hyphens mark the syllables of a long word, which may be unlisted.
        least = 4.0 if text[start:end].replace("\xad", "").isascii() else 2.0
        are_words = all(tables.zipf(piece.lower()) >= least for piece in pieces)
        return (" " if are_words else "").join(pieces)

    return _edits(_BROKEN_WORD, tables.shape(text), mend)


def strip_invisible(text: str, tables: Tables) -> Iterator[Edit]:
    """Remove invisible characters, but for those that emoji and some scripts are written with."""
    shape = tables.shape(text)

    def strip(start: int, end: int) -> str:
        honest = _HONEST_INVISIBLE.match(shape, start)
        if not honest or (shape[start - 1] == "Ａ" and text[start - 1] not in "ℹⓂ🅰🅱🅾🅿"):
            return ""
        return text[start : honest.end()]

    return _edits(_INVISIBLE, shape, strip)


def unflag_letters(text: str, tables: Tables) -> Iterator[Edit]:
    """Regional indicators are letters if any of them make no flag."""
    runs = [Edit(*run.span(), run[0].translate(_REGIONAL_LETTERS)) for run in _REGIONAL.finditer(text)]
    return iter(() if all(_FLAGS.fullmatch(run.text) for run in runs) else runs)


def unflag_words(text: str, tables: Tables) -> Iterator[Edit]:
    words = _FLAGGED_WORD.finditer(text if _REGIONAL.search(text) else "")
    return (Edit(*word.span(), _spelt_by_flags(word[0], tables)) for word in words)


def unstyle(text: str, tables: Tables) -> Iterator[Edit]:
    """One styled word shows that styling is a font here. Without one, it is mathematics."""
    shape = tables.shape(text)

    def plain(start: int, end: int) -> str:
        if shape[end : end + 1] in ("字", "\ufe0f"):  # full-width letters amid CJK, or an emoji
            return text[start:end]
        return "".join(tables.glyphs[c].letters if c in tables.glyphs else c for c in text[start:end])

    def is_word(start: int, end: int) -> bool:
        before, after = (re.sub("[^A-Za-z]", "", form) for form in (text[start:end], plain(start, end)))
        return after != before and (len(after) > 2 or (len(after) == 2 and tables.is_settled(after.lower())))

    has_word = any(is_word(*match.span()) for match in _STYLED_WORD.finditer(shape))
    return _edits(_STYLED_WORD, shape if has_word else "", plain)


def _spelt_by_flags(written: str, tables: Tables) -> str:
    """Real flags can spell a word. A few side by side may do so by chance, so theirs must be a common one."""
    if not (flags := sum(map(len, _REGIONAL.findall(written))) // 2):
        return written
    letters = written.translate(_REGIONAL_LETTERS)
    plain = (tables.glyphs[char].letters[0] if char in tables.glyphs else char for char in letters)
    key = "".join(plain).translate(_LEETSPEAK).lower()
    if rest := _REGIONAL.sub("", written):
        is_apart = tables.is_whole(rest) or rest.isdigit() or rest.lower() in ("v", "vs", "x")  # a match
        is_word = len(key) > 3 and tables.is_whole(key) and not is_apart
    else:
        is_word = flags > 1 and tables.zipf(key) >= _RAREST_BY_FLAGS.get(flags, 2)
    return letters if is_word else written


def unmark(text: str, tables: Tables) -> Iterator[Edit]:
    """Remove strokes, underlines and heaps of marks. Accents may be honest: the dictionary judges those."""
    shape = tables.shape(text)

    def strip(start: int, end: int) -> str:
        before, after, marks = shape[max(0, start - 3) : start], shape[end : end + 3], text[start:end]
        is_on_text = text[start - 1].lower() in tables.alphabet or re.search("[A-Za-z0-9ж]", before + after)
        if not is_on_text:
            return marks  # a face, such as ( ͡° ͜ʖ ͡°)
        # A lone decorated letter is notation, such as a vector or a mean.
        in_word = "¯" in before + after or re.fullmatch("[A-Za-z]{3}", before[-2:] + after[:1])
        decoration = "¯" in shape[start:end] and in_word and marks != "\u20e3"
        return "" if (decoration or len(marks) > 2) and not before.endswith(tuple("אक字")) else marks

    return _edits(_MARKS, shape, strip)
