"""Every way to read each part of a region, out of context."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from plugat.guard.direction import TURNED_LETTERS, UPRIGHT
from plugat.guard.draft import Span
from plugat.guard.tables import FUNCTION_WORD, LONGEST_WORD, ZIPF_ONE, lookup_form
from plugat.guard.words import honest
from plugat.guard.words import weights as trick
from plugat.guard.words.gaps import gap_edges
from plugat.guard.words.layout import Edge, Layout, lay_out
from plugat.guard.words.speller import Speller, is_latin, is_rare
from plugat.guard.words.typos import one_edit_away, slip_cost
from plugat.guard.words.walk import Found, Walker

# Tricks that leave only plain letters, so that the word may have been meant as typed.
RESPELLINGS = trick.TYPO | trick.DOUBLED | trick.RESPELT | trick.REVERSED
JOINS = trick.SPACING | trick.SPLIT

_NEVER_GLUED = JOINS | RESPELLINGS | trick.MASK

# Bounds on the search, on the Zipf scale.
_LEAST_SCORE, MOST_FROM_CONTEXT, _LIKELIEST_GLUED = -2.0, 3.0, 2.0
_LEAST_IF_DRAWN = -9.0
_READINGS = 6  # kept for each span
_STEPS_PER_CHAR = 14
_TYPO_STEPS = 40  # what looking for a word's typos costs, in steps of the walk
_EDGE_STEPS = 4  # and what it costs to try a word in a path

_SYMBOL, _LETTER_LIKE = re.compile("[^A-Za-z0-9éжאक字´☺\0.,'-]"), re.compile("[€£¥§®µ¢]")
_LETTER = re.compile("[A-Za-zéжאकＡ字]")
_TRIPLED = re.compile(r"(.)\1\1")
# Plain letters, none of them stretched, with nothing beside them that could be another letter.
_UNDISGUISED = re.compile(r"(?<![^\s.,:;/'\"“-])(?:([A-Za-z])(?!\1\1)){1,64}+(?![^\s.,:;/'\"”’?)-])")
_BRACKETED = re.compile(r"\([A-Za-zéж]+\)")  # on the shape
# "e-mail", "f(x", "Q&As", "don;t", and "P.S. I"
_ABBREVIATION = re.compile(
    r"\w[-&/(]\w{4,}|\w\w?[&/(\[]\ws?|\w+[‘´`;\"\x92]\w\w?(?: \w+)?|(?:\w\.){2,} \w|\w\.\.+\w.*"
)


@dataclass(slots=True)
class Lattice:
    layout: Layout
    typed: list[Edge]  # for each piece
    gaps: list[Edge]  # around the pieces
    readings: dict[Span, list[Edge]]  # best first
    effort: int  # in steps
    is_complete: bool


def usual_steps(region: str) -> int:
    return _STEPS_PER_CHAR * (len(region) + 2)


def lattice(region: str, speller: Speller, allowance: int) -> Lattice:
    layout = lay_out(region, speller)
    typed = [_as_typed(region, span, speller) for span in layout.pieces]
    # A word that is likely as it stands needs few rivals, and is not two words glued together.
    is_one_word = len(typed) == 1 and len(region) - (typed[0].end - typed[0].start) < 2
    own = typed[0].score + ZIPF_ONE if is_one_word else -ZIPF_ONE
    if " " not in layout.shape and _is_drawn(layout):
        floor = _LEAST_IF_DRAWN
    else:
        floor = max(_LEAST_SCORE, min(own, 3.0) - MOST_FROM_CONTEXT)
    walker = Walker(layout, speller, allowance, floor)
    edges = [
        *_whole_pieces(layout, walker, speller),
        *_walked(layout, walker, speller, may_be_glued=own < _LIKELIEST_GLUED),
        *_unlisted(layout, speller),
    ]
    readings: dict[Span, list[Edge]] = {(edge.start, edge.end): [] for edge in edges}
    opening = speller.weights.opening
    for edge in sorted(edges, key=lambda edge: (opening(edge.tricks) - edge.score, edge.word)):
        best = readings[edge.start, edge.end]
        if len(best) < _READINGS and edge.word not in [each.word for each in best]:
            best.append(edge)
    for best in readings.values():
        _vet(best, layout, speller)
    gaps = gap_edges(layout, speller)
    return Lattice(layout, typed, gaps, readings, allowance - walker.left, walker.left > 0)


def _is_drawn(layout: Layout) -> bool:
    """Whether a chunk has many symbols. Each adds to a reading's cost, and to that of the chunk."""
    return len({*_SYMBOL.findall(layout.shape), *_LETTER_LIKE.findall(layout.text)}) > 2


def _as_typed(region: str, span: Span, speller: Speller) -> Edge:
    piece = region[slice(*span)]
    return Edge(*span, lookup_form(piece), honest.frequency(piece, speller) - ZIPF_ONE)


def _whole_pieces(layout: Layout, walker: Walker, speller: Speller) -> Iterator[Edge]:
    """Readings that take a piece all at once: with a typo, backwards, or upside down."""
    tables, weights = speller.tables, speller.weights
    for start, end in layout.pieces:
        piece = layout.text[start:end]
        key = lookup_form(piece)
        if not 2 < len(key) <= LONGEST_WORD or tables.is_settled(key) or walker.left <= 0:
            continue
        turned = [(trick.REVERSED, key[::-1])]
        if not piece.isascii() and any(char in TURNED_LETTERS for char in piece):
            upright = piece.translate(UPRIGHT).lower()
            turned += [(trick.UPSIDE_DOWN, upright), (trick.UPSIDE_DOWN, upright[::-1])]
        for tricks, word in turned:
            if word in speller.targets and tables.is_whole(word):
                yield Edge(
                    start, end, word, tables.zipf(word) - ZIPF_ONE + 0.3 * max(0, len(word) - 4), tricks
                )
        if honest.is_plain(key, speller):
            walker.left -= _TYPO_STEPS
            near = one_edit_away(key, speller)
            commonest = sorted(zip(map(tables.zipf, near), near, strict=True), reverse=True)
            for zipf, word in commonest[: 2 * _READINGS]:
                if len(word) > 2 or tables.is_whole(word):
                    rarity = 0.0 if tables.is_settled(word) else weights.rare_reading
                    cost = slip_cost(key, word, speller) + rarity
                    yield Edge(start, end, word, zipf - ZIPF_ONE - cost, trick.TYPO)


def _walked(layout: Layout, walker: Walker, speller: Speller, *, may_be_glued: bool) -> Iterator[Edge]:
    text = layout.text
    cuts = {at for span in layout.pieces for at in _cuts(text, span, speller)} if may_be_glued else set()
    if not cuts and walker.last_trick < 0:
        return
    inside = {at for start, end in layout.pieces for at in range(start + 1, end)}
    touching = inside.union(end for _, end in layout.pieces)
    ends = cuts.union(set(range(len(text) + 1)) - inside)
    reached = set()  # places inside a piece where a word ends, and so another may start
    solved = set[int]()  # the places that a reading of whole pieces covers
    for start in range(max([walker.last_trick, *cuts]) + 1):
        if (start in reached or start not in touching) and walker.can_start(start):
            for found in walker.words_from(start, ends):
                glued = start in inside, found.end in inside
                if any(glued) and not _may_be_glued(found, text[start], speller):
                    continue
                if edge := _edge(start, found, layout, speller, glued=glued):
                    walker.left -= _EDGE_STEPS
                    if edge.end in inside:
                        reached.add(edge.end)
                    elif start not in inside and found.score > 1:
                        solved.update(range(start, edge.end))
                    yield edge
    for start, end in () if text.isascii() else layout.pieces:
        piece = text[start:end]
        has_rare_letter = len(piece) > 1 and any(map(is_rare, piece))
        if has_rare_letter and start not in solved and not honest.is_other_script(piece, speller):
            for found in walker.words_from(start, [end], guessing=True):
                if edge := _edge(start, found, layout, speller, glued=(False, False)):
                    yield edge


def _cuts(text: str, piece: Span, speller: Speller) -> Iterable[int]:
    """The places inside a piece where a space may have been lost. Few plain words have any."""
    start, end = piece
    if not _UNDISGUISED.match(text, start):
        return range(start + 1, end)
    key, common, targets = text[start:end].lower(), speller.tables.common, speller.targets
    starts = [len(key)]  # of the words that take up the rest of the piece
    for stop in starts:
        for at in range(max(0, stop - LONGEST_WORD), stop):
            word = key[at:stop]
            is_word = word in (common if stop - at < 5 else targets) and word != key
            if is_word and at not in starts and (len(word) > 1 or text[start + at].isupper()):
                starts.append(at)
    return [start + at for at in starts[1:] if at] if 0 in starts else ()


def _may_be_glued(found: Found, first_char: str, speller: Speller) -> bool:
    """Whether a word is likely enough to be one of several in a piece."""
    word, tables = found.word, speller.tables
    if found.tricks & _NEVER_GLUED or (len(word) == 1 and not first_char.isupper()):
        return False
    return word in tables.common if len(word) < 5 else tables.zipf(word) >= (2.0 if len(word) > 5 else 3.0)


def _edge(
    start: int, found: Found, layout: Layout, speller: Speller, *, glued: tuple[bool, bool]
) -> Edge | None:
    """What the walk found, if it is fit to be a reading, with the costs that depend on the whole word."""
    tables, weights = speller.tables, speller.weights
    word, end, tricks, score = found
    written, shape = layout.text[start:end], layout.shape[start:end]
    is_only_joined = tricks & JOINS and not tricks & ~JOINS
    if is_only_joined and len(word) > 2 and not written.isupper() and re.search("[A-Z]", shape[1:]):
        score -= weights.inner_capital  # "UN official", "ho RT"
    if any(glued):
        is_capital = shape[0].isupper() and not layout.shape[start - 1 : start + 2].isupper()
        score -= (weights.glue_at_capital if is_capital else weights.each_glue) * glued[0]
        is_opening = not glued[0] and tables.zipf(word) >= FUNCTION_WORD and tables.is_whole(word)
        score += weights.glued_function_word * is_opening
        tricks |= trick.GLUED
    elif not tricks:
        return None
    if not tables.is_whole(word):
        if len(word) < (3 if tables.is_settled(word) else 5):
            return None
        score -= weights.rare_reading
    if len(set(word)) == 1 and len(word) > 1:  # "xxxx", "||"
        return None
    if len(word) == 1:
        score -= weights.stand_in * (not any(glued) and not tricks & trick.STRETCHED)
    if not _LETTER.search(shape) and re.search("[0-9]", shape):
        score -= weights.number_as_word
    elif (
        not tricks & JOINS and len(written) > 1 and tables.is_settled(lookup_form(written)) and not any(glued)
    ):
        score -= weights.dictionary_word
    if tricks & trick.SPLIT and all(_is_free_word(piece, speller) for piece in speller.pieces(written)):
        score -= weights.whole_parts
    if (tricks & JOINS or "&" in written) and _is_abbreviation(word, start, end, layout, speller):
        score -= weights.abbreviation
    return Edge(start, end, word, score - ZIPF_ONE, tricks)


def _is_free_word(piece: str, speller: Speller) -> bool:
    key = piece.lower()
    return (
        speller.tables.is_whole(key)
        or key == "@"
        or key in speller.prefixes
        or (len(piece) > 1 and piece[0].isupper() and speller.tables.is_settled(key))
    )


def _is_abbreviation(word: str, start: int, end: int, layout: Layout, speller: Speller) -> bool:
    """Whether people write this on purpose, as they do "U.S.A" and "N.A.T.O.", but not "F.R.E.E."."""
    written, is_closed = layout.text[start:end], layout.text[end : end + 1] == "."
    if _ABBREVIATION.fullmatch(written):
        return True
    if re.fullmatch(r"(?:\w\.)+\w", written):
        if len(word) <= 3:
            return is_closed or written.isupper() or len(word) == 2
        return is_closed and len(word) < 7 and speller.tables.zipf(word) < 4.9
    return len(word) > 2 and word in speller.tables.alphabet  # "a b c"


def _unlisted(layout: Layout, speller: Speller) -> Iterator[Edge]:
    """A name is in no list, but its disguise may still be far less likely than it is."""
    weights = speller.weights
    for start, end in layout.pieces:
        written = layout.text[start:end]
        if len(written) > 2 * LONGEST_WORD or not _may_hide_a_name(written):
            continue
        if honest.is_other_script(written, speller) or _is_word_beside_word(written, speller):
            continue
        for word, tricks, cost in _first_choices(written, speller):
            # No language mixes scripts inside a word, so those look-alikes need no length to be evidence.
            shortest = 2 if tricks == trick.HOMOGLYPH and not cost else 5
            is_disguised = tricks & ~trick.STRETCHED or honest.STRETCHED.search(written)
            if is_disguised and len(word) >= shortest and not speller.tables.zipf(word):
                score = honest.frequency(word.title() if written.istitle() else word, speller)
                score = max(score, weights.odd_letters) if tricks == trick.HOMOGLYPH else score
                yield Edge(start, end, word, score - cost - weights.unlisted_reading - ZIPF_ONE, tricks)


def _may_hide_a_name(piece: str) -> bool:
    """Whether it is more than a number or plain letters, or has a stretched letter."""
    if not piece.isalpha():
        return not (piece.isascii() and piece.isdigit())
    return bool(_TRIPLED.search(piece)) or (not piece.isascii() and any(map(is_rare, piece)))


def _is_word_beside_word(written: str, speller: Speller) -> bool:
    """Whether a sign or a digit stands between words, as in "thanks@user" and "ready4work"."""
    parts = [part for part in re.split("[@0-9]+", written.lower()) if len(part) > 2]
    return len(parts) > 1 and all(map(speller.tables.is_whole, parts))


def _first_choices(written: str, speller: Speller) -> Iterator[tuple[str, int, float]]:
    """For each of the guard's scripts: the likeliest letters in it, their tricks, and their cost."""
    bare = "".join(
        c for c, kind in zip(written, speller.tables.shape(written), strict=True) if kind not in "´¯"
    )
    for in_latin in sorted({is_latin(min(speller.tables.alphabet)), is_latin(max(speller.tables.alphabet))}):
        letters, tricks, cost = "", trick.MARKS * (bare != written), 0.0
        for char in bare:
            own = (
                each for each in speller.letters(char) if each.letter and is_latin(each.letter) == in_latin
            )
            if (choice := next(own, None)) is None:
                break
            is_twin = choice.tricks == trick.HOMOGLYPH and speller.is_twin(char, choice.letter)
            letters += choice.letter
            tricks |= choice.tricks
            cost += 0.0 if is_twin else choice.cost
        else:
            word = re.sub(r"(.)\1\1+", r"\1", letters)
            if word and 2 * sum(map(str.isalpha, bare)) > len(bare):
                yield word, tricks | trick.STRETCHED * (word != letters), cost


def _vet(edges: list[Edge], layout: Layout, speller: Speller) -> None:
    """Forbid the readings of one span that could do harm. They stay in the list, for its doubt."""
    tables, weights, best = speller.tables, speller.weights, edges[0]
    start, end = best.start, best.end
    written = layout.text[start:end]
    scores = [edge.score - weights.opening(edge.tricks) for edge in edges[:2]]
    # To guess at a masked letter could turn an insult into a harmless word, or the reverse.
    is_guess = best.tricks & trick.MASK and len(scores) > 1 and scores[0] - scores[1] < weights.clear_lead
    # Loose resemblances abound within another script, so there only twins count.
    is_foreign = honest.is_other_script(written, speller) and not (
        len(written) == 1
        or (len(written) == len(best.word) and all(map(speller.is_twin, written, best.word)))
    )

    def is_harmful(edge: Edge) -> bool:
        if edge.tricks == trick.GLUED:
            return len(edge.word) < 5 and tables.is_offensive(edge.word)
        return not edge.tricks & ~RESPELLINGS and tables.is_offensive(edge.word)

    def breaks_code(edge: Edge) -> bool:
        for first, last in layout.code_like:
            if start < last and first < end:
                is_whole = not re.search("[A-Za-z0-9]", layout.shape[first:start] + layout.shape[end:last])
                has_symbol = re.search(r"[^\w$@]", layout.shape[start:end])
                return not (is_whole and has_symbol) or bool(edge.tricks & JOINS)
        return False

    refused = is_guess or is_foreign or is_harmful(best) or _takes_half_of_brackets(start, end, layout)
    for edge in edges:
        edge.is_allowed = not (refused or is_harmful(edge) or breaks_code(edge))


def _takes_half_of_brackets(start: int, end: int, layout: Layout) -> bool:
    """As a join would in "file(s)" and "(s)he", where the brackets mark a part that may be left out."""
    return "(" in layout.shape and any(
        (start < pair.start() < end < pair.end()) or (pair.start() < start < pair.end() < end)
        for pair in _BRACKETED.finditer(layout.shape, max(0, start - LONGEST_WORD), end + LONGEST_WORD)
    )
