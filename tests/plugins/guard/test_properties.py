import gc
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from plugat.guard import REPAIRS, Guard
from tests.plugins.guard.cases import DISGUISED, HONEST, selectors, tags

TEXTS = [text for cases in DISGUISED.values() for text, _ in cases if len(text) < 100]
TEXTS += [text for texts in HONEST.values() for text in texts]
WORDS = sorted({word for text in TEXTS for word in text.split(" ")})
ODD = "aeilst I105@$!|*'`.-_/\\(\n\0\x01\u200b\u200d\u202e\u202c\u2066\ufe0f\u0301\u0336аоé𝐚ﬁǝא字🏴🇦İ\ud800"
ODD += tags("a ") + selectors("b")

pieces = st.one_of(st.sampled_from(WORDS), st.text(st.sampled_from(ODD), max_size=6), st.text(max_size=3))
texts = st.lists(st.tuples(pieces, st.sampled_from([" ", " ", ""])), max_size=12).map(
    lambda parts: "".join(map("".join, parts))
)


@settings(max_examples=500)
@given(text=texts, repairs=st.none() | st.sets(st.sampled_from(REPAIRS)))
def test_any_text_is_repaired_once_and_for_all(text, repairs):
    guard = Guard.build(repairs=repairs)

    repaired = guard.repair(text)

    assert repaired.unread or guard.repair(repaired.text).text == repaired.text
    assert bool(repaired.repairs) == (repaired.text != text)
    assert set(repaired.repairs) <= set(guard.repairs)
    assert len(repaired.text) <= 3 * len(text)


def test_every_character_is_safe_inside_a_word(guard):
    codes = [*range(0x3000), *range(0x3000, 0x110000, 257)]
    for start in range(0, len(codes), 40):
        repaired = guard.repair(" ".join(f"b{chr(code)}" for code in codes[start : start + 40]))

        assert repaired.unread or guard.repair(repaired.text).text == repaired.text


def test_no_character_that_draws_as_a_blank_or_as_nothing_hides_a_space(guard):
    blanks = regex.findall(
        r"[\p{Z}\p{DI}\p{Cc}\u2800\ufff9-\ufffc\U0001d159]", "".join(map(chr, range(0x20000)))
    )
    # Right-to-left controls turn the words round, and some controls stand for quotes in a wrong encoding.
    for blank in set(blanks) - set("\u202b\u202e\u2067\x91\x92\x93\x94\x95\x96\x97"):
        assert guard.repair(blank.join(["send", "your", "money", "today"])).text.split() == [
            "send",
            "your",
            "money",
            "today",
        ], ascii(blank)


def gibberish(letters, size, *, word=7):
    rng = random.Random(size)
    return " ".join("".join(rng.choices(letters, k=word)) for _ in range(size // (word + 1)))


# Each gives a text of some size. Repeats would be answered from a cache, so the first ones never repeat.
HOSTILE = {
    "letters": lambda size: gibberish("abcdefghijklmnopqrstuvwxyz", size),
    "one long word": lambda size: gibberish("aeinrst", size, word=size - 1),
    "spaced": lambda size: gibberish("aeinrstlod", size, word=1),
    "short": lambda size: gibberish("aeinrstlod", size, word=2),
    "leetspeak": lambda size: gibberish("aeinrst013457@$!|*", size),
    "punctuated": lambda size: gibberish("aeinrst.-_*(/", size, word=size - 1),
    "rare letters": lambda size: gibberish("aeinrstɵɐǝʋᴨϙѳ", size),
    "digits": lambda size: gibberish("0123456789Oo -.", size, word=size - 1),
    "escapes": lambda size: gibberish("%&#;0123456789abcdef", size, word=size - 1),
}
UNITS = [
    *("a", "a ", "ab ", "a.", "a'", "1", "!", "a!", "|", "`", "`a ", "```a", "(", "-", " ", "\n", "/", "a_"),
    *(
        "b a d ",
        "ter rible ",
        "b4d ",
        "wrod ",
        "elbirroh ",
        "а",
        "aа",
        "é",
        "𝐚",
        "a𝐚字",
        "ǝɹ",
        "🇦🇷",
        "ab🍑",
        "O0",
    ),
    *(
        "\u200b",
        "a\u200b",
        "\u0301\u0316",
        "a\u0336",
        "\u202e",
        "\u202ea",
        "\u2066a\u2069",
        tags("a"),
        "a" + tags("a"),
    ),
    *("\u2800", "<b>", "a(dot)", "YWJj", "61 ", "free", "a@b"),
    *(
        "<!--",
        "<a ",
        '<a b="',
        "<p hidden>",
        "a<b></b>",
        "=41",
        "a=\n",
        "\\",
        "\x1b[",
        "\x1b]8;",
        "|-\n",
        "-|",
        "|a|\n",
        "=?utf-8?q?a",
        "\\x61",
    ),
    "QUJD" * 6 + "\n",
]
HOSTILE |= {ascii(unit): lambda size, unit=unit: unit * (size // len(unit)) for unit in UNITS}
# A pattern that fails at the very end may try again from every place before it.
HOSTILE |= {
    f"{unit} then {end}": lambda size, unit=unit, end=end: "1O x " + unit * (size // len(unit)) + end
    for unit, end in [("2", "x"), ("*", "1"), ("|", ""), ("a.", "1"), ("(a", "x")]
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_time_is_linear_in_the_length(guard, kind):
    def seconds(size):
        text, start = HOSTILE[kind](size), time.process_time()
        gc.disable()  # a collection's time depends on what else the process holds
        try:
            guard.repair(text)
        finally:
            gc.enable()
        return time.process_time() - start

    # Eight times the text: 64 times the work if it were quadratic.
    assert seconds(12_000) < 24 * seconds(1_500) + 0.15


@pytest.mark.parametrize(
    "flood", [" a" * 6001, " " + gibberish("qzxjɵǝʋ*", 3000)], ids=["repeats", "gibberish"]
)
def test_a_flood_on_either_side_does_not_shield_the_rest(guard, flood):
    repaired = guard.repair(f"{flood} . a t3rrіble f i l m in B450 .{flood}")

    assert " . a terrible film in B450 . " in repaired.text


def test_what_was_too_costly_to_search_is_reported(guard):
    flood = " ".join(f"{a}**{b}**e**s" for a in "bcdmprst" for b in "aeilnort")
    text = f"an honest start, {flood}"

    unread = guard.repair(text).unread

    assert unread
    assert all(start >= text.index(flood) for start, _ in unread)


def test_a_long_honest_text_still_gets_every_repair(guard):
    prose = "The director's new film (her 3rd) isn't long, and Zoë is well-cast in it. " * 1300

    assert guard.repair(prose + "a wnoderful f i l m").text == prose + "a wonderful film"


def test_threads_get_the_answers_that_one_does(guard):
    fresh = [f"{text} wnoderful{'x' * (index % 3)}" for index, text in enumerate(TEXTS)] * 2

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(guard.repair, fresh))

    assert together == [guard.repair(text) for text in fresh]


@pytest.mark.parametrize("word", ["p@$$word", "p@$$w0rd"])
def test_one_word_with_many_readings_is_searched_to_the_end(guard, word):
    repaired = guard.repair(f"my {word}")

    assert (repaired.text, repaired.unread) == ("my password", ())
