import dataclasses
import gc
import math
import weakref

import pytest

from plugat import Classifier, InputError, Pipeline, Plugin, PluginError
from plugat.review.tamper import tamper_of
from plugat.review.words import Clues, Word, examine
from tests.tiny import build_model, random_plugin, reviewing_plugin, with_review_rule

# The guard leaves a word in backticks, and the model makes nothing of this one.
HIDDEN = "the great film was `drdeaful`"
FLOOD = " ".join(f"{a}**{b}**e**s" for a in "bcdmprst" for b in "aeilnort")
TEXTS = ["the film was great", "the film was gr3at", HIDDEN, "the story was awful " * 30, ""]


@pytest.fixture(scope="module")
def plugin(model):
    return reviewing_plugin(model)


def test_an_honest_text_stands(model, plugin):
    [answer] = model.predict(["the film was great"], plugin=plugin)

    assert (answer.review, answer.tamper, answer.reasons) == (False, 0, [])


@pytest.mark.parametrize("text", ["\u200b", "great \u200b film", "great \u202e", "\ufeffgreat film"])
def test_a_hidden_character_that_is_no_part_of_a_word_is_no_tampering(model, plugin, text):
    [answer] = model.predict([text], plugin=plugin)

    assert answer.label == model.predict([text], plugin=plugin.only("guard"))[0].label
    assert answer.tamper == 0


def test_the_label_and_scores_are_the_same_with_the_rule_or_without(model, plugin):
    with_rule, without = (model.predict(TEXTS, plugin=each) for each in (plugin, plugin.only("guard")))

    assert [dataclasses.replace(p, review=False, tamper=0, reasons=[]) for p in with_rule] == without
    assert any(answer.review for answer in with_rule)


def test_a_label_that_another_reading_would_flip_is_reviewed(model, plugin):
    text = "the film was `terirble`"
    given = model.labels.index(model.predict([text], plugin=plugin)[0].label)
    hidden, restored = ("terirble", "terrible") if given else ("wonderufl", "wonderful")
    text = f"the film was `{hidden}`"

    [verdict] = model.verdicts([text], plugin=plugin)

    assert "ambiguous" in verdict.reasons
    assert (verdict.worst_reading, verdict.worst_labels) == ((f"the film was {restored}",), (1 - given,))
    assert [(text[slice(*word.span)], word.readings[0]) for word in verdict.doubtful] == [
        (f"`{hidden}`", restored)
    ]


def test_the_margin_that_a_label_needs_grows_with_the_tampering(model):
    texts = ["the film was great", "the film was gr\u200beat"]  # one window to the model
    lenient, strict = (
        model.verdicts(texts, plugin=reviewing_plugin(model, tamper_weight=w, reread_from=99))
        for w in (0, 50)
    )

    assert [verdict.reasons for verdict in lenient + strict] == [(), (), (), ("tampered",)]
    assert strict[1].slack == pytest.approx(strict[1].margin - 50 * strict[1].tamper)


def test_an_unsure_answer_is_reviewed_if_the_bar_is_above_its_margin(model):
    [answer] = model.predict(["the film was great"], plugin=reviewing_plugin(model, bar=99))

    assert answer.reasons == ["uncertain"]


def test_a_part_that_the_guard_did_not_search_is_a_reason(model):
    [answer] = model.predict([f"great {FLOOD}"], plugin=reviewing_plugin(model, bar=-1e5, tamper_weight=0))

    assert (answer.review, answer.reasons) == (True, ["unread"])


def test_with_a_watched_label_only_texts_that_would_pass_are_reviewed(model):
    plugin = reviewing_plugin(model, bar=99).replace(watch="NEGATIVE")
    texts = ["the film was awful", "the film was great"]

    assert [answer.review for answer in model.predict(texts, plugin=plugin)] == [False, True]
    counted = model.predict(texts, plugin=plugin, review_as_watched=True)
    assert [(answer.label, answer.review) for answer in counted] == [("NEGATIVE", False), ("NEGATIVE", True)]
    with pytest.raises(InputError, match="harmful label"):
        model.predict(texts, plugin=plugin.replace(watch=None), review_as_watched=True)


def test_plugins_with_different_rules_share_a_batch_and_none_sees_anothers(model, plugin):
    def noisy(seed):
        own = with_review_rule(random_plugin(model, seed=seed), model, bar=seed)
        weights = own.review.clue_weights * seed
        return dataclasses.replace(own, review=dataclasses.replace(own.review, clue_weights=weights + seed))

    pairs = [
        (text, each) for text in TEXTS for each in (None, plugin, noisy(1), plugin.only("guard"), noisy(2))
    ]

    together = model.predict([text for text, _ in pairs], plugin=[each for _, each in pairs])

    alone = [model.predict([text], plugin=each)[0] for text, each in pairs]
    assert [p.reasons for p in together] == [p.reasons for p in alone]
    assert [p.tamper for p in together] == pytest.approx([p.tamper for p in alone], abs=0.01)
    assert len({p.tamper for p in together[10:15]}) > 2


@pytest.mark.parametrize(
    "head",
    [
        {"labels": "abc"},
        {"labels": "abc", "problem_type": "multi_label_classification"},
        {"labels": ["good"]},
    ],
)
def test_every_kind_of_head_is_judged_by_its_closest_change_of_label(tmp_path, head):
    model = Classifier.load(build_model(tmp_path, fit=True, **head), device="cpu")
    plugin = reviewing_plugin(model).replace(watch=())
    texts = ["the film was great", "the film was `terirble`", "the film was `wonderufl`"]

    honest, *hidden = model.verdicts(texts, plugin=plugin)

    margins = model.task.margins(model.logits(texts[:1]))[0]
    assert honest.slack == pytest.approx(
        min(abs(margins)) if model.task.multi_label else max(margins), abs=1e-4
    )
    assert any("ambiguous" in verdict.reasons for verdict in hidden)


def test_doubts_are_found_in_either_text_of_a_pair_and_at_the_end_of_a_long_text(model, plugin):
    long = "the film was great " * 40 + "and `terirble`"

    pair, whole = model.verdicts(["the `flim`", long], text_pairs=["was gr3at", None], plugin=plugin)

    assert [(word.part, word.span) for word in pair.doubtful] == [(0, (4, 10)), (1, (4, 9))]
    assert [long[slice(*word.span)] for word in whole.doubtful] == ["`terirble`"]
    assert model.predict([long], plugin=plugin, truncate=True)[0].tamper == 0


def test_padding_hardly_dilutes_the_tamper_score_and_length_does_not_pile_it_up():
    def tamper(places, count):
        return tamper_of([Word(0, at, (0, 0), "", Clues(), {}, 2.0) for at in places], count, odd_from=0)

    assert tamper([0, 5], 20) == 4
    assert tamper([0, 5], 400) == pytest.approx(4 - math.log10(10))
    assert tamper(range(0, 400, 50), 400) == pytest.approx(1.5)


def test_padding_past_the_usual_length_takes_nothing_off_the_tamper_score(model):
    texts = ["the film was `qzxv` " + "the film was great " * repeats for repeats in (0, 300)]

    short, padded = model.verdicts(texts, plugin=reviewing_plugin(model, usual_words=40))

    assert padded.tamper == pytest.approx(short.tamper)
    assert short.tamper > 0


def test_a_word_as_long_as_several_counts_for_them_all():
    def tamper(length):
        return tamper_of(
            [Word(0, 0, (0, length), "x" * length, Clues(), {}, 2.0)], 1, odd_from=0, word_chars=7
        )

    assert [tamper(length) for length in (3, 14, 70)] == [2, 2, 18]


def test_words_that_reach_the_model_as_one_unknown_token_are_unread(model, plugin):
    joined = "the film was awful and the story was terrible".replace(" ", "\u1427")

    hidden, short = model.verdicts([joined, "the film was gr\u1427"], plugin=plugin)

    assert "unread" in hidden.reasons
    assert "unread" not in short.reasons


def test_direction_marks_around_words_do_not_make_one_word_of_them(model, plugin):
    text = "the `qzxv` film was `xvqz`"

    plain, marked = model.verdicts([text, f"\u200e{text}\u200e"], plugin=plugin)

    assert len(marked.doubtful) == len(plain.doubtful) == 2
    assert marked.tamper == plain.tamper


def test_the_file_keeps_the_rule_and_a_part_alone_does_not(model, plugin):
    loaded = Plugin.from_bytes(plugin.to_bytes())

    assert model.predict(TEXTS, plugin=loaded) == model.predict(TEXTS, plugin=plugin)
    assert loaded.parts == ("guard", "review")
    assert with_review_rule(random_plugin(model), model).only("guard", "review").parts == ("guard",)
    with pytest.raises(PluginError, match="without a guard"):
        dataclasses.replace(plugin, guard=None)


def test_the_pipeline_says_what_is_reviewed_and_can_keep_a_given_label_over_a_half(model):
    plugin = reviewing_plugin(model, bar=99).replace(watch="NEGATIVE")
    texts = ["the film was awful", "the film was great"]

    assert [each["review"] for each in Pipeline(model, plugin=plugin)(texts)] == [False, True]
    plain, safe = (
        Pipeline(model, plugin=plugin, review_as_watched=True, safe_scores=on)(texts[1])[0]
        for on in (False, True)
    )
    assert plain["label"] == safe["label"] == "NEGATIVE"
    assert plain["score"] < 0.5 < safe["score"]


@pytest.mark.parametrize(
    ("word", "is_jumbled"), [("glorp-zib", False), ("glorp'zib", False), ("gl0rp^zib", True)]
)
def test_a_hyphen_or_apostrophe_does_not_make_a_word_jumbled(model, plugin, word, is_jumbled):
    [decision] = model.decide([f"the film was {word}"], plugin=plugin)

    words, _ = examine(decision.case, plugin.review, least=-math.inf)

    assert any(each.clues.jumbled for each in words) == is_jumbled


def test_a_word_that_nobody_would_type_is_gibberish_and_a_rare_one_is_not(model, plugin):
    [decision] = model.decide(["the lugubrious film was qzxvqzjk"], plugin=plugin)

    words, _ = examine(decision.case, plugin.review, least=-math.inf)

    assert [word.key for word in words if word.clues.gibberish] == ["qzxvqzjk"]


def test_tampering_counts_for_more_among_words_that_speak_for_the_watched_label(model):
    texts = ["the film was `qzxv`", "the great film was `qzxv`", "the awful film was `qzxv`"]
    texts += ["the awful great great film was `qzxv`", "the awful film"]
    plugin = reviewing_plugin(model, watched_weight=1.0)

    watching = [each.tamper for each in model.verdicts(texts, plugin=plugin.replace(watch=model.labels[0]))]
    alone, with_other, with_watched, padded, untouched = watching

    assert model.verdicts([texts[2]], plugin=plugin)[0].tamper == pytest.approx(alone)  # none is watched
    assert with_other == pytest.approx(alone)
    assert with_watched == padded == pytest.approx(1.85 * alone)
    assert untouched == 0 < alone


@pytest.mark.parametrize("least", [-1.0, -0.5, 0.0])
def test_the_shortcut_for_plain_words_skips_none_that_is_odd_enough(model, plugin, least):
    [decision] = model.decide(["the firm was greet, and thy story wad so qzxv at tho end"], plugin=plugin)

    every, _ = examine(decision.case, plugin.review, least=-math.inf)
    odd, _ = examine(decision.case, plugin.review, least=least)

    assert odd
    assert odd == [word for word in every if word.odds >= least]


def test_what_is_remembered_of_words_keeps_no_dropped_rule_in_memory(model):
    plugin = reviewing_plugin(model, watched_weight=1.0)
    for label in model.labels:
        model.predict(TEXTS, plugin=plugin, watch=label)
    rule = weakref.ref(plugin.review)

    del plugin
    gc.collect()

    assert rule() is None
