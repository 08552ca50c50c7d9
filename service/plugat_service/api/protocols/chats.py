"""What a chat's messages and tool calls say, and which messages have been judged already."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache
from pydantic import BaseModel, Field
from pydantic_core import from_json

_REMEMBERED = 200_000  # messages, at about 200 bytes each
_JSON_STRING = re.compile(r"""("(?:[^"\\]++|\\.)*+")(\s*:)?""")  # a colon follows a key


class ToolInput(BaseModel, strict=True):
    arguments: str | None = Field(None, description="A function's, usually in JSON.")
    input: str | None = Field(None, description="A custom tool's.")


class ToolCall(BaseModel, strict=True):
    function: ToolInput | None = None
    custom: ToolInput | None = None


class ChatMessage(BaseModel, strict=True):
    role: str | None = None
    content: Any = Field(None, description="A text, or a list of parts. Only parts with `text` are read.")
    function_call: ToolInput | None = Field(None, description="The older form of a tool call.")

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    def parts(self) -> tuple[str, ...]:
        content = self.content if isinstance(self.content, list) else [self.content]
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return tuple(text for text in texts if isinstance(text, str) and text)


def strings_in(arguments: str) -> list[str]:
    """The strings in a tool call's arguments, as the tool reads them. A key of one word is only a name."""
    try:
        from_json(arguments)
    except ValueError:
        return [arguments]
    # Parsing alone would lose the first value of a key that is given twice.
    found = ((from_json(literal), is_key) for literal, is_key in _JSON_STRING.findall(arguments))
    return [text for text, is_key in found if text and not (is_key and text.isidentifier())]


def texts_to_read(parts: Sequence[str], *, max_chars: int) -> list[str]:
    """Each part of a message, and all of them together.

    A sender can cut a payload between its words or inside one, so the parts are joined in both ways.
    One is enough if there is white space at every cut already.
    """
    if len(parts) < 2:
        return list(parts)
    spaced, unspaced = " ".join(parts), "".join(parts)
    joined = [spaced] if spaced.split() == unspaced.split() else [spaced, unspaced]
    together = [piece for text in joined for piece in pieces_of(text, max_chars)]
    return list(dict.fromkeys([*parts, *together]))


def pieces_of(text: str, max_chars: int) -> list[str]:
    """Parts that are each within the limit can pass it together. The pieces overlap by a tenth."""
    overlap = max_chars // 10
    starts = range(0, max(len(text) - overlap, 1), max_chars - overlap)
    return [text[start : start + max_chars] for start in starts]


class JudgedMessages:
    """Whether each recent message was harmful, under a keyed hash. It is for the event loop alone."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self.is_harmful: LRUCache[bytes, bool] = LRUCache(_REMEMBERED)

    def hash(self, scope: str, parts: Sequence[str]) -> bytes:
        return hashlib.blake2b(repr((scope, parts)).encode(), key=self._key, digest_size=16).digest()
