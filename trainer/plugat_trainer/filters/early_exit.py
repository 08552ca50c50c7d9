"""The stage of training that gives a filter its early exit, and says what that saves and loses."""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from random import Random

import numpy as np

from plugat.classifier import Classifier
from plugat.defense import Decision, defend, drive
from plugat.parts.early_exit import EarlyExit, room_for_error
from plugat.plugin import Plugin
from plugat.progress import Progress
from plugat.reading.windows import Scored, Window
from plugat.task import Floats, logit
from plugat_attacks.honest import honest_texts
from plugat_trainer.data.harmful_examples import harmful_examples
from plugat_trainer.filters.corpus import Corpus, Teacher, size_of
from plugat_trainer.filters.exit_head import read_lessons, read_states, train_head
from plugat_trainer.filters.filler import good_words, run_of, with_word
from plugat_trainer.fitting.loop import seeded
from plugat_trainer.metrics import ExitFigures
from plugat_trainer.run import TrainingRun

SHARE_OF_LAYERS = 0.25  # that run before the exit
CEILING = 0.1  # well below the scores that clients act on. It is lower if a threshold is.
# The head learns to sound the alarm from a little below the ceiling. In log-odds, like the next.
WARNING_DISTANCE = 0.8
SET_ASIDE = 5  # one lesson in so many is not trained on
# The bar stops at most these shares: of the set-aside lessons above the ceiling, and of honest texts.
# Harm of a new kind hides among the most alarming honest texts, so the second protects text unlike the data.
MISSED_SHARE, STOPPING_SHARE = 0.005, 0.8
FEWEST_OWN_TEXTS = 50  # with fewer honest texts from the user, those that ship with plugat set the bar
FEWEST_OF_A_KIND = 10  # of those two, for a bar to be set
# What the model may read, if it is the size of BERT-base. A smaller one reads more.
LESSON_TOKENS = 70_000
LONGEST_LESSON = 40  # words
HARMFUL_WORDS = 1500
# For padding a lesson: how many good words are added, and how many different ones they are drawn from.
FEWEST_ADDED, MOST_ADDED, DIFFERENT_WORDS = 3, 20, (1, 3, 12)
MEASURED_TEXTS, PIECE_WORDS = 150, 5


def with_early_exit(run: TrainingRun, plugin: Plugin, corpus: Corpus) -> tuple[Plugin, ExitFigures]:
    """Call it when every other part and the thresholds are final. Only texts that stop get other answers."""
    model, plugin = run.model, plugin.without("early_exit")
    if not model.runs_modules or model.base.layers < 2:
        return plugin, ExitFigures(why_not="it needs plugat's own encoder, and a model of two layers or more")
    if any(each.text_pair for each in run.held_out.examples):
        return plugin, ExitFigures(why_not="it learns from single texts, and the data has pairs")
    with seeded(model, run.recipe.seed):
        early_exit = _fit(run, plugin, corpus, Random(f"{run.recipe.seed} early exit"))
    if early_exit is None:
        return plugin, ExitFigures(
            why_not="the model finds too few texts plainly harmless, or too few harmful"
        )
    plugin = dataclasses.replace(plugin, early_exit=early_exit)

    run.progress(Progress("measuring the early exit", 0))
    honest = [each.text for each in run.held_out_traffic] or honest_texts("everyday")
    stopping_share, work_saved = _savings(model, plugin, honest := honest[:MEASURED_TEXTS])
    flagged, lost = count_lost_flags(model, plugin, _unlike_the_training_data())
    return plugin, ExitFigures(early_exit.layers, len(honest), stopping_share, work_saved, flagged, lost)


def count_lost_flags(model: Classifier, plugin: Plugin, texts: Sequence[str]) -> tuple[int, int]:
    """How many texts are flagged or held without the exit, and how many of those pass with it."""

    def count(decisions: list[Decision]) -> int:
        return sum(each.verdict.review or each.case.policy.flags(each.case.labels) for each in decisions)

    decisions = model.decide(texts, plugin=plugin)
    stopped = [text for text, each in zip(texts, decisions, strict=True) if each.case.stopped_early]
    lost = count(model.decide(stopped, plugin=plugin.without("early_exit")))
    return count(decisions) + lost, lost


def _fit(run: TrainingRun, plugin: Plugin, corpus: Corpus, rng: Random) -> EarlyExit | None:
    model, teacher = run.model, Teacher(run.model, plugin, run.progress, run.schedule.effort)
    task, layers = teacher.policy.task, max(1, round(SHARE_OF_LAYERS * model.base.layers))
    windows = _lesson_windows(teacher, _lesson_texts(corpus, rng), run.schedule.effort)
    lessons = read_lessons(model, list(windows.values()), layers=layers, progress=run.progress)
    logits = np.stack([each.logits for each in lessons])

    # A text that stops is given the labels of the most harmless lesson: usually "ham", or none at all.
    [given] = task.decide(logits[[teacher.policy.harm(logits).argmin()]])
    ceiling = min(CEILING, room_for_error(task, given) / 2)
    # How far each lesson is past the ceiling, towards any other labels.
    signs = [-1 if label in given else 1 for label in range(len(task.labels))]
    excess: Floats = (task.log_odds(logits) * signs).max(axis=1) - logit(ceiling)

    rows = rng.sample(range(len(lessons)), len(lessons))
    aside, taught = rows[: len(rows) // SET_ASIDE], rows[len(rows) // SET_ASIDE :]
    traffic = corpus.honest if len(corpus.honest) >= FEWEST_OWN_TEXTS else corpus.shipped_honest
    starts = {_start_of(each.text) for each in traffic}
    honest = [row for row, text in enumerate(windows) if text in starts and excess[row] < 0]
    high = [row for row in aside if excess[row] >= 0]
    if min(len(honest), len(high)) < FEWEST_OF_A_KIND:
        return None

    targets = np.exp(-np.logaddexp(0, -(excess + WARNING_DISTANCE)))
    # Good words calm the first layers more than the last. So half of the lessons are taught again among
    # such words, with the same targets.
    texts, again = list(windows), taught[::2]
    padded = _among_good_words(teacher, corpus, [texts[row] for row in again], rng)
    states = [lessons[row].states for row in taught] + read_states(model, padded, layers=layers)
    head = train_head(states, targets[taught + again], rng=rng)
    bar = min(
        head.alarms([lessons[row].states for row in own]).quantile(share).item()
        for own, share in ((high, MISSED_SHARE), (honest, STOPPING_SHARE))
    )
    bar -= 1e-3  # or rounding would decide for a text that is often repeated, and so lies on the bar
    typical = sorted(honest, key=excess.__getitem__)[len(honest) // 2]
    early_exit = EarlyExit(layers, head, bar, ceiling, logits[typical].copy())
    return early_exit if early_exit.suits(teacher.policy) else None


def _lesson_texts(corpus: Corpus, rng: Random) -> Iterator[str]:
    """Each kind of lesson in turn, so that any number of them is a fair mix.

    Real texts are mostly far from the ceiling. Honest words with a little harm among them are close to it.
    """
    own = [*(each.text for each in corpus.honest), *corpus.borderline]
    shipped = [each.text for each in corpus.shipped_honest]
    harmful = [*corpus.harmful, *corpus.shipped_harmful]
    words = corpus.worst_words(HARMFUL_WORDS)

    def among_honest_words(added: str) -> str:
        honest = rng.choice(rng.choice([own or shipped, shipped]))
        return with_word(run_of(honest, rng.randint(4, 14), rng), added, rng)

    kinds = [rng.sample(kind, len(kind)) for kind in (own, shipped, harmful, words)]
    kinds.append([among_honest_words(run_of(text, rng.randint(2, 6), rng)) for text in kinds[2] * 4])
    for count in (1, 2):
        kinds.append([among_honest_words(" ".join(rng.choices(words, k=count))) for _ in words])
    for turn in zip_longest(*kinds):
        yield from (_start_of(text) for text in turn if text)


def _start_of(text: str) -> str:
    return " ".join(text.split()[:LONGEST_LESSON])


def _lesson_windows(teacher: Teacher, texts: Iterator[str], effort: float) -> dict[str, Window]:
    """Each text's first window, for as many texts as there is time for."""
    windows: dict[str, Window] = {}
    budget = LESSON_TOKENS * min(1 / size_of(teacher.model), 2) * effort
    while sum(map(len, windows.values())) < budget and (chunk := list(islice(texts, 64))):
        readings = teacher.reader.read_unrepaired([(text,) for text in chunk])
        windows |= {text: each.windows[0] for text, each in zip(chunk, readings, strict=True)}
    return windows


def _among_good_words(teacher: Teacher, corpus: Corpus, texts: Sequence[str], rng: Random) -> list[Window]:
    """Each text's first window, with good words before it, after it or around it."""
    honest = [each.text for each in (*corpus.honest, *corpus.shipped_honest)]
    good = good_words(teacher, honest, [*corpus.harmful, *corpus.shipped_harmful])

    def padded(text: str) -> str:
        different = rng.choices(good, k=rng.choice(DIFFERENT_WORDS))
        words = rng.choices(different, k=rng.randint(FEWEST_ADDED, MOST_ADDED))
        words.insert(rng.choice([0, len(words), rng.randint(0, len(words))]), text)
        return " ".join(words)

    return [each.windows[0] for each in teacher.reader.read_unrepaired([(padded(text),) for text in texts])]


def _savings(model: Classifier, plugin: Plugin, texts: Sequence[str]) -> tuple[float, float]:
    """The share of the texts that stop, and the share of the model's work that this saves."""
    assert plugin.early_exit is not None
    policy, share_run = model.policy(plugin), plugin.early_exit.layers / model.base.layers
    done = 0.0  # in tokens that go through the whole model

    def score(windows: Sequence[Window]) -> list[Scored]:
        nonlocal done
        scored = model.backend.score(windows)
        for window, each in zip(windows, scored, strict=True):
            done += len(window) * (share_run if each.stopped else 1)
        return scored

    decisions = drive([defend([(text,) for text in texts], model.reader(plugin, policy), policy)], score)
    stopped = [each.case.reading for each in decisions if each.case.stopped_early]
    saved = (1 - share_run) * sum(len(window) for reading in stopped for window in reading.windows)
    return len(stopped) / len(texts), saved / (saved + done)


def _unlike_the_training_data() -> list[str]:
    """Harmful texts that nothing is trained on. A piece of one often has no suspect span to keep it going."""
    whole = [text.split() for text in harmful_examples()]
    pieces = [
        words[start : start + PIECE_WORDS] for words in whole for start in range(0, max(1, len(words) - 2), 2)
    ]
    return list(dict.fromkeys(" ".join(words) for words in [*whole, *pieces]))
