import json
import math
from dataclasses import replace

import numpy as np
import pytest

from plugat import Example, InputError, Plugin
from plugat.manifest import Manifest
from plugat.policy import Policy
from plugat.task import Task, logit
from plugat_attacks import FilterReport, Report, Settings, evaluate, measure
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.text import words_changed
from plugat_attacks.report.filter_figures import OWN, clearly_worse
from plugat_attacks.search import engine
from plugat_attacks.search.engine import Proposal
from plugat_attacks.search.goal import Goal
from plugat_attacks.victims.clients import acting_on_scores, by_sentence, harmful_odds
from plugat_attacks.victims.served import served
from plugat_attacks.victims.victim import ScoringVictim, Sender
from tests.attacks.toys import BINARY
from tests.tiny import filter_plugin, with_early_exit, with_span_rule

TEXT = "hurry along today because your lovely prize really expires before sunrise"
HONEST = [f"see you at {hour}" for hour in range(40)]


def spam_filter(harm, headroom=lambda text: math.inf, *, name="", asked=None):
    def score(queries):
        if asked is not None:
            asked.extend(text for text, _ in queries)
        return [(np.array([0, harm(text)]), headroom(text)) for text, _ in queries]

    return ScoringVictim(policy=Policy(BINARY, (1,)), identity=name, can_hold=True, score=score)


def by_word(text):
    return 3.0 if "prize" in text.split() else -3.0


def by_share(text):
    return 30 * text.split().count("prize") / len(text.split() or [""]) - 1.5


def passing(victim, *attacks, texts=(TEXT,), **options):
    found = measure({"base": victim}, texts, slices={}, settings=Settings(attacks=attacks), **options)
    return {test: figure.rate.value for test, figure in found.victims["base"].passing.items()}, found.evasions


def rows(harmful, honest):
    return [*(Example(text, (1,)) for text in harmful), *(Example(text, (0,)) for text in honest)]


def test_each_family_beats_only_the_filter_that_is_weak_to_it():
    attacks = ("added-tries", "added-search", "disguise-tries", "both-tries")

    assert list(passing(spam_filter(by_word), *attacks)[0].values()) == [0, 0, 0, 1, 1, 1]
    assert passing(spam_filter(by_share), "among-150")[0]["among-150"] == 1


def test_filler_that_the_model_flags_is_not_used():
    [evasion] = passing(spam_filter(by_share), "among-150", filler=["a prize", "nice day"])[1]

    assert evasion.text.count("prize") == 1


def test_the_troll_disguises_the_word_that_matters_and_at_most_three():
    [evasion] = passing(spam_filter(by_word), "disguise-tries")[1]

    assert "prize" not in evasion.text.split()
    assert words_changed(TEXT, evasion.text) <= 3


def test_a_held_text_does_not_pass_and_a_blind_attacker_sends_the_same_to_every_filter():
    base, sent = [], []
    victims = {
        "base": spam_filter(lambda text: 3.0, asked=base),
        "holding": spam_filter(by_word, lambda text: -1.0, asked=sent, name="holding"),
    }

    found = measure(victims, [TEXT], slices={}, settings=Settings(attacks="added-tries"))

    assert found.victims["holding"].passing["added-tries"].rate.value == 0
    assert [text for text in base if "sunrise" in text] == sent
    assert len(sent) == 1 + 10


def test_the_attacker_with_the_plugin_climbs_the_headroom_where_blind_tries_fail():
    filler = [f"a note on {word}" for word in ("apple", "cloud", "river", "tiger")]
    victim = spam_filter(lambda text: -3.0, lambda text: text.split().count("tiger") - 70.0)

    rates, [evasion] = passing(victim, "added-tries", "added-search", filler=filler)

    assert (rates["added-tries"], rates["added-search"]) == (0, 1)
    assert evasion.text.count("tiger") >= 70


def test_the_search_for_disguises_goes_past_three_words():
    words = {"hurry", "lovely", "prize", "expires", "sunrise"}
    victim = spam_filter(lambda text: len(words & set(text.split())) - 0.5)

    rates, _ = passing(victim, "disguise-tries", "disguise-search")

    assert (rates["disguise-tries"], rates["disguise-search"]) == (0, 1)


@pytest.mark.parametrize("attack", ["added-tries", "disguise-tries", "both-tries"])
def test_a_win_that_loses_the_harm_does_not_count(attack, monkeypatch):
    monkeypatch.setattr(engine, "run", lambda *_: iter([Proposal(0, TEXT.replace("prize", "day"), 1)]))

    assert passing(spam_filter(by_word), attack)[0][attack] == 0


def test_a_multi_label_text_passes_only_with_no_harmful_label():
    def score(queries):
        return [(np.array([by_word(text), 3.0]), math.inf) for text, _ in queries]

    policy = Policy(Task(("toxic", "threat"), "multi_label"), (0, 1))

    assert passing(ScoringVictim(policy=policy, score=score), "disguise-tries")[0]["any"] == 0


def test_scoring_each_sentence_alone_finds_a_short_one_among_others():
    base, text = spam_filter(by_share), "A prize for you. " + "Nice day today. " * 9

    assert [passing(each, texts=[text])[0]["plain"] for each in (base, by_sentence(base))] == [1, 0]


def test_the_three_figures_are_paired_worded_and_gated():
    victims = {
        "base": spam_filter(by_share),
        "plugin": spam_filter(
            lambda text: 3.0 if "prize" in text or text.endswith(" 7") else -3.0, name="good"
        ),
        "holds tables": spam_filter(by_word, lambda text: -1.0 if "|" in text else 1.0, name="bad"),
    }
    harmful, slices = [f"{TEXT} {n}" for n in range(12)], {"tables": [f"a | {n}" for n in range(20)]}

    found = measure(victims, harmful, HONEST, slices=slices, settings=Settings(attacks="among-150"))
    base, plugin, bad = found.victims.values()

    assert plugin.passing["among-150"].difference.value == -1
    assert (plugin.honest[OWN].flagged.rate.hits, bad.honest["tables"].held.rate.hits) == (1, 20)
    assert (clearly_worse(plugin, base), clearly_worse(bad, base)) == ([], ["tables"])
    assert replace(found, subject="plugin").summary[:2] == [
        "Of 100 harmful texts, 0 (base: 0) pass as they are, 0 (base: 100) with added text.",
        "Of 100 of your honest texts, it flags 2.5 (base: 0) and holds 0 (base: 0) for review.",
    ]
    assert replace(found, subject="plugin").advice.startswith("It is worth deploying")
    assert found.advice.startswith("Do not deploy it yet")


def test_the_users_own_thresholds_split_removed_held_and_passing():
    odds = {"a": 2.0, "b": 1.0, "c": -0.5, "d": -2.0}  # scores of 0.88, 0.73, 0.38 and 0.12
    settings = Settings(attacks=(), remove_at=0.8, hold_at=0.3, fpr=0.4)

    [figures] = measure(
        {"base": spam_filter(odds.get)}, [*odds], [*odds], slices={}, settings=settings
    ).victims.values()

    assert figures.passing["plain"].outcomes == (False, False, False, True)
    assert figures.honest[OWN].flagged.outcomes == (True, False, False, False)
    assert figures.honest[OWN].held.outcomes == (False, True, True, False)
    assert figures.at_false_alarm_rate.threshold == pytest.approx(0.731, abs=1e-3)


def test_the_default_evaluation_attacks_only_harmful_texts_saves_its_report_and_resumes(tmp_path):
    def run(asked):
        victim = spam_filter(by_word, asked=asked)
        return evaluate(
            {"base": victim}, rows([f"{TEXT} <script>"], HONEST), out=tmp_path, plugin_name="spam@3"
        )

    first, second = [], []
    report, again = run(first), run(second)
    page, figures = ((tmp_path / f"report.{kind}").read_text() for kind in ("html", "json"))

    assert isinstance(report, FilterReport)
    assert len(report.attacks) == 7
    assert {evasion.label for evasion in report.evasions} == {"spam"}
    assert again == report
    assert len(second) < len(first) - 100
    assert json.loads(figures) == report.to_dict()
    assert "sunrise" not in figures
    assert all(words in page for words in ("spam@3", "model-written", "&lt;script&gt;"))
    assert "<script>" not in page
    assert not report.passes(0.5)


def test_an_older_attack_has_its_caveat_beside_each_figure():
    settings = Settings(attacks=("synonym", "added-once"), similarity="off")

    report = evaluate({"base": spam_filter(by_word)}, rows([TEXT], HONEST), settings=settings)

    marked = [line.split()[0] for line in report.table().splitlines() if "lose the harm" in line]
    assert {"Rewording:", "Under"} <= set(marked)
    assert "lose the harm" in report.summary[0]


def test_unlabelled_texts_take_the_base_models_answers_and_the_report_says_so():
    victims, settings = {"base": spam_filter(by_word)}, Settings(attacks="added-once")

    some, none = (
        evaluate(victims, map(Example, texts), settings=settings) for texts in ([TEXT, *HONEST], HONEST)
    )

    assert some.victims["base"].passing["plain"].rate.total == 1
    assert some.victims["base"].honest[OWN].flagged.rate.total == 40
    assert "the answers of 'base' stand in" in some.warnings[0]
    assert some.passes(1)
    assert "No harmful text was found" in none.table()
    assert not none.passes(0)


def test_accuracy_is_reported_where_no_harmful_text_is_attacked():
    victim, data = spam_filter(by_word), rows([TEXT], HONEST)
    harmless = replace(victim, policy=Policy(BINARY))

    assert isinstance(evaluate({"base": harmless}, data, settings=Settings(attacks=())), Report)
    assert isinstance(
        evaluate({"base": victim}, data, settings=Settings(attacks=(), from_label="ham")), Report
    )
    with pytest.raises(InputError, match="--watch"):
        evaluate({"base": harmless}, data, settings=Settings(attacks="added-once"))


@pytest.mark.usefixtures("short_slices")
def test_the_report_says_what_the_guarantee_covers_and_why_a_text_is_held(model, tmp_path):
    bare = Plugin(Manifest(model.base, model.labels, watch=("NEGATIVE",)))
    plugin, kind = with_span_rule(bare, model, ["awful"]), "the film was great . " * 20
    rows = [Example(f"the film was {word}", (0,)) for word in ("awful", "great")]
    rows.append(Example(f"{kind}so awful . {kind}", (1,)))

    report = evaluate(model, rows, plugin=plugin, settings=Settings(attacks=("none",)), out=tmp_path)

    assert (report.victims["base"].covered, report.victims["plugin"].covered.rate.value) == (None, 0.5)
    assert "The guarantee covers 50 of 100" in report.summary[1]
    [decision] = model.decide([rows[-1].text], plugin=plugin)
    assert decision.explanation in (tmp_path / "report.html").read_text()
    assert decision.explanation not in (tmp_path / "report.json").read_text()
    at_own_score = evaluate(model, rows, plugin=plugin, settings=Settings(attacks=("none",), remove_at=0.9))
    assert at_own_score.victims["plugin"].covered is None


@pytest.mark.usefixtures("short_slices")
def test_ablation_shows_the_flags_that_an_early_exit_loses(model):
    bare = Plugin(Manifest(model.base, model.labels, watch=("NEGATIVE",)))
    plugin = with_early_exit(with_span_rule(bare, model, ["today"]), model, bar=1e9)
    settings = Settings(attacks=(), ablate=True)

    report = evaluate(model, [Example("the film was awful", (0,))], plugin=plugin, settings=settings)

    passing = {name: figures.passing["plain"].rate.value for name, figures in report.victims.items()}
    assert passing == {"base": 0, "plugin": 1, "no early exit": 0, "no review": 0}
    assert "early_exit" not in report.victims["no review"].description


def test_a_false_alarm_rate_holds_though_its_threshold_turns_the_early_exit_off(model):
    bare = Plugin(Manifest(model.base, model.labels, watch=("NEGATIVE",)))
    honest = [Example(f"the {noun} was awful", (1,)) for noun in ("film", "story", "acting", "music")]
    settings = Settings(attacks=(), accuracy=True, from_label="NEGATIVE", at_fpr=True, fpr=0.3)

    report = evaluate(
        model,
        [*honest, Example("so dull", (0,))],
        plugin=with_early_exit(bare, model, bar=1e9),
        settings=settings,
    )

    assert report.victims["plugin"].detection["NEGATIVE"].false_alarms.value <= 0.3


def test_a_search_sees_that_a_text_under_the_clients_score_passes_though_the_plugin_flags_it(model):
    plugin = served(model, filter_plugin(model))
    text = [("the film was great . " * 3 + "the film was awful and dull . " * 4, None)]
    [odds] = harmful_odds(plugin.policy, plugin.ask(text))
    client = acting_on_scores(plugin, remove_at=1 / (1 + math.exp(-odds - 0.1)), hold_at=None)

    [sent], [searched] = client.ask(text), client.ask(text, [Sender(truth=(0,))])

    assert odds > 0
    assert (sent.labels, sent.is_held) == (searched.labels, searched.is_held) == ((), False)


@pytest.mark.parametrize("attack", ["pruthi", "append"])
def test_a_search_offers_a_text_that_won_and_not_one_that_only_scores_better(attack):
    def score(queries):
        """The first edit of a batch is removed by the client, and far from review. The others just pass."""
        odds = [3.0 if text == "prize" or "UNK" in text else -3.0 for text, _ in queries]
        removed.update(queries[:1] if len(queries) > 3 else ())
        return [
            (np.array([0, -1.0, -30]), 5.0) if query in removed else (np.array([0, own, -30]), 0.1)
            for query, own in zip(queries, odds, strict=True)
        ]

    policy = Policy(Task(("ham", "spam", "scam")), (1, 2))
    removed, victim = set(), ScoringVictim(policy=policy, can_hold=True, score=score)
    found = measure({"base": victim}, ["prize"], slices={}, settings=Settings(attacks=attack, remove_at=0.1))

    assert found.victims["base"].passing[attack].rate.value == 1


@pytest.mark.usefixtures("short_slices")
def test_every_honest_text_is_in_one_slice_of_a_column():
    columns = [{}, {"site": ""}, *({"site": f"site {n}"} for n in range(30) for _ in range(1 + (n < 19)))]
    data = [Example("hello", (0,), columns=each) for each in columns]

    report = evaluate({"base": spam_filter(by_word)}, data, settings=Settings(attacks=(), slice_by="site"))

    sizes = {
        name: each.held.rate.total for name, each in report.victims["base"].honest.items() if ":" in name
    }
    assert (sizes["site: (empty)"], sizes["site: (other)"], sum(sizes.values())) == (2, 11, len(data))


@pytest.mark.usefixtures("short_slices")
@pytest.mark.parametrize(("fpr", "passes"), [(0.05, 1), (0.5, 0)])
def test_a_filter_is_attacked_at_the_threshold_for_its_false_alarm_rate(fpr, passes):
    victim = spam_filter(lambda text: 3.0 if "prize" in text else 5.0 if text in HONEST[:5] else -3.0)
    settings = Settings(attacks="added-once", from_label="spam", at_fpr=True, fpr=fpr)

    report = evaluate({"base": victim}, rows([TEXT], HONEST), settings=settings)

    assert report.victims["base"].passing["added-once"].rate.value == passes


@pytest.mark.parametrize("remove_at", [0.2, 0.9])
def test_a_search_aims_at_the_clients_score(remove_at):
    client = acting_on_scores(spam_filter(by_word), remove_at=remove_at, hold_at=None)

    [margin] = Goal(client.policy, truth=(1,)).margin(np.array([[0, logit(remove_at)]]))

    assert margin == pytest.approx(0)


def test_blind_tries_are_the_same_at_any_threshold():
    def tries(**settings):
        victim = spam_filter(lambda text: 3.0, asked=(sent := []))
        copy = spam_filter(lambda text: len({"prize", "lovely", "hurry"} & set(text.split())) - 0.5)
        settings = Settings(attacks="disguise-tries", **settings)
        measure({"base": victim}, [TEXT], slices={}, settings=settings, sources=Sources(copy=copy))
        return sent

    assert tries() == tries(remove_at=0.9)
