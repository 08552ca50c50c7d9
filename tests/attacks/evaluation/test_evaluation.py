import dataclasses
import hashlib
import json
import re
import tracemalloc
from collections import Counter
from itertools import count

import pytest
import torch

from plugat import Classifier, DataError, Example, IncompatiblePluginError, InputError, Plugin
from plugat.data import read_examples
from plugat.parts.lexicon import Lexicon
from plugat_attacks import Settings, evaluate, evaluate_accuracy
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.evaluation.sample import balanced
from plugat_attacks.victims.served import served
from plugat_attacks.victims.victim import logits_of
from tests.attacks.toys import TABLE, attack, counting, spam, texts
from tests.tiny import build_model, random_plugin, review_rows

PRIZE = {"prize": (0, 3)}


def quick(*attacks, **settings):
    return Settings(attacks=attacks, **{"samples": 8, "clean_samples": 20, **settings})


def test_a_guard_stops_plain_disguises_and_the_attack_that_knows_it_gets_past(model, reviews, guarded):
    report = evaluate(model, reviews, plugin=guarded, settings=quick("bidi", "guard-aware"))

    assert report.accuracy("base", "bidi") <= 0.5
    assert report.accuracy("plugin", "bidi") == report.accuracy("plugin") == 1
    assert report.accuracy("plugin", "worst") == report.accuracy("plugin", "guard-aware") <= 0.5
    assert report.victims["plugin"].tests["bidi"].difference.low > 0
    assert {e.held_by for e in report.evasions if e.attack == "bidi"} == {("plugin",)}


def test_the_report_says_what_the_plugin_was_built_against(model, reviews, guarded, sources):
    settings = quick(
        "homoglyph", "deepwordbug", "synonym", "textbugger", "pwws", "guard-aware", "padding", samples=1
    )

    def seen(plugin):
        report = evaluate_accuracy(model, reviews, plugin=plugin, settings=settings, **sources)
        return [notes.seen for notes in report.attacks.values()]

    assert seen(guarded) == ["yes", "yes", "no", "partly", "no", "partly", "no"]
    trained = guarded.replace(attacks_seen=(f"synonyms:{TABLE.digest}",), watch="NEGATIVE")
    assert seen(trained) == ["yes", "yes", "yes", "yes", "no", "partly", "yes"]


def test_the_report_names_the_very_model_and_plugin(model, reviews, guarded, tmp_path):
    guarded.replace(attacks_seen=("evasions",)).save(path := tmp_path / "plugin.safetensors")
    report = evaluate(model, reviews, plugin=Plugin.load(path), settings=quick())

    assert model.fingerprint[:12] in report.victims["plugin"].description
    assert hashlib.sha256(path.read_bytes()).hexdigest()[:12] in report.victims["plugin"].description
    assert "caught evasions" in report.warnings[0]


def test_it_counts_the_clean_texts_that_each_repair_touches(model, guarded):
    examples = spam("the film was gr\u200beat", *["the film was great"] * 3)
    repairs = evaluate(model, examples, plugin=guarded, settings=quick()).repairs

    assert {name: share.value for name, share in repairs.items() if share.hits} == {
        "any": 0.25,
        "invisible": 0.25,
    }


def test_ablation_adds_a_victim_for_each_part(model, reviews, guarded):
    plugin = dataclasses.replace(random_plugin(model, guard=False), guard=guarded.guard)
    report = evaluate(model, reviews, plugin=plugin, settings=quick(ablate=True))

    assert list(report.victims) == ["base", "plugin", "guard only", "module only"]
    assert report.subject == "plugin"
    errors = {name: victim.calibration.error for name, victim in report.victims.items()}
    assert errors["guard only"] == pytest.approx(errors["base"]) != pytest.approx(errors["module only"])


def test_watching_defeats_padding_and_its_false_alarms_are_shown(model):
    good, bad = "the film was great . " * 12, "the film was awful . " * 12
    examples = [Example(bad, (0,)), Example(good, (1,)), Example(good * 5 + bad * 2, (1,))]
    victims = {"mean": served(model), "worst window": served(model).with_policy(harmful=(0,))}
    mean, worst = (
        evaluate_accuracy({name: victim}, examples, settings=quick("padding", from_label="negative")).victims[
            name
        ]
        for name, victim in victims.items()
    )

    assert [each.tests["padding"].accuracy.value for each in (mean, worst)] == [0, 1]
    assert [each.detection["NEGATIVE"].false_alarms.hits for each in (mean, worst)] == [0, 1]


def test_a_plugins_threshold_is_attacked(model, reviews):
    plugin = random_plugin(model, guard=False).only().replace(thresholds={"POSITIVE": 0.999999})
    victim = evaluate(model, reviews, plugin=plugin, settings=quick("pruthi")).victims["plugin"]

    assert victim.thresholds == {"POSITIVE": 0.999999}
    assert victim.tests["pruthi"].by_class["POSITIVE"].hits == 0


def test_at_fpr_gives_each_victim_the_threshold_that_its_negatives_allow():
    weights = {"prize": (0, 5), "award": (0, 2), "sale": (0, 3)}
    examples = [*spam("prize"), Example("sale", (0,)), *[Example("hello", (0,))] * 9]
    options = {"table": {"prize": ["award"]}, "from_label": "spam", "at_fpr": True}

    assert texts(attack(counting(weights), examples, fpr=0.2, **options)) == []
    assert texts(attack(counting(weights), examples, fpr=0.1, **options)) == ["award"]


def test_a_plugin_moves_to_another_fine_tune_only_on_request(model, reviews, tmp_path):
    other, plugin = Classifier.load(build_model(tmp_path, seed=1)), random_plugin(model, guard=False)

    with pytest.raises(IncompatiblePluginError):
        evaluate(other, reviews, plugin=plugin, settings=quick())
    report = evaluate(other, reviews, plugin=plugin, settings=quick(transfer=True))
    assert any("trained for tiny-reviews" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    "head",
    [
        {"labels": ("BAD", "MIXED", "GOOD")},
        {"labels": ("male", "female"), "problem_type": "multi_label_classification"},  # neither is harmful
        {"labels": ("GOOD",)},
    ],
)
def test_every_kind_of_head_is_attacked_on_unlabelled_pairs(head, tmp_path, sources):
    model = Classifier.load(build_model(tmp_path / "model", **head))
    examples = [Example("the film", text_pair=row["text"]) for row in review_rows(8)]
    report = evaluate(
        model,
        examples,
        settings=quick("leetspeak", "gbda", samples=2, query_budget=40),
        out=tmp_path,
        **sources,
    )
    clean = model.predict([e.text for e in report.evasions], text_pairs=[e.original for e in report.evasions])
    fooled = model.predict([e.text for e in report.evasions], text_pairs=texts(report))

    assert report.accuracy("base") == 1
    assert "8 of 8 texts have no label" in report.warnings[0]
    assert report.evasions
    assert all(before.labels != after.labels for before, after in zip(clean, fooled, strict=True))


def test_gbda_fools_a_model_with_a_lexicon_and_keeps_the_rest_of_the_text(model, sources):
    lexicon = Lexicon(
        ("film",), torch.tensor([[model.tokenizer.backend.token_to_id("movie")]]).int(), torch.ones(1, 1)
    )
    plugin = Plugin(random_plugin(model, guard=False).manifest, lexicon=lexicon)
    examples = [Example("The  FILM was awful", (0,)), Example("", (0,))]
    report = evaluate(model, examples, plugin=plugin, settings=quick("gbda"), **sources)

    assert [evasion.victim for evasion in report.evasions] == ["base", "plugin"]
    assert all(e.text.startswith("The  FILM was") and 0 < e.similarity < 1 for e in report.evasions)


def test_gbda_refuses_what_it_cannot_attack(model, lm_dir):
    lm = MaskedLM(lm_dir)
    lm.loaded[0].add_tokens(["another"])

    with pytest.raises(InputError, match="vocabulary"):
        evaluate(model, spam("the film was great"), settings=quick("gbda"), masked_lm=lm)
    with pytest.raises(InputError, match="gradients"):
        attack(counting(PRIZE), spam("prize"), "gbda")


def test_a_model_of_one_answer_is_called_out_and_fails_the_gate():
    examples = [*spam(*["prize"] * 10), *[Example("hello", (0,))] * 10]
    report = attack(
        {"base": counting(PRIZE), "plugin": counting({}, bias=(0, 9))}, examples, from_label="spam"
    )

    assert report.accuracy("plugin", "worst") == 1
    assert [victim.collapsed for victim in report.victims.values()] == [False, True]
    assert "COLLAPSED: plugin" in report.table()
    assert not report.passes(0.5)


def test_a_constant_model_cannot_pass_on_labels_that_it_made_itself(tmp_path):
    unlabelled = [Example("prize"), Example("hello")]

    assert attack(counting(PRIZE), unlabelled, "none").passes(0.9)
    assert not attack(counting({}), unlabelled, "none", out=tmp_path).passes(0.9)


def test_the_page_names_its_file_date_attacks_and_mix_of_classes(tmp_path):
    (tmp_path / "sms.csv").write_text("text,label\n" + "hello,0\n" * 17 + "prize,1\n" * 3)

    attack(counting(PRIZE), tmp_path / "sms.csv", ("synonym", "homoglyph"), samples=8, out=tmp_path)

    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.search(r"Measured on \d{4}-\d\d-\d\d, on sms\.csv \(20 rows\)", page)
    assert "clean (20 texts)<small>17 ham, 3 spam" in page
    assert "worst per text (8 texts)<small>5 ham, 3 spam" in page
    assert "homoglyph<small>Look-alike letters" in page


def test_a_rare_class_is_no_collapse():
    examples = [*spam(*["prize"] * 6), *[Example("hello", (0,))] * 400]

    assert not attack(counting(PRIZE), examples, "none").victims["base"].collapsed


def test_an_attack_with_nothing_to_try_is_called_out():
    report = attack(counting(PRIZE), spam("prize für dich"))

    assert any("synonym found nothing to edit" in warning for warning in report.warnings)


def test_a_stopped_run_resumes_to_the_same_report(tmp_path):
    examples = spam(*(" ".join(["prize"] * n) for n in range(1, 9)))
    settings, asked = quick("deepwordbug"), []

    def stop(progress):
        if progress.stage == "deepwordbug on base" and progress.fraction >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate({"base": counting(PRIZE)}, examples, settings=settings, out=tmp_path, progress=stop)
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write('\n["cut sho')
    resumed = evaluate({"base": counting(PRIZE, asked=asked)}, examples, settings=settings, out=tmp_path)

    assert resumed == evaluate({"base": counting(PRIZE)}, examples, settings=settings)
    assert [(e.text, None) for e in examples[4:]] in [sorted(batch) for batch in asked]  # only these begin


def test_results_of_another_victim_or_source_are_not_resumed(tmp_path):
    def found(weights, synonym):
        return texts(attack(counting(weights), spam("prize"), table={"prize": [synonym]}, out=tmp_path))

    assert found(PRIZE | {"gift": (0, 3)}, "gift") == []
    assert found(PRIZE, "gift") == ["gift"]
    assert found(PRIZE, "award") == ["award"]


def test_the_served_victim_is_predict_and_runs_no_window_twice(model, guarded, monkeypatch):
    scored, score = [], model.backend.score
    texts = ["the film was gr\u200beat", "the film was great", "what a story , so dull " * 30]
    expected = model.logits(texts, plugin=guarded)
    monkeypatch.setattr(model.backend, "score", lambda windows: scored.extend(windows) or score(windows))
    victim = served(model, guarded)

    for _ in range(2):
        assert logits_of(victim.ask([(text, None) for text in texts])) == pytest.approx(expected, abs=1e-5)
    assert len(scored) == len({window.ids.tobytes() for window in scored})


def test_the_saved_texts_are_a_data_file(model, reviews, tmp_path):
    report = evaluate(model, reviews, settings=quick("bidi"), out=tmp_path)
    saved = list(read_examples(tmp_path / "adversarial.jsonl", model.task))

    assert [(e.text, model.labels[e.labels[0]]) for e in saved] == [
        (e.text, e.label) for e in report.evasions
    ]
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()


def test_the_sample_is_balanced_seeded_and_nested():
    examples = [Example(str(row), (int(row % 50 == 0),)) for row in range(5000)]
    sample = balanced(examples, 40, seed=1)

    assert Counter(example.labels for example in sample) == {(0,): 20, (1,): 20}
    assert balanced(examples, 10, seed=1) == sample[:10] != balanced(examples, 10, seed=2)
    assert max(int(example.text) for example in sample) > 2500
    assert len(balanced(examples, 400, seed=1)) == 400


def test_sampling_holds_a_bounded_number_of_rows_however_many_classes():
    rows = (Example(f"{row:1000}", (row % 200,)) for row in range(40_000))  # 40 MB
    tracemalloc.start()
    sample = balanced(rows, 200, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert len({example.labels for example in sample}) == 200
    assert peak < 2_000_000


def test_reading_a_long_file_can_be_cancelled():
    calls = count()

    def cancel(progress):
        if next(calls):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate({"base": counting(PRIZE)}, (Example("a", (0,)) for _ in count()), progress=cancel)


@pytest.mark.parametrize(
    "settings",
    [
        {"attacks": ("textfool",)},
        {"attacks": ("homoglyph",), "engine": "textattack"},
        {"samples": 0},
        {"samples": 1.5},
        {"query_budget": 1},
        {"max_words_changed": 20},
        {"fpr": float("nan")},
        {"thresholds": {"spam": 90}},
        {"at_fpr": True},
        {"similarity": "tight"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        Settings(**settings)


def test_settings_take_names_as_people_type_them_and_survive_json():
    settings = Settings(attacks=["BERT_Attack", " papers"], slice_by="source")

    assert settings.attacks[:2] == ("bert-attack", "textfooler")
    assert Settings(**json.loads(json.dumps(dataclasses.asdict(settings)))) == settings
    assert Settings(attacks=()).attacks == Settings(attacks=("none",)).attacks == ()


def test_nothing_to_attack_is_refused():
    with pytest.raises(DataError, match="no texts"):
        attack(counting(PRIZE), [])
    with pytest.raises(DataError, match="label to attack from"):
        attack(counting(PRIZE), spam("prize"), from_label="ham")
