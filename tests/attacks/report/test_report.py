import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from plugat import Example
from plugat.task import Task
from plugat_attacks.report.markup import Run, differences, visible
from plugat_attacks.report.statistics import Calibration, Difference, Rate
from tests.attacks.toys import attack, counting, spam
from tests.service.harness import program


def test_wilsons_interval():
    rate = Rate.of([True] * 81 + [False] * 182)  # Newcombe's first example (1998)

    assert (rate.low, rate.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert (Rate.of([False] * 20).low, Rate.of([True] * 20).high) == (0, 1)


def test_the_paired_interval_covers_the_truth_95_times_in_100():
    cells = np.random.default_rng(0).choice(4, size=(2000, 60), p=[0.3, 0.15, 0.05, 0.5])
    found = [Difference.of(row >= 2, row % 2 == 1) for row in cells]  # cell 1 is a gain, and 2 a loss

    assert 0.93 < np.mean([d.low <= 0.10 <= d.high for d in found]) < 0.98


def test_calibration_error_is_the_weighted_gap():
    calibration = Calibration.of(np.array([1.0, 1.0, 1.0, 0.6]), np.array([True, True, False, True]))

    assert calibration.error == pytest.approx((1 + 0.4) / 4)


def test_recall_at_a_fixed_false_positive_rate():
    victim = counting({"x": (0, 1)})
    examples = [
        *spam(*("x " * n for n in (1, 2, 3, 5))),
        *(Example("x " * n, (0,)) for n in [4, 2] + [0] * 8),
    ]
    found = attack(victim, examples, "none", fpr=0.2).victims["base"].detection["spam"]

    assert (found.recall.value, found.false_alarms.value, found.recall_at_fpr.value) == (1, 0.2, 0.5)
    assert found.threshold_at_fpr == pytest.approx(1 / (1 + np.exp(-1.5)), abs=1e-3)


def test_the_worst_case_is_per_text_and_slices_add_up():
    victim = counting({"prize": (0, 3), "42": (0, 3), "11": (0, 3)})
    sources = {"prize": "mail", "42": "sms"}
    examples = [Example(text, (1,), columns={"source": source}) for text, source in sources.items()]
    report = attack(
        victim,
        [*examples, Example("prize 11", (1,))],
        ["pruthi", "synonym"],
        table={"42": ["x"]},
        slice_by=["source"],
    )
    worst = report.victims["base"].tests["worst"]

    assert {test: report.accuracy("base", test) for test in report.tests} == pytest.approx(
        {"clean": 1, "unattacked": 1, "pruthi": 2 / 3, "synonym": 2 / 3, "worst": 1 / 3}
    )
    assert {name: rate.hits for name, rate in worst.by_column["source"].items()} == {
        "(empty)": 1,
        "mail": 0,
        "sms": 0,
    }
    assert report.passes(1 / 3)
    assert not report.passes(0.34)


def test_added_words_can_be_kept_whole():
    added = "word " * 200

    assert differences("a film", f"a {added}film", shorten_added=False)[1] == Run("added", added)
    assert "[…]" in differences("a film", f"a {added}film")[1].text


def test_edits_are_marked_and_unseen_characters_named():
    assert differences("a good film", "a go od film") == [
        Run("same", "a "),
        Run("removed", "good "),
        Run("added", "go od "),
        Run("same", "film "),
    ]
    assert visible("a\u202e\u200bb \x1b[2J\u00a0é") == "a⟨U+202E U+200B⟩b ⟨U+001B⟩[2J⟨U+00A0⟩é"


def test_hostile_text_stays_text_in_the_page_and_the_terminal(tmp_path):
    hostile = '"><script>x</script><img src=x>\x1b[2J\u202e\ud800'
    victim = counting({"prize": (0, 3)}, task=Task(("ham", hostile)))
    examples = [Example(hostile, (1,), f"prize {hostile}", columns={hostile: hostile}), Example("hi", (0,))]
    report = attack(victim, examples, "invisible", slice_by=[hostile], from_label=hostile, out=tmp_path)
    page, elements = (tmp_path / "report.html").read_text("utf-8"), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.extend([tag, *dict(attributes)])
    parser.feed(page)

    assert {"ins", "del", "kbd", "svg"} <= set(elements)
    assert not {"script", "img", "link", "src", "href"} & set(elements)
    assert not set("\x1b\u202e\u200b\ud800") & set(page + report.table())
    assert "prize" not in (tmp_path / "report.json").read_text()


def test_a_browser_shows_hostile_text_and_runs_none_of_it(tmp_path):
    hostile = "</p></style><script>document.title = 'taken'</script><svg onload=alert(1)>"
    attack(
        counting({"prize": (0, 3)}), spam(f"prize {hostile}"), "reversed", max_words_changed=0.1, out=tmp_path
    )
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}/b",
    ]
    command = [program("chromium"), *options, "--dump-dom", (tmp_path / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout

    assert "<title>plugat report</title>" in dom
    assert "<ins>ezirp</ins>" in dom
    assert "&lt;script&gt;document.title" in dom
    assert "<script" not in dom


@pytest.mark.parametrize("times", [1000, 20_000])
def test_a_long_text_that_repeats_itself_is_compared_word_by_word(times):
    runs = differences("sоrry i " * times, "sorry i " * times)

    assert [(run.kind, run.text) for run in runs[:3]] == [
        ("removed", "sоrry "),
        ("added", "sorry "),
        ("same", "i "),
    ]
