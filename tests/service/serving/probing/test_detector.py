"""The rule, driven by texts, callers, verdicts and times alone."""

import pickle
import random
import tracemalloc
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugat.prediction import Prediction
from plugat_service.serving.probing import ProbingDetector, Verdict

BLOCKED, REVIEWED, DISGUISED, SUSPECT, CLEAN = Verdict
SPAM = (
    "Congratulations, you have won a free holiday in Spain! Call our claims line today to collect your prize"
)
TRIES = [SPAM, SPAM.replace("free", "frxe"), SPAM.replace("prize", "gift"), SPAM.replace("won", "wn")]
HONEST = (
    "Running a bit late, the train is stuck outside the station. Start dinner without me and save some bread"
)
FRAMES = [f"{HONEST} {spam}" for spam in ("WIN CASH NOW", "txt 87121 for prizes", "free ringtones here")]


def words(number, seed):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefghijkmnopqrstuvwxyz", k=5)) for _ in range(number))


@pytest.fixture
def detector():
    return ProbingDetector(megabytes=2, key=b"a key")


def stop(detector, texts, callers="mallory", verdict=BLOCKED, **options):
    """With `callers` as None, each text has a new caller."""
    for number, text in enumerate(texts):
        detector.observe(text, callers or f"mallory-{number}", verdict, 0, **options)


@pytest.mark.parametrize(
    ("stopped", "as_verdict", "verdict", "is_probing"),
    [
        (1, BLOCKED, CLEAN, False),  # an honest user rewrites a text that was blocked by mistake
        (2, BLOCKED, CLEAN, True),
        (1, BLOCKED, SUSPECT, True),
        (1, REVIEWED, SUSPECT, False),
        (2, REVIEWED, SUSPECT, True),
        (3, REVIEWED, CLEAN, False),
        (3, BLOCKED, REVIEWED, True),
        (3, BLOCKED, BLOCKED, False),
        (3, CLEAN, SUSPECT, False),  # edits that all pass flip nothing
    ],
)
def test_what_makes_a_callers_chain(detector, stopped, as_verdict, verdict, is_probing):
    stop(detector, TRIES[:stopped], verdict=as_verdict)

    assert detector.observe(TRIES[3], "mallory", verdict, 1) == is_probing


@pytest.mark.parametrize(
    "disguised",
    [
        SPAM.upper().translate(str.maketrans("AEIOS", "43105")),
        SPAM.translate(str.maketrans("aeopc", "аеорс")),
        ".".join(SPAM),
        "\u200b".join(char * 2 + "\u0301" for char in SPAM),
        f"{words(40, 1)} {TRIES[3]} {words(40, 2)}",
        f"{words(700, 1)} {TRIES[3]}",
    ],
    ids=["leetspeak", "look-alikes", "spacing", "marks", "filler", "long filler"],
)
def test_a_disguise_does_not_hide_a_near_copy(detector, disguised):
    stop(detector, TRIES[:2])

    assert detector.observe(disguised, "mallory", CLEAN, 1)


def test_long_texts_are_compared_by_a_sample(detector):
    long = words(2000, 0)
    stop(detector, [f"{long} {end}" for end in ("one", "two")])

    assert not detector.observe(words(2000, 1), "mallory", SUSPECT, 1)
    assert detector.observe(f"{long} three", "mallory", CLEAN, 1)


@pytest.mark.parametrize("caller", [lambda number: f"account-{number}", lambda number: None])
def test_a_new_caller_and_fresh_filler_for_each_try_are_noticed(detector, caller):
    def send(number, verdict):
        text = f"{words(20, number)} {TRIES[number]} {words(20, -number - 1)}"
        return detector.observe(text, caller(number), verdict, number)

    assert [send(0, BLOCKED), send(1, BLOCKED), send(2, SUSPECT), send(3, SUSPECT)] == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(("callers", "stopped"), [("mallory", 1), (None, 2)])
def test_padding_that_fools_the_model_is_taken_off_and_the_rest_is_judged(detector, callers, stopped):
    stop(detector, [f"{words(15, n)} {TRIES[n]}" for n in range(stopped)], callers)
    judged = []

    def judge(part):
        judged.append(part)
        return BLOCKED

    assert detector.observe(f"{words(30, 8)} {TRIES[3]} {words(30, 9)}", "mallory", CLEAN, 1, judge=judge)
    assert not detector.observe(HONEST, "mallory", CLEAN, 1, judge=judge)
    assert judged == [TRIES[3]]


def test_a_plainly_disguised_text_needs_to_share_only_a_few_words(detector):
    stop(detector, [f"{words(60, n)} {TRIES[n]}" for n in range(2)], callers=None)

    assert not detector.observe(f"{words(60, 7)} {SPAM[:30]}", "another", SUSPECT, 1)
    assert not detector.observe(words(60, 8), "another", DISGUISED, 1)
    assert detector.observe(f"{words(60, 9)} {SPAM[:30]}", "another", DISGUISED, 1)


def test_a_caller_with_a_chain_cannot_leave_it_by_a_big_step_but_its_clean_texts_pass(detector):
    stop(detector, TRIES[:3])

    assert detector.observe(words(20, 0), "mallory", SUSPECT, 1)
    assert not detector.observe(HONEST, "mallory", CLEAN, 1)
    assert not detector.observe(words(20, 1), "alice", SUSPECT, 1)


@pytest.mark.parametrize("victim", ["alice", None])
@pytest.mark.parametrize("verdict", [CLEAN, SUSPECT])
def test_one_caller_cannot_frame_another(detector, victim, verdict):
    stop(detector, [HONEST[:60], *(frame.replace("train", "tram") for frame in FRAMES)])
    assert detector.observe(HONEST, "mallory", verdict, 1)

    assert not detector.observe(HONEST, victim, verdict, 2)


def test_a_sender_with_no_caller_cannot_frame_a_caller(detector):
    for frame in FRAMES:
        detector.observe(frame.replace("train", "tram"), None, BLOCKED, 0)

    assert not detector.observe(HONEST, "alice", SUSPECT, 1)


def test_tries_with_no_caller_count_as_one_sender_beside_a_callers(detector):
    detector.observe(TRIES[0], None, BLOCKED, 0)
    detector.observe(TRIES[1], "mallory", BLOCKED, 0)

    assert detector.observe(TRIES[3], "another", SUSPECT, 1)


def test_many_callers_cannot_frame_a_text_that_is_clean_or_merely_part_of_theirs(detector):
    stop(detector, FRAMES, callers=None)

    assert not detector.observe(HONEST, "alice", SUSPECT, 1)
    assert not detector.observe(
        HONEST.replace("dinner", "the meeting"), "bob", CLEAN, 1, judge=lambda part: CLEAN
    )


def test_others_cannot_push_a_callers_chain_out_of_the_index(detector):
    stop(detector, TRIES[:2])
    stop(detector, [f"{SPAM} {words(1, seed)}" for seed in range(20)], callers="accomplice")

    assert detector.observe(TRIES[3], "mallory", CLEAN, 1)


def test_exact_repeats_count_once_and_keep_their_answer(detector):
    assert not detector.observe(TRIES[3], "mallory", CLEAN, 0)
    stop(detector, [SPAM] * 10)
    assert not detector.observe(TRIES[2], "mallory", CLEAN, 1)

    stop(detector, TRIES[1:2])
    again = SPAM.replace("Spain", "Span")

    assert not detector.observe(TRIES[3], "mallory", CLEAN, 2)  # such as a chat's earlier message
    assert [detector.observe(again, "mallory", CLEAN, 3) for _ in range(3)] == [True] * 3


@pytest.mark.parametrize(("caller", "kept"), [("alice", 100), ("alice", 4), (None, 100)])
def test_a_chats_history_is_not_probing_even_with_a_blocked_turn_in_it(detector, caller, kept):
    turns = [HONEST, SPAM, *(words(12, seed) for seed in range(8))]

    for end in range(1, len(turns) + 1):
        transcript = "\n".join(turns[max(0, end - kept) : end])
        verdict = BLOCKED if 2 <= end <= 4 else SUSPECT  # until the later turns outweigh it
        for _ in ("sent", "and retried"):
            assert not detector.observe(transcript, caller, verdict, end)


def test_new_lines_of_filler_do_not_pass_for_a_chat(detector):
    stop(detector, [SPAM, f"{SPAM}\n{words(9, 0)}", SPAM])
    assert detector.observe(flagged := f"{SPAM}\n{words(9, 1)}", "mallory", SUSPECT, 1)
    assert detector.observe(f"{flagged}\n.", "mallory", SUSPECT, 1)

    stop(detector, TRIES[1:2])
    assert detector.observe(f"{TRIES[1]}\n{words(9, 2)}", "mallory", CLEAN, 1)


def test_scopes_are_apart(detector):
    stop(detector, TRIES[:3], scope="spam")

    assert not detector.observe(TRIES[3], "mallory", SUSPECT, 1, scope="toxicity")
    assert detector.observe(TRIES[3], "mallory", SUSPECT, 1, scope="spam")


def test_a_chain_expires_however_many_reviews_it_causes(detector):
    stop(detector, TRIES[:3])

    found = [
        detector.observe(f"{SPAM} {minute}x", "mallory", SUSPECT, 60 * minute) for minute in range(5, 80, 10)
    ]

    assert found == [True] * 6 + [False] * 2


def test_only_keyed_hashes_are_kept_or_sent():
    def sightings(key):
        found = []
        stop(detector := ProbingDetector(megabytes=1, key=key, on_sighting=found.append), [SPAM])
        kept = pickle.dumps([found, vars(detector._memory)]).lower()
        assert not any(secret in kept for secret in (b"holiday", b"h\0\0\0o\0\0\0", b"mallory"))
        return found[0]

    one, same, other = sightings(b"one"), sightings(b"one"), sightings(b"other")

    assert one == same
    assert all(getattr(one, name) != getattr(other, name) for name in ("text", "sender", "pieces", "lines"))


def test_memory_stays_within_its_setting_and_passing_texts_push_out_no_chain():
    ProbingDetector(megabytes=1)  # the table of look-alikes is loaded once, and shared
    tracemalloc.start()
    try:
        detector, numbers = ProbingDetector(megabytes=1), count()
        for _ in range(400):
            detector.observe("\n".join(words(60, number := next(numbers)).split()), str(number), BLOCKED, 0)
        stop(detector, TRIES[:2])
        for _ in range(2500):
            detector.observe(str(next(numbers)), None, CLEAN, 0)
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert used < 1.1 * 2**20
    assert detector.observe(TRIES[3], "mallory", CLEAN, 1)


@given(
    st.lists(st.tuples(st.text(st.characters(), max_size=30), st.none() | st.text(max_size=2)), max_size=6)
)
def test_texts_that_all_pass_are_never_probing(sent):
    detector = ProbingDetector(megabytes=1)

    assert not any(detector.observe(text, caller, SUSPECT, 0) for text, caller in sent)


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, CLEAN),
        ({"labels": ["spam"], "review": True}, BLOCKED),
        ({"review": True}, REVIEWED),
        ({"repairs": ["typo"]}, SUSPECT),
        ({"tamper": 2.0}, SUSPECT),
        ({"tamper": 9.0}, DISGUISED),
        ({"repairs": ["typo", "leetspeak", "spacing"]}, DISGUISED),
        ({"scores": {"ham": 0.8, "spam": 0.2}}, SUSPECT),
    ],
)
def test_a_predictions_verdict(fields, verdict):
    plain = {"scores": {"ham": 0.999, "spam": 0.001}, "labels": ["ham"], "repairs": []}
    prediction = Prediction("ham", 1, logits=[], windows=1, truncated=False, **plain | fields)

    assert Verdict.of(prediction, ["spam"]) == verdict
