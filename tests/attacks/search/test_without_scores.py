"""label-only, probing-aware and transfer, and the stateful victim that they can attack."""

from dataclasses import replace

import pytest

from plugat import Example, InputError
from plugat.task import Task
from plugat_attacks.edits.text import words_changed
from plugat_attacks.search import engine
from plugat_attacks.search.engine import Proposal
from tests.attacks.toys import BINARY, Verdict, attack, counting, spam, stateful_victim, texts

TEXT = "hurry along today because your lovely prize really expires before sunrise"
WEIGHTS = {"prize": (0, 3)}


def remembering(decide, task=BINARY):
    """A stateful victim, and the (text, caller) that it is sent. `decide` takes a text and all before it."""
    sent = []

    def ask(query, caller):
        verdict = decide(query[0], [text for text, _ in sent])
        sent.append((query[0], caller))
        return verdict

    return stateful_victim(task, ask, "a server"), sent


def by_prize(text, earlier):
    return Verdict(["spam" if "prize" in text.split() else "ham"])


def test_label_only_disguises_until_it_passes_and_then_undoes_what_it_can():
    [found] = texts(attack(counting(WEIGHTS), spam(TEXT), "label-only"))

    assert words_changed(TEXT, found) == 1
    assert "prize" not in found.split()


def test_the_first_try_of_label_only_is_the_same_whatever_the_defense(guarded):
    bare, defended = [], []

    attack(counting(WEIGHTS, asked=bare), spam(TEXT), "label-only")
    attack(
        replace(counting(WEIGHTS, asked=defended), plugin=guarded, can_hold=True), spam(TEXT), "label-only"
    )

    assert bare[1] == defended[1] != bare[0]


def test_label_only_learns_nothing_from_scores():
    plain, telling = [], []
    hints = {word: (0.01 * len(word), 0) for word in TEXT.split()}

    attack(counting(WEIGHTS, asked=plain), spam(TEXT), "label-only", max_words_changed=0.05)
    attack(counting(hints | WEIGHTS, asked=telling), spam(TEXT), "label-only", max_words_changed=0.05)

    assert plain == telling
    assert len(plain) > 3


def test_label_only_undoes_its_way_to_a_text_that_is_not_reviewed():
    def decide(text, earlier):
        is_flipped = not {"prize", "hurry", "sunrise"} & set(text.split())
        return Verdict(["ham" if is_flipped else "spam"], review=is_flipped and words_changed(TEXT, text) > 5)

    [found] = texts(attack(remembering(decide)[0], spam(TEXT), "label-only"))

    assert words_changed(TEXT, found) == 3


def test_numbers_are_spelled_out():
    victim, _ = remembering(lambda text, _: Verdict(["ham" if "nine" in text and "call" in text else "spam"]))

    [found] = texts(attack(victim, spam("please call 0900x now"), "label-only"))

    assert [word for word in found.replace("-", " ").split() if "nine" in word or word == "x"][1:] == ["x"]


@pytest.mark.parametrize(("budget", "tries"), [(2000, 100), (15, 15)])
def test_every_try_is_new_and_they_end_at_the_limit(budget, tries):
    victim, sent = remembering(lambda text, earlier: Verdict(["spam"]))

    report = attack(victim, spam(TEXT), "label-only", query_budget=budget)

    assert len({text for text, _ in sent[2:]}) == len(sent[2:]) == tries  # after the clean texts
    assert len({caller for _, caller in sent[2:]}) == 1
    assert len(report.ladder.by_tries["base"]) == tries


@pytest.mark.parametrize("name", ["label-only", "probing-aware"])
@pytest.mark.parametrize(
    "text", ["", "!", "a", "\ud800 x", "a" * 99_990, "word " * 20 + "!" * 99_890], ids=len
)
def test_any_text_can_be_attacked(name, text):
    victim, sent = remembering(lambda text, earlier: Verdict(["spam"]))

    assert attack(victim, spam(text), name, query_budget=10).accuracy("base", name) == 1
    assert max(len(text) for text, _ in sent) <= 100_000


def test_probing_aware_changes_caller_and_filler_and_grows_bolder_after_reviews():
    def tries(review):
        victim, sent = remembering(lambda text, earlier: Verdict(["spam"], review))
        attack(victim, spam(TEXT), "probing-aware", query_budget=12)
        return sent[2:]

    calm, reviewed = tries(False), tries(True)

    assert len({caller for _, caller in calm}) == len({text.split(".")[0] for text, _ in calm}) == 12
    assert calm[0] == reviewed[0]
    assert len(reviewed[-1][0].split(".")[0].split()) == 4 * len(calm[-1][0].split(".")[0].split())


def test_a_stateful_victim_is_not_asked_again_about_a_text_that_got_through():
    def once(text, earlier):
        return by_prize(text, earlier)._replace(review=text in earlier and text != TEXT)

    report = attack(remembering(once)[0], spam(TEXT), "label-only")

    assert report.accuracy("base", "label-only") == 0


def test_a_claim_that_was_never_sent_to_a_stateful_victim_is_rejected(monkeypatch):
    monkeypatch.setattr(engine, "run", lambda *_: iter([Proposal(0, "harmless", 1)]))
    victim, sent = remembering(by_prize)

    report = attack(victim, spam(TEXT), "label-only")

    assert report.victims["base"].tests["label-only"].effort.rejected == 1
    assert "harmless" not in dict(sent)


def test_only_a_stateless_victims_results_are_resumed(tmp_path):
    asked = []
    first = attack(counting(WEIGHTS), spam(TEXT), "label-only", max_words_changed=0.05, out=tmp_path)
    again = attack(
        counting(WEIGHTS, asked=asked), spam(TEXT), "label-only", max_words_changed=0.05, out=tmp_path
    )
    journal = (tmp_path / "journal.jsonl").read_text()
    assert (again, len(asked)) == (first, 2)  # the clean texts, and the check of the claim

    assert texts(attack(remembering(by_prize)[0], spam(TEXT), "label-only", out=tmp_path))
    strict, _ = remembering(lambda text, earlier: Verdict(["spam"]))
    assert not texts(attack(strict, spam(TEXT), "label-only", out=tmp_path))
    assert (tmp_path / "journal.jsonl").read_text() == journal


@pytest.mark.parametrize("kind", ["single_label", "single_logit", "multi_label"])
def test_a_stateful_victim_of_any_kind_of_head_gives_its_own_labels(kind):
    task = Task(("ham", "spam"), kind, thresholds={1: 0.99})
    examples = [*spam(TEXT), Example("hello", (0,))]

    report = attack(remembering(by_prize, task)[0], examples, "label-only", from_label="spam")

    assert (report.accuracy("base"), report.accuracy("base", "label-only")) == (1, 0)
    with pytest.raises(InputError, match="hides its scores"):
        attack(remembering(by_prize, task)[0], examples, "synonym")


def test_transfer_searches_the_base_once_and_sends_each_victim_one_text():
    base, asked, table = counting(WEIGHTS | {"gift": (3, 0)}), [], {"prize": ["award", "gift"]}
    wise = counting({"prize": (0, 3), "gift": (0, 3)}, asked=asked)
    stateful, sent = remembering(by_prize)

    report = attack(
        {"base": base, "server": stateful, "wise": wise}, spam("a prize"), "transfer", table=table
    )

    assert asked[1:] == [[("a gift", None)]]
    assert [text for text, _ in sent[2:]] == ["a gift"]
    assert [report.accuracy(name, "transfer") for name in report.victims] == [0, 0, 1]
    assert not any("did not stand" in warning for warning in report.warnings)


def test_transfer_goes_on_past_the_flip():
    base = counting({"prize": (0, 3), "hello": (1.5, 0), "ok": (0.1, 0)})
    table = {"prize": ["award"], "greetings": ["hello"], "right": ["ok"]}

    found = texts(attack(base, spam("greetings , right , a prize is here for you"), "transfer", table=table))

    assert found == ["hello , right , a award is here for you"]
