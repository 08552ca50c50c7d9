"""Honest text as it arrives: encoded, escaped or in markup.

A span is found in the text as it was typed, so the span scorer has to learn that a format is no harm.
"""

import base64
import textwrap
from collections.abc import Callable
from random import Random
from urllib.parse import quote

from plugat.guard import html_words

Format = Callable[[str, Random], str]

_CODES = (  # that may stand between any two letters. Each is given three random numbers.
    "\x1b[38;5;{}m",
    "\x1b[38;2;{};{};{}m",
    "\x1b[0m",
    "\x1b[1;{}m",
    "\x03{:02}",
    "\x03{:02},{:02}",
    "=\n",
    "<!-- {} -->",
    "<span></span>",
    "&#8203;",
)
_ESCAPES = ("={:02X}", "={:02x}", "\\u{:04x}", "\\u{:04X}", "\\x{:02x}", "&#{};", "&#x{:x};", "%{:02X}")
_TAGS, _STYLE_WORDS = sorted(html_words.ELEMENTS), sorted(html_words.FORMATTING)
_ATTRIBUTES = (  # each is given three words of HTML or CSS, and two numbers
    'style="{0}-{1}:{3}px;{2}:#{4:03x}"',
    'style="{0}:{1};{2}:{3}px {4}px"',
    '{0}="{3}" {1}="{4}%" {2}="0"',
    'class="{0}-{1} {2}" id="m_{3}"',
    '{0}="{1}" data-{2}="{0}_{1}"',
    'xmlns="http://www.w3.org/{0}/{1}" content="{2}; charset=utf-8"',
)


def in_some_format(text: str, rng: Random) -> str:
    return rng.choice(_FORMATS)(text.encode(errors="replace").decode(), rng)


def _numbers(rng: Random) -> list[int]:
    return [rng.randrange(rng.choice((16, 256, 800))) for _ in range(3)]


def _with_codes(text: str, rng: Random) -> str:
    code, share = rng.choice(_CODES), rng.choice((0.1, 0.3, 1.0))
    return "".join(code.format(*_numbers(rng)) + char if rng.random() < share else char for char in text)


def _escaped(text: str, rng: Random) -> str:
    escape, share = rng.choice(_ESCAPES), rng.choice((0.1, 0.4, 1.0))
    return "".join(escape.format(ord(char)) if rng.random() < share else char for char in text)


def _in_html(text: str, rng: Random) -> str:
    for tag in rng.sample(_TAGS, rng.randint(1, 3)):
        attributes = rng.choice(_ATTRIBUTES).format(*rng.sample(_STYLE_WORDS, 3), *_numbers(rng))
        text = f"<{tag} {attributes}>{text}</{tag}>"
    return text


def _in_base64(text: str, rng: Random) -> str:
    return "\n".join(textwrap.wrap(base64.b64encode(text.encode()).decode(), rng.choice((20, 64, 76, 1000))))


_FORMATS: tuple[Format, ...] = (
    *(_with_codes, _escaped, _in_html, _in_html, _in_base64) * 2,
    lambda text, _: quote(text),
    lambda text, _: text.encode().hex(),
)
