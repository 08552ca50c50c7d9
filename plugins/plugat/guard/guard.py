"""The guard: its stored form, and the order of its repairs."""

import math
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from plugat.errors import InputError, PluginError
from plugat.guard import characters, contacts, direction, encodings, escapes, language, markup
from plugat.guard.doubts import Notes
from plugat.guard.draft import Doubt, Draft, Edit, Span
from plugat.guard.migration import migrated_repairs, migrated_tables
from plugat.guard.switches import REPAIRS, REPORTED, TRICK, Switches
from plugat.guard.tables import Tables, lookup_form, pack, shared_tables, unpack
from plugat.guard.tricks.reading import TrickReader
from plugat.guard.tricks.trick import MAX_TRICKS, Trick, from_json, to_json
from plugat.guard.tricks.words import Vocabulary
from plugat.guard.words.budget import Budget
from plugat.guard.words.search import search_words
from plugat.guard.words.speller import Speller, speller_of

if TYPE_CHECKING:
    from plugat.manifest import Manifest
    from plugat.part import Arrays, Stored

Rule = Callable[[str, Tables], Iterable[Edit]]
Rules = tuple[tuple[str, Rule], ...]

# Each rule with the name of its switch, in the order in which they run.
# Colour codes go first, since the rules for characters would strip the control that starts each.
_COLOUR_RULES: Rules = (("escapes", escapes.strip_colours),)
_CHARACTER_RULES: Rules = (
    ("payload", characters.decode),
    ("bidi", direction.reorder),
    ("invisible", characters.plain_blanks),
    ("invisible", characters.mend_broken_words),
    ("invisible", characters.strip_invisible),
    ("styled", characters.unflag_letters),
    ("styled", characters.unflag_words),
    ("styled", characters.unstyle),
    ("marks", characters.unmark),
    ("upside-down", direction.turn_upright),
)
_DISGUISING_ENCODINGS: Rules = (
    ("encoded", encodings.decode_escapes),
    ("encoded", encodings.decode_hex),
)
_HONEST_ENCODINGS: Rules = (
    ("escapes", escapes.decode_mail_headers),
    ("encoded", encodings.decode_base64),
    ("escapes", escapes.decode_json_escapes),
    ("escapes", escapes.decode_quoted_printable),
    ("markup", markup.render),
)
_NOTATION_RULES: Rules = (
    ("digits", contacts.plain_digits),
    ("digits", contacts.mend_numbers),
    ("digits", contacts.spoken_numbers),
    ("links", contacts.mend_links),
)

VERSION = 4  # of the stored form
_HEADER = struct.Struct("<HI")  # the version, and the size of the settings that come before the tables
_MAX_SETTINGS_BYTES = 16 * 2**20

# One repair can uncover work for an earlier one. The limit keeps the time linear whatever the text.
_MAX_ROUNDS = 8
_MAX_LAYERS = 4  # of encoding and markup that are taken off before any word is respelt
_OWN_SHARE = 0.7  # a word's frequency is this much the user's own, and the rest the language's


@dataclass(frozen=True)
class Repaired:
    text: str
    repairs: tuple[str, ...] = ()  # those that changed it, in the order of REPORTED
    doubts: tuple[Doubt, ...] = field(default=(), compare=False)  # in the order of the repaired text
    unread: tuple[Span, ...] = field(default=(), compare=False)  # typed parts that were too costly to search
    _draft: Draft | None = field(default=None, compare=False, repr=False)
    # With only its encoding, its markup and a learned trick undone. None if it had none of them.
    decoded: str | None = field(default=None, compare=False)

    @property
    def typed(self) -> str:
        """The text as it came."""
        return self._draft.typed if self._draft else self.text

    @property
    def visible(self) -> str:
        """The repaired text without what its markup hid, which comes last."""
        return self.text[: self._draft.as_repaired((0, len(self.typed)))[1]] if self._draft else self.text

    def as_typed(self, span: Span) -> Span:
        """Where a span of the repaired text was typed."""
        return self._draft.as_typed(span) if self._draft else span


@dataclass(frozen=True)
class Guard:
    """Repairs disguised text, and leaves honest text alone. Make one with `build` or `from_bytes`."""

    _switches: Switches = field(repr=False)
    _tables: Tables = field(repr=False)
    tricks: tuple[Trick, ...] = field(default=(), repr=False)  # learned from evasions, oldest first

    @property
    def repairs(self) -> tuple[str, ...]:
        """Those that are switched on."""
        return _in_order(self._switches.repairs)

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self._tables.about["code"].split())

    @property
    def known(self) -> tuple[str, ...]:
        """The words outside its dictionary that it was told not to respell."""
        return tuple(self._switches.known.split())

    @cached_property
    def speller(self) -> Speller:
        """Its knowledge of words, for the review rule."""
        return speller_of(self._tables)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """How likely each word is in the traffic, for reading and learning tricks."""
        return Vocabulary(self.speller, self._switches)

    @cached_property
    def _readers(self) -> list[TrickReader]:
        return [TrickReader(trick, self.vocabulary) for trick in self.tricks]

    def with_tricks(self, tricks: Iterable[Trick]) -> Self:
        """This guard with these tricks in place of its own."""
        chosen = tuple(tricks)
        if len(chosen) > MAX_TRICKS:
            raise InputError(f"A guard holds up to {MAX_TRICKS} tricks.")
        return self if chosen == self.tricks else replace(self, tricks=chosen)

    @classmethod
    def build(
        cls,
        *,
        repairs: Iterable[str] | None = None,
        protect: Iterable[str] = (),
        known: Iterable[str] = (),
        multilingual: bool = False,
        languages: Iterable[str] = (),
        frequencies: Mapping[str, float] | None = None,
    ) -> Self:
        """Make a guard from the installed dictionaries, for traffic in `languages` (by default English).

        `repairs` defaults to all of REPAIRS, less "typo" and "glued" if the traffic is `multilingual`, which
        means that it is also in other languages. Words in `protect`, in any letter case, are never respelt or
        joined to another. Nor are `known` words respelt, but they may be pieces of a split word.
        `frequencies` gives words' shares of the traffic, which makes the common ones likelier readings.
        """
        from plugat.guard.building.cache import standard_tables

        if any(isinstance(names, str) for names in (repairs, protect, known, languages)):
            raise InputError("repairs, protect, known and languages each take a list, not one string.")
        risky = {"typo", "glued"} if multilingual else set()
        chosen = set(REPAIRS) - risky if repairs is None else set(repairs)
        if unknown := chosen - set(REPAIRS):
            raise InputError(f"There is no repair {min(unknown)!r}. Choose from: {', '.join(REPAIRS)}.")
        tables = standard_tables(language.chosen(languages) or ("en",))
        unsettled = sorted(word for word in _words(known, tables) if not tables.is_settled(word))
        favoured = sorted(_favoured(frequencies or {}, tables))
        lists = (" ".join(["", *words, ""]) for words in (unsettled, favoured))
        return cls(Switches(frozenset(chosen), _words(protect, tables), *lists), tables)

    def repair(self, text: str) -> Repaired:
        """Deterministic, in linear time. The result is at most three times as long.

        It needs no more repair, unless part of the text was unread.
        """
        draft = Draft(text)
        notes, budget = Notes(draft), Budget(self.speller, self._switches)
        decoded = draft.text if self._read_trick(draft, notes) else None
        for number in range(_MAX_LAYERS + _MAX_ROUNDS):
            before = draft.text
            if self._uncover(draft, notes) and number < _MAX_LAYERS:
                continue
            self._respell(draft, notes, budget)
            if draft.text == before or notes.unread:
                break
        else:
            notes.unread.append((0, len(text)))  # it has more layers still
        if not notes.repairs.isdisjoint(("encoded", "escapes", "markup")):
            decoded = self._decoded(decoded or text)
        doubts = notes.doubts(self._tables)
        return Repaired(draft.text, _in_order(notes.repairs), doubts, tuple(notes.unread), draft, decoded)

    def _read_trick(self, draft: Draft, notes: Notes) -> bool:
        """Read the text through the trick that explains it best, if it wears any."""
        if not (found := [read for reader in self._readers if (read := reader.read(draft.text))]):
            return False
        _, best = max(found, key=lambda read: read[0])
        notes.add(best)
        return True

    def _apply(self, rules: Rules, draft: Draft, notes: Notes, *, is_odd: bool = True) -> None:
        for name, rule in rules:
            if name in self._switches.repairs and (edits := list(rule(draft.text, self._tables))):
                notes.repair(name, edits, is_odd=is_odd)

    def _uncover(self, draft: Draft, notes: Notes) -> bool:
        """Repair the characters, and take off a layer of encoding or markup. True if there was one."""
        self._apply(_COLOUR_RULES, draft, notes, is_odd=False)
        if characters.has_odd_characters(draft.text, self._tables):
            self._apply(_CHARACTER_RULES, draft, notes)
        before = draft.text
        self._apply(_DISGUISING_ENCODINGS, draft, notes)
        self._apply(_HONEST_ENCODINGS, draft, notes, is_odd=False)
        return draft.text != before

    def _decoded(self, text: str) -> str:
        draft = Draft(text)
        for _ in range(_MAX_LAYERS):
            notes = Notes(draft)
            self._apply((*_COLOUR_RULES, *_DISGUISING_ENCODINGS, *_HONEST_ENCODINGS), draft, notes)
            if not notes.repairs:
                break
        return draft.text

    def _respell(self, draft: Draft, notes: Notes, budget: Budget) -> None:
        self._apply(_NOTATION_RULES, draft, notes)
        if notes.repairs and TRICK not in notes.repairs:  # another disguise may have covered a trick
            self._read_trick(draft, notes)
        found = search_words(draft.text, budget)
        # One word written backwards is the cue to try whole lines, which would slow every text down.
        lines = direction.unreverse(draft.text, self._tables) if "reversed" in found.repairs else None
        if lines is None or not notes.repair("reversed", lines):
            notes.add(found)

    def to_arrays(self) -> "Arrays":
        import numpy as np  # here, since `plugat --help` imports this module

        return {"guard": np.frombuffer(self.to_bytes(), np.uint8)}

    @classmethod
    def from_arrays(cls, stored: "Stored", manifest: "Manifest") -> Self:
        return cls.from_bytes(stored.take("guard", "uint8", None).tobytes())

    def summary(self) -> dict[str, object]:
        return {"languages": self.languages, "repairs": self.repairs}

    def to_bytes(self) -> bytes:
        """Everything that decides an answer, so that no upgrade of a library can change one."""
        switches = self._switches
        lists = [self.repairs, sorted(switches.protected), [switches.known], [switches.favoured]]
        sections = [" ".join(words) for words in lists]
        if self.tricks:
            sections[0] += "\n" + to_json(self.tricks)
        settings = pack([section.encode() for section in sections])
        return _HEADER.pack(VERSION, len(settings)) + settings + self._tables.blob

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        try:
            version, size = _HEADER.unpack_from(blob)
            if version > VERSION:
                raise PluginError(
                    f"The plugin's guard is of version {version}, and this plugat reads up to {VERSION}. "
                    "Upgrade plugat."
                )
            end = _HEADER.size + size
            sections = 3 if version == 1 else 4  # version 1 has no favoured words
            settings = unpack(blob[_HEADER.size : end], sections, max_bytes=_MAX_SETTINGS_BYTES)
            repairs, protected, *lists = map(bytes.decode, settings)
            repairs, _, tricks = repairs.partition("\n")
            switches = Switches(frozenset(repairs.split()), frozenset(protected.split()), *lists)
            is_sound = re.fullmatch(r"(?: [^\s=]+=[0-9]{2})* ?", switches.favoured)
            if not version or not is_sound or not switches.repairs <= set(REPAIRS):
                raise ValueError("settings that make no sense")
            switches = replace(switches, repairs=migrated_repairs(switches.repairs, version))
            tables = migrated_tables(blob[end:]) if version == 1 else shared_tables(blob[end:])
            speller_of(tables)  # which checks the weights
            return cls(switches, tables).with_tricks(from_json(tricks or "[]"))
        except (ValueError, KeyError, TypeError, struct.error, zlib.error) as error:
            raise PluginError("The plugin's guard is damaged.") from error


def _in_order(repairs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(repairs, key=REPORTED.index))


def _words(phrases: Iterable[str], tables: Tables) -> frozenset[str]:
    """Each word of the phrases, and each phrase that has no space, such as "f.l.y"."""
    chunks = [chunk for phrase in phrases for chunk in phrase.encode(errors="replace").decode().split()]
    pieces = speller_of(tables).pieces
    words = [word for chunk in chunks if not chunk.isalpha() for word in pieces(chunk) if len(word) > 1]
    return frozenset(map(lookup_form, chunks + words))


def _favoured(frequencies: Mapping[str, float], tables: Tables) -> Iterator[str]:
    for word, share in frequencies.items():
        if zipf := tables.zipf(word):
            gain = math.log10(_OWN_SHARE * share * 10 ** (9 - zipf) + 1 - _OWN_SHARE)
            if gain >= 0.3:
                yield f"{word}={round(10 * min(gain, 3)):02}"
