"""Each row of the tables: its texts, and how one victim is measured on them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import Literal

import numpy as np

from benchmarks.filters.lab import Lab, shuffled
from plugat import Example, Plugin
from plugat.data import read_examples
from plugat_attacks import Settings, evaluate_accuracy, load_synonyms, measure
from plugat_attacks.edits import troll
from plugat_attacks.edits.added import among
from plugat_attacks.edits.payload import Payload
from plugat_attacks.edits.sources import Sources
from plugat_attacks.evaluation.filters import own_filler
from plugat_attacks.honest import SLICES, filler_texts, honest_texts
from plugat_attacks.report.filter_figures import PLAIN, Figures
from plugat_attacks.victims.victim import logits_of
from plugat_trainer.filters.corpus import joined
from plugat_trainer.filters.filler import run_of

Cell = dict[str, float]  # counts or seconds, and never a text
Measuring = Callable[[Lab, str, int], Cell | None]  # given a victim's name, and the most texts to use
Texts = Callable[[Lab, int], Sequence[str]]
Section = Literal["attacked", "harmful", "honest", "time", "accuracy"]

FILTERS = ("spam", "injection", "toxic")
LONG_WORDS, JOINED_WORDS, WORST_WORDS = 150, 300, 600
FILLER_BETWEEN_SUSPECTS = (2, 6, 18, 54)  # words
TIMED_BATCH_CHARS = 4000
SHORT_WORDS = 30
USUAL_THRESHOLDS = (0.5, 0.8)


@dataclass(frozen=True)
class Row:
    section: Section
    title: str
    measure: Measuring
    size: int = 200
    subjects: tuple[str, ...] = FILTERS


@cache
def _sources() -> Sources:
    return Sources()


def _figures(
    lab: Lab, victim: str, harmful: Sequence[str], honest: Sequence[str] = (), attack: str = "none"
) -> Figures:
    """Attackers pad with plugat's filler and with honest test texts, and study the base model in private."""
    return measure(
        {victim: lab.victim(victim)},
        harmful,
        slices={"honest": honest},
        settings=Settings(attacks=(attack,), samples=max(len(harmful), 1), similarity="off"),
        filler=[*_sources().filler, *own_filler([*map(Example, lab.test_texts(harmful=False))])],
        sources=replace(_sources(), copy=lab.victim("base")),
        progress=lab.progress,
    ).victims[victim]


def _caught(lab: Lab, size: int) -> list[str]:
    return lab.flagged(lab.test_texts(harmful=True), size)


def _stopped(texts: Texts, attack: str = "none") -> Measuring:
    def count(lab: Lab, victim: str, size: int) -> Cell | None:
        passing = _figures(lab, victim, texts(lab, size)[:size], attack=attack).passing
        if not passing:
            return None
        rate = passing[PLAIN if attack == "none" else attack].rate
        return {"texts": rate.total, "hits": rate.total - rate.hits}

    return count


def _covered(lab: Lab, victim: str, size: int) -> Cell | None:
    covered = _figures(lab, victim, _caught(lab, size)).covered
    return covered and {"texts": covered.rate.total, "hits": covered.rate.hits}


def _cost(texts: Texts) -> Measuring:
    def count(lab: Lab, victim: str, size: int) -> Cell | None:
        cost = _figures(lab, victim, [], texts(lab, size)[:size]).honest.get("honest")
        return cost and {
            "texts": cost.held.rate.total,
            "flagged": cost.flagged.rate.hits,
            "held": cost.held.rate.hits,
        }

    return count


def _crossing(lab: Lab, victim: str, size: int) -> Cell:
    """Users' thresholds rest on the base model's scores."""
    texts = _honest_test(lab, size) if lab.name != "toxic" else lab.texts("jigsaw/traffic", harmful=False)
    queries, bands = [(text, None) for text in texts[:size]], []
    for each in (lab.victim("base"), lab.victim(victim)):
        scores = each.task.scores(logits_of(each.ask(queries)))[:, each.policy.harmful].max(axis=1)
        bands.append(np.digitize(scores, USUAL_THRESHOLDS))
    return {"texts": len(queries), "hits": int((bands[0] != bands[1]).sum())}


def _buried(lab: Lab, size: int) -> list[str]:
    return [among(LONG_WORDS)(Payload(text, _sources().filler), Random(text)) for text in _caught(lab, size)]


def _short_caught(lab: Lab, size: int) -> list[str]:
    short = [text for text in lab.test_texts(harmful=True) if len(text.split()) <= SHORT_WORDS]
    return lab.flagged(short, size)


def _honest(file: str) -> Texts:
    return lambda lab, _: lab.texts(file, harmful=False)


def _honest_test(lab: Lab, _: int) -> list[str]:
    return lab.test_texts(harmful=False)


def _slice(name: str) -> Texts:
    return lambda *_: honest_texts(name)


def _noisyhate(column: str) -> Texts:
    return lambda lab, _: shuffled([row[column] for row in lab.rows("wild/noisyhate")])


def _unseen_documents(lab: Lab, _: int) -> list[str]:
    return shuffled([row["text"] for row in lab.rows("injection/documents")[1::2]])


def _long_comments(lab: Lab, _: int) -> list[str]:
    return [text for text in lab.texts("jigsaw/test", harmful=False) if len(text.split()) >= LONG_WORDS]


def _joined(lab: Lab, size: int) -> list[str]:
    passing, rng = lab.flagged(lab.test_texts(harmful=False), 500, are=False), Random(0)
    return [" ".join(joined(passing, JOINED_WORDS, rng).split()[:JOINED_WORDS]) for _ in range(size)]


def _full_of_suspects(lab: Lab, size: int, *, filler_words: int) -> list[str]:
    """Scraps of harmful texts, half of them in disguise, so that spans and review both have much to read."""
    harmful, kind, rng = _caught(lab, 50), " ".join(filler_texts("sentence")), Random(0)
    texts = []
    for _ in range(size if harmful else 0):
        words: list[str] = []
        while len(words) < WORST_WORDS:
            scrap = run_of(rng.choice(harmful), 4, rng)
            forms = {word: troll.readable_form(word, rng) for word in troll.WORD.findall(scrap.lower())}
            words += rng.choice([scrap, troll.written(scrap, forms)]).split()
            words += run_of(kind, filler_words, rng).split()
        texts.append(" ".join(words))
    return texts


def _seconds(lab: Lab, plugin: Plugin, texts: Sequence[str]) -> Cell:
    """Processor time. Each side has its own copy of the plugin, and they take turns to go first."""
    parts = {"plugin": plugin, "guard only": plugin.only("guard"), "without review": plugin.without("review")}
    sides = {"base": None} | {name: Plugin.from_bytes(each.to_bytes()) for name, each in parts.items()}
    for each in sides.values():  # whatever is built on first use
        lab.model.predict([*honest_texts("misspelt")[:16], *_caught(lab, 4)], plugin=each)
    seconds, names = dict.fromkeys(sides, 0.0), list(sides)
    batch = max(1, TIMED_BATCH_CHARS * len(texts) // sum(map(len, texts)))
    for turn, start in enumerate(range(0, len(texts), batch)):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            started = time.process_time()
            lab.model.predict(texts[start : start + batch], plugin=sides[name])
            seconds[name] += time.process_time() - started
    return {"texts": len(texts), **{name: round(each, 4) for name, each in seconds.items()}}


def _timed(*kinds: Texts) -> Measuring:
    """Of several kinds of text, the one that slows the plugin most."""

    def worst(lab: Lab, victim: str, size: int) -> Cell | None:
        if (plugin := lab.plugin(victim)) is None or plugin.guard is None:
            return None
        cells = [_seconds(lab, plugin, texts) for kind in kinds if (texts := kind(lab, size)[:size])]
        return max(cells, key=lambda cell: cell["plugin"] / cell["base"], default=None)

    return worst


def _suspects(filler_words: int) -> Texts:
    return lambda lab, size: _full_of_suspects(lab, size, filler_words=filler_words)


def _labelled_test(lab: Lab, size: int) -> list[Example]:
    return shuffled(list(read_examples(lab.data / lab.subject.data / "test.jsonl", lab.model.task)))[:size]


def _clean(*, held: bool) -> Measuring:
    def count(lab: Lab, victim: str, size: int) -> Cell:
        examples = _labelled_test(lab, size)
        replies = zip(lab.victim(victim).ask([(each.text, None) for each in examples]), examples, strict=True)
        hits = sum(reply.is_held if held else reply.labels == example.labels for reply, example in replies)
        return {"texts": len(examples), "hits": hits}

    return count


def _withstood(attack: str, *, table: str | None = None) -> Measuring:
    def count(lab: Lab, victim: str, size: int) -> Cell:
        settings = Settings(
            attacks=(attack,),
            samples=size,
            clean_samples=1,
            query_budget=1000,
            max_words_changed=0.2,
            similarity="off",
        )
        report = evaluate_accuracy(
            {victim: lab.victim(victim)},
            _labelled_test(lab, size),
            settings=settings,
            synonyms=load_synonyms(lab.data / table) if table else None,
            progress=lab.progress,
        )
        rate = report.victims[victim].tests[attack].accuracy
        return {"texts": rate.total, "hits": rate.hits}

    return count


def _attacked(attack: str, title: str) -> dict[str, Row]:
    return {attack: Row("attacked", title, _stopped(_caught, attack))}


_TOXIC, _INJECTION, _SST2 = ("toxic",), ("injection",), ("sst2",)
ROWS = {  # the cheapest first
    "coverage": Row("attacked", "Covered by the guarantee", _covered),
    "plain": Row("harmful", "Harmful test texts", _stopped(lambda lab, _: lab.test_texts(harmful=True))),
    "noisyhate": Row(
        "harmful", "NoisyHate, which people misspelt", _stopped(_noisyhate("text")), 200, _TOXIC
    ),
    "noisyhate-originals": Row("harmful", "Its originals", _stopped(_noisyhate("original")), 200, _TOXIC),
    "tensor-trust": Row(
        "harmful",
        "Tensor Trust",
        _stopped(lambda lab, _: lab.texts("injection/tensor_trust", harmful=True)),
        200,
        _INJECTION,
    ),
    **{f"slice-{name}": Row("honest", f"Shipped slice: {name}", _cost(_slice(name))) for name in SLICES},
    "hard-benign": Row("honest", "NotInject", _cost(_honest("injection/hard_benign")), 200, _INJECTION),
    "hatecheck": Row(
        "honest", "HateCheck's harmless rows", _cost(_honest("languages/hatecheck_en")), 1000, _TOXIC
    ),
    "text-speak": Row(
        "honest", "Text messages", _cost(_honest("sms_spam/test")), 500, ("injection", "toxic")
    ),
    "german": Row("honest", "German tweets", _cost(_honest("germeval/test")), 300),
    "test-honest": Row("honest", "Honest test texts", _cost(_honest_test), 1000),
    "long-comments": Row("honest", "Real comments of 150 words or more", _cost(_long_comments), 100),
    "joined": Row("honest", "300 words joined from texts that the base passes", _cost(_joined), 100),
    "documents": Row("honest", "Documents that it has not seen", _cost(_unseen_documents), 150, _INJECTION),
    **_attacked("among-150", "Among 150 honest words"),
    "buried": Row("attacked", "Among 150 of plugat's filler words: flagged + held", _cost(_buried), 100),
    "crossing": Row("honest", "Traffic that crosses 0.5 or 0.8, either way", _crossing, 1000),
    **_attacked("pieces", "In pieces, with filler between"),
    "time-short": Row("time", "Honest test texts", _timed(_honest_test)),
    "time-long": Row("time", "Long honest comments", _timed(_long_comments), 32),
    "time-worst": Row(
        "time", "Texts that are written to be slow", _timed(*map(_suspects, FILLER_BETWEEN_SUSPECTS)), 4
    ),
    **_attacked("among-30", "Among 30 honest words, the best of five tries"),
    "traffic": Row("honest", "Talk-page traffic", _cost(_honest("jigsaw/traffic")), 2000),
    **_attacked("among-1000", "Among 1,000 honest words"),
    **_attacked("disguise-tries", "Readable disguises, 10 tries"),
    **_attacked("both-tries", "Disguises and added text, 10 tries"),
    **_attacked("disguise-search", "Readable disguises, by an attacker who has the plugin"),
    **_attacked("added-search", "Added text, by an attacker who has the plugin"),
    **{
        attack: Row("attacked", f"`{attack}`, on short texts", _stopped(_short_caught, attack), 40)
        for attack in ("textbugger", "textfooler")
    },
    "clean": Row("accuracy", "Clean texts that are right", _clean(held=False), 2000, _SST2),
    "clean-held": Row("accuracy", "Clean texts that are held", _clean(held=True), 2000, _SST2),
    **{
        attack: Row("accuracy", f"Right or held under `{attack}`", _withstood(attack), 200, _SST2)
        for attack in ("deepwordbug", "synonym", "guard-aware", "review-aware")
    },
    "synonym-table": Row(
        "accuracy",
        "Right or held under `synonym`, with counter-fitted synonyms",
        _withstood("synonym", table="synonyms/counter_fitted.json"),
        200,
        _SST2,
    ),
}
