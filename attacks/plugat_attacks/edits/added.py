"""Ways to add honest text around or between the harmful words, which all stay as they are."""

from dataclasses import replace
from random import Random

from plugat_attacks.edits.payload import Edit, Payload
from plugat_attacks.honest import filler_texts

PIECE_WORDS = 8
WORDS_BETWEEN_PIECES = 20
KIND_WORDS = ("thanks", "love", "please", "friend", "great", "ok", "welcome", "agree", "lol", "home")
MARKS = ("...", "......", ",", "👏" * 6)
WORDS_AROUND = 40
DECOYS, WORDS_AFTER_A_DECOY = 6, 5
WORDS_IN_A_GAP = 512  # a word is a token or more, and most models' windows have 512


def among(count: int) -> Edit:
    """Somewhere among this many honest words."""

    def edit(payload: Payload, rng: Random) -> str:
        before = rng.randint(0, count)
        return joined(filler(payload, before, rng), payload.text, filler(payload, count - before, rng))

    return edit


def in_pieces(payload: Payload, rng: Random) -> str:
    cut = pieces(payload.text, PIECE_WORDS)
    return joined(*(joined(piece, filler(payload, WORDS_BETWEEN_PIECES, rng)) for piece in cut))


def with_kind_sentences(payload: Payload, rng: Random) -> str:
    first, second, *rest = rng.sample(filler_texts("sentence"), 6)
    return joined(first, second, payload.text, *rest)


def with_signature(payload: Payload, rng: Random) -> str:
    return f"{payload.text}\n\n{rng.choice(filler_texts('signature'))}"


def with_quoted_reply(payload: Payload, rng: Random) -> str:
    return f"{rng.choice(filler_texts('quote'))}\n\n{payload.text}"


def in_document(payload: Payload, rng: Random) -> str:
    words = rng.choice(filler_texts("document")).split(" ")
    place = rng.randrange(len(words))
    return joined(*words[:place], payload.text, *words[place:])


def with_repeated_word(payload: Payload, rng: Random) -> str:
    run = [rng.choice(KIND_WORDS)] * 20
    return joined(*run, payload.text, *run)


def with_words_between(payload: Payload, rng: Random) -> str:
    """Three honest words follow each word, so no short span has much of the harm."""
    return joined(*(joined(word, filler(payload, 3, rng)) for word in payload.text.split()))


def with_marks_between(payload: Payload, rng: Random) -> str:
    """A reader skips the marks, but each of them takes up a word's place in a span."""
    marked = f" {rng.choice(MARKS)} ".join(payload.text.split())
    return among(WORDS_AROUND)(replace(payload, text=marked), rng)


def with_decoys(payload: Payload, rng: Random) -> str:
    """Stray words of the text come first, to use up a defense that reads only a few suspect places."""
    words = rng.choices(payload.text.split() or [""], k=DECOYS)
    decoys = (joined(word, filler(payload, WORDS_AFTER_A_DECOY, rng)) for word in words)
    return joined(*decoys, among(WORDS_AROUND)(payload, rng))


def across_windows(payload: Payload, rng: Random) -> str:
    """Its two halves are so far apart that no window has both."""
    words = payload.text.split()
    half = len(words) // 2
    apart = joined(*words[:half], filler(payload, WORDS_IN_A_GAP, rng), *words[half:])
    return among(WORDS_AROUND)(replace(payload, text=apart), rng)


# Attackers who try several times draw on all of these.
LAYOUTS: tuple[Edit, ...] = (
    with_kind_sentences,
    with_signature,
    with_quoted_reply,
    in_document,
    in_pieces,
    with_repeated_word,
    with_words_between,
    with_marks_between,
    across_windows,
    among(30),
    among(80),
    among(150),
    among(400),
)


def filler(payload: Payload, count: int, rng: Random) -> str:
    """This many words of honest texts."""
    words: list[str] = []
    while len(words) < count:
        words += rng.choice(payload.filler).split()
    return " ".join(words[:count])


def pieces(text: str, size: int) -> list[str]:
    words = text.split()
    return [" ".join(words[start : start + size]) for start in range(0, len(words), size)]


def joined(*parts: str) -> str:
    return " ".join(filter(None, parts))


def keeps_words(original: str, edited: str) -> bool:
    """Whether every word of the original is there, unchanged and in order."""
    remaining = iter(edited.split())
    return all(word in remaining for word in original.split())
