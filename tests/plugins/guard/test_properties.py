import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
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

    assert guard.repair(repaired.text).text == repaired.text
    assert bool(repaired.repairs) == (repaired.text != text)
    assert set(repaired.repairs) <= set(guard.repairs)
    assert len(repaired.text) <= 3 * len(text)


def test_every_character_is_safe_inside_a_word(guard):
    codes = [*range(0x3000), *range(0x3000, 0x110000, 257)]
    text = " ".join(f"b{chr(code)}" for code in codes)

    repaired = guard.repair(text).text

    assert guard.repair(repaired).text == repaired


UNITS = [
    *("a", "a ", "ab ", "a.", "a'", "1", "!", "a!", "|", "`", "`a ", "```a", "(", "-", " ", "\n", "/", "a_"),
    *(
        "b a d ",
        "q z x o f k j ",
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
]


@pytest.mark.parametrize("unit", UNITS, ids=ascii)
def test_time_is_linear_in_the_length(guard, unit):
    def seconds(length):
        text = unit * (length // len(unit))
        start = time.process_time()
        guard.repair(text)
        return time.process_time() - start

    # Sixteen times the text: 256 times the work if it were quadratic.
    assert seconds(24_000) < 64 * seconds(1_500) + 0.1


def test_a_flood_of_odd_words_gets_only_the_plainest_repairs(guard):
    rng = random.Random(0)
    flood = " ".join("".join(rng.choices("qzxjɵǝʋ", k=8)) for _ in range(2000))

    repaired = guard.repair(f"a t3rrіble flim in B450 {flood}").text

    assert repaired == f"a terrible flim in B450 {flood}"
    assert guard.repair(repaired).text == repaired


def test_a_long_honest_text_still_gets_every_repair(guard):
    prose = "The director's new film (her 3rd) isn't long, and Zoë is well-cast in it. " * 1300

    assert guard.repair(prose + "a wnoderful f i l m").text == prose + "a wonderful film"


def test_threads_get_the_answers_that_one_does(guard):
    fresh = [f"{text} wnoderful{'x' * (index % 3)}" for index, text in enumerate(TEXTS)] * 2

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(guard.repair, fresh))

    assert together == [guard.repair(text) for text in fresh]
