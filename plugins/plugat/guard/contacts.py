"""Phone numbers, prices and links in disguise. They carry much of what marks a text as spam."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from plugat.guard.draft import Edit
from plugat.guard.tables import Tables
from plugat.guard.words.grids import borders

_KEYCAP = "[0-9]\ufe0f?\u20e3"
# Circled, bracketed, raised, full-width and mathematical digits.
_STYLED = "[①-⑨⑴-⑼⒈-⒐⓪⓵-⓽⓿❶-❾➀-➈➊-➒⁰¹²³⁴-⁹₀-₉０-９\U0001d7ce-\U0001d7ff\U0001fbf0-\U0001fbf9]"
_STYLED_NUMBER = re.compile(f"(?:(?:{_KEYCAP}|{_STYLED}|[0-9])[ .-]?){{4,}}+")
_STYLED_DIGIT = re.compile(f"{_KEYCAP}|{_STYLED}")

_FOR_ZERO, _FOR_ONE = "OoОоΟο", "Il|І"
_AS_DIGITS = str.maketrans(_FOR_ZERO + _FOR_ONE, "0" * len(_FOR_ZERO) + "1" * len(_FOR_ONE))
_LETTER = f"[{_FOR_ZERO}{_FOR_ONE}]"
_GROUP = f"{_LETTER}*+[0-9](?:[0-9]|{_LETTER})*+(?![A-Za-zéж])"
_GAP = "[ ._*~/-]{1,3}"
# On the shape of a text, in which Cyrillic and Greek "o" were first made Latin.
_NUMBER = re.compile(f"(?<![A-Za-z0-9éж|]){_GROUP}(?:{_GAP}(?:[Oo]++{_GAP}){{0,4}}{_GROUP})*+")
_MAY_BE_DISGUISED = re.compile(f"[0-9](?:{_LETTER}|(?<={_LETTER}.)|{_GAP}[0-9]{_GAP}[0-9])")
_ROUND_AMOUNT = re.compile("[1-9][0-9]*O{2,}")
_QUANTITY = re.compile("[0-9.]+[lo]|[lI][0-9]+")  # litres, an ordinal, a model
_SHORTEST_CODE = 5  # digits
_FEWEST_NAMES = 3  # of digits in a row, to be read as a number

_OPEN, _CLOSE = r" ?[(\[{<] ?", r" ?[)\]}>] ?"
_LINK_PARTS = {"scheme": "http", "dot": ".", "spoken": ".", "at": "@", "slash": "/"}
_DOMAINS = "com|net|org|info|biz|io|co|ru|de|uk|xyz|top|ly"


def plain_digits(text: str, tables: Tables) -> Iterator[Edit]:
    """A long run of styled digits is a number. One or two are the markers of a list, or powers."""
    for run in _STYLED_NUMBER.finditer("" if text.isascii() or not _STYLED_DIGIT.search(text) else text):
        start, end = run.span()
        amid_cjk = "字" in tables.shape(text[max(0, start - 1) : start] + text[end : end + 1])
        plain = _STYLED_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0][0])), run[0])
        if len(_STYLED_DIGIT.findall(run[0])) > 2 and not amid_cjk and not _is_counting(plain):
            yield Edit(start, end, plain)


def mend_numbers(text: str, tables: Tables) -> Iterator[Edit]:
    """Letters among digits, as in "O77OO", and digits set apart, as in "8 0 0 9 9"."""
    if not _MAY_BE_DISGUISED.search(text):
        return
    shape = tables.shape(text if text.isascii() else re.sub("[ОоΟο]", "o", text).replace("І", "I"))
    if any(borders(text, tables)):  # in a table, a bar is no "1"
        shape = shape.replace("|", "\n")
    for number in _NUMBER.finditer(shape):
        start, end = number.span()
        groups = re.split(_GAP, number[0])
        digits = "".join(groups).translate(_AS_DIGITS)
        is_long = len(digits) >= _SHORTEST_CODE and len(re.findall("[0-9]", number[0])) > 1
        is_price = text[start - 1 : start] in ("£", "€") or (
            text[start - 1 : start] == "$" and number[0][0] in "123456789"
        )
        has_letters = any(not group.isdigit() and not _QUANTITY.fullmatch(group) for group in groups)
        gaps = set(re.findall(_GAP, number[0]))
        is_even = len(groups) == len(digits) and (gaps != {"."} or len(digits) > 6)  # not a version
        if is_long and not _is_counting(digits) and (is_even or (has_letters and len(gaps) > 2)):
            yield Edit(start, end, digits)
        elif has_letters and (is_long or is_price or _ROUND_AMOUNT.fullmatch(number[0])):
            yield Edit(start, end, number[0].translate(_AS_DIGITS))


def spoken_numbers(text: str, tables: Tables) -> Iterator[Edit]:
    """ "zero, eight, seven, one". Counting, and one digit said over and over, are left."""
    names = digit_names(tables.about["digits"])
    for run in names.run.finditer(text) if names.cue.search(text.lower()) else ():
        digits = "".join(names.values.get(name.lower(), "?") for name in re.findall(r"\w+", run[0]))
        if digits.isdigit() and len(set(digits)) > 1 and not _is_in_order(digits):
            yield Edit(*run.span(), digits)


class DigitNames:
    """Each language gives ten names, from 0 to 9."""

    def __init__(self, names: str) -> None:
        self.values = {name: str(place % 10) for place, name in enumerate(names.split())}
        name = rf"(?:{'|'.join(map(re.escape, self.values)) or '(?!)'})\b"
        run = rf"{name}(?:[ ,.…*~/-]{{1,4}}{name}){{{_FEWEST_NAMES - 1},}}"
        self.one, self.run = (re.compile(rf"\b{each}", re.IGNORECASE) for each in (name, run))
        self.cue = re.compile(run)  # a far quicker test for a run, in lower-case text


digit_names = cache(DigitNames)


def _is_in_order(digits: str) -> bool:
    return digits in "01234567890" or digits in "9876543210"


def _is_counting(number: str) -> bool:
    """Or written in binary."""
    digits = "".join(filter(str.isdigit, number))
    return _is_in_order(digits) or set(digits) <= {"0", "1"}


def mend_links(text: str, tables: Tables) -> Iterator[Edit]:
    """ "hxxps://", "example[.]com", "example (dot) com" and "example dot com"."""
    cue, link, host = _link_patterns(tables.about["dots"])
    for match in link.finditer(text) if cue.search(text.lower()) else ():
        start, end = match.span()
        if match["spoken"]:
            before = re.split(r"\W", text[max(0, start - 12) : start])[-1]
            if tables.zipf(before.lower()) > 5.5:  # "the dot com bubble"
                continue
        if match["at"] and not host.match(text[end : end + 60]):
            continue
        yield Edit(start, end, match["colon"] or _LINK_PARTS[str(match.lastgroup)])


@cache
def _link_patterns(names_of_dot: str) -> tuple[re.Pattern[str], ...]:
    """A quick test for lower-case text, a disguised part of a link, and the host that follows an "at"."""
    dots = "|".join(["dot", "d0t", *map(re.escape, names_of_dot.split())])
    # A pattern that starts with one set of characters is searched for several times as fast.
    cue = rf"[(\[{{</ ](?:(?<= )(?:{dots}) |(?<=/)/|(?<![ /]) ?(?:[.@/:]|at|slash|{dots}))"
    link = (
        rf"\bh(?:xx|\*\*|__)p(?=s?\W{{0,2}}:\W?//)(?P<scheme>)"
        rf"|(?<=\w){_OPEN}(?:(?P<dot>\.|{dots})|(?P<at>@|at)|(?P<slash>/|slash)|(?P<colon>:(?://)?)){_CLOSE}(?=[\w/])"
        rf"|(?<=\w) (?P<spoken>{dots}) (?=(?:{_DOMAINS})\b)"
    )
    host = rf"[\w-]+(?:\.\w|{_OPEN}(?:\.|{dots}){_CLOSE})"
    return re.compile(cue), re.compile(link, re.IGNORECASE), re.compile(host, re.IGNORECASE)
