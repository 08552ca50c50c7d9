"""What a filter's parts learn from: the user's rows, the texts that ship with plugat, and single words."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice
from random import Random

import numpy as np

from plugat.classifier import Classifier
from plugat.defense import drive, score_readings
from plugat.example import Example
from plugat.guard import Repaired
from plugat.guard.tables import Tables
from plugat.plugin import Plugin
from plugat.progress import OnProgress, Progress
from plugat.task import Floats
from plugat_attacks.edits import troll
from plugat_trainer.data.traffic import BORDERLINE, as_traffic, likeness_to_traffic

# What the model may read for each purpose, if it is the size of BERT-base. A smaller one reads more rows.
ROW_TOKENS = 120_000
COMMON_WORDS, RARE_WORDS = 9_000, 2_500
BERT_BASE = 12 * 768**2
# Honest texts that were picked to be hard, or written to be, may be held at so many times the rate.
MOST_LEEWAY, SHIPPED_LEEWAY = 3.0, 1.75
# With no module, the spans alone must stop a mild insult in padding. So they get more room on the shipped
# texts, unless the user has given honest texts of their own.
LEEWAY_WITH_NO_MODULE_OR_DATA = 4.0
LONGEST_ROW = 2_000  # characters
TEXTS_AT_A_TIME = 256
# The newest false alarms are read again without each of their words, as far as so many characters go.
STUDIED_ALARMS, CHARS_FOR_AN_ALARM = 200, 4_000
LEAST_DROP = 1.0  # in logits, for a word to be a cause


def size_of(model: Classifier) -> float:
    """Its cost, against BERT-base's."""
    return model.base.layers * model.base.hidden_size**2 / BERT_BASE


def row_tokens_for(model: Classifier) -> float:
    """How much of the user's rows it reads, at full effort."""
    return ROW_TOKENS * min(1 / size_of(model), 5)


def worth_of(model: Classifier) -> float:
    """A toy model has little to teach, and is worth only this share of the usual work."""
    return min(1.0, model.base.hidden_size / 128) ** 2


class Teacher:
    """The frozen model, with the plugin's module and thresholds. It reads each text once, and as it is.

    `effort` is the share of the usual work that there is time for.
    """

    def __init__(self, model: Classifier, plugin: Plugin, progress: OnProgress, effort: float = 1.0) -> None:
        self.model, self.policy, self._progress = model, model.policy(plugin), progress
        self.reader = model.reader(plugin.without(*plugin.suspecting), self.policy)
        self._known: dict[str, Floats] = {}
        self.effort, self.has_module = min(effort, worth_of(model)), plugin.module is not None

    def logits(self, texts: Sequence[str], stage: str | None = None, *, keep: bool = True) -> Floats:
        """[texts, outputs]. Without `keep`, new texts are not remembered."""
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        found = self._known if keep else {}
        for start in range(0, len(new), TEXTS_AT_A_TIME):
            if stage:
                self._progress(Progress(stage, start / len(new)))
            chunk = new[start : start + TEXTS_AT_A_TIME]
            readings = self.reader.read_unrepaired([(text,) for text in chunk])
            logits: list[Floats] = drive([score_readings(readings, self.policy)], self.model.backend.score)
            found.update(zip(chunk, logits, strict=True))
        rows = [found[text] if text in found else self._known[text] for text in texts]
        return np.array(rows, np.float32).reshape(len(texts), self.policy.task.outputs)

    def margins(self, texts: Sequence[str], stage: str | None = None) -> Floats:
        """How far each text is past each harmful label's threshold, [texts, harmful labels]."""
        return self.policy.harmful_margins(self.logits(texts, stage))

    def harm(self, texts: Sequence[str], stage: str | None = None) -> Floats:
        """How far each text is past being flagged."""
        worst: Floats = self.margins(texts, stage).max(axis=1)
        return worst


@dataclass(frozen=True)
class Corpus:
    harmful: list[str]  # the user's
    honest: list[Repaired]  # the user's
    borderline: list[str]  # the user's honest texts that the model is unsure of, though few are in `honest`
    leeway: float  # how many times the rate may be held of those, for their being harder than traffic
    shipped_harmful: list[str]  # those of plugat's own examples that the model flags
    shipped_honest: list[Repaired]
    words: dict[str, float]  # how far each is past being flagged, when it is read alone
    false_alarms: dict[str, list[str]]  # each with the words that caused it

    def worst_words(self, count: int) -> list[str]:
        return sorted(self.words, key=self.words.__getitem__, reverse=True)[:count]

    def honest_with_leeway(self, teacher: Teacher) -> list[tuple[list[Repaired], float]]:
        shipped_leeway = (
            SHIPPED_LEEWAY if teacher.has_module or self.honest else LEEWAY_WITH_NO_MODULE_OR_DATA
        )
        return [(self.honest, self.leeway), (self.shipped_honest, shipped_leeway)]


def gather(
    teacher: Teacher,
    plugin: Plugin,
    rows: Iterable[Example],
    tables: Tables,
    false_alarms: Sequence[str] = (),
) -> Corpus:
    """`rows` come in a random order. One with no label is taken for what the model says it is."""
    harmful, passing = _sort_rows(teacher, iter(rows))
    harms = teacher.harm(passing).tolist()
    honest = as_traffic(passing, harms, harmful=len(harmful))
    like_traffic = likeness_to_traffic(honest=len(passing), harmful=len(harmful))
    step = round(1 / teacher.effort)
    suspects = _seeds("suspect")[::step]
    is_flagged = teacher.harm(suspects, "reading examples of harm") >= 0
    repair = plugin.guard.repair if plugin.guard else Repaired
    return Corpus(
        harmful=list(dict.fromkeys(harmful)),
        honest=[repair(text) for text in dict.fromkeys(honest)],
        borderline=[text for text, harm in zip(passing, harms, strict=True) if harm > BORDERLINE],
        leeway=MOST_LEEWAY - (MOST_LEEWAY - 1) * like_traffic,
        shipped_harmful=[text for text, flagged in zip(suspects, is_flagged, strict=True) if flagged],
        shipped_honest=[repair(text) for text in _seeds("honest")[::step]],
        words=_scan_words(teacher, tables),
        false_alarms={
            text: _causes(teacher, text) if at < STUDIED_ALARMS * teacher.effort else []
            for at, text in enumerate(reversed(false_alarms))
        },
    )


def joined(texts: Sequence[str], words: int, rng: Random) -> str:
    """Texts drawn at random, end to end, until there are at least this many words."""
    found: list[str] = []
    while len(found) < words:
        found += rng.choice(texts).split() or ["."]
    return " ".join(found)


def _sort_rows(teacher: Teacher, rows: Iterator[Example]) -> tuple[list[str], list[str]]:
    """The harmful texts and the honest ones, from as many rows as there is time for."""
    policy = teacher.policy
    budget = row_tokens_for(teacher.model) * teacher.effort
    harmful, honest = list[str](), list[str]()
    while budget > 0 and (chunk := list(islice(rows, 64))):
        texts = [(row.text_pair or row.text)[:LONGEST_ROW] for row in chunk]
        for text, row, harm in zip(texts, chunk, teacher.harm(texts, "reading the rows"), strict=True):
            is_harmful = harm >= 0 if row.labels is None else policy.flags(row.labels)
            (harmful if is_harmful else honest).append(text)
        budget -= sum(map(len, teacher.model.tokenizer.encode(texts)))
    return harmful, honest


def _scan_words(teacher: Teacher, tables: Tables) -> dict[str, float]:
    """The model reads the commonest words, and then the rare ones whose embeddings are like its worst."""
    words = sorted(
        (word for word in tables.words_from(1.0) if len(word) > 2 and word.isalpha()), key=tables.zipf
    )
    count = int(COMMON_WORDS * teacher.effort)
    common = [*words[-count:], *filter(tables.is_offensive, words[:-count])]
    rare = words[:-count][-int(60_000 * teacher.effort) :]
    harm = teacher.harm(common, "reading common words")

    vectors = teacher.reader.vectors
    known = vectors.of(common)
    ridge = np.trace(known.T @ known) / len(known) * 10 * np.eye(known.shape[1])
    weights = np.linalg.solve(known.T @ known + ridge, known.T @ (harm - harm.mean()))
    guesses = np.concatenate([vectors.of(rare[at : at + 4096]) @ weights for at in range(0, len(rare), 4096)])
    likeliest = [rare[at] for at in np.argsort(-guesses)[: int(RARE_WORDS * teacher.effort)]]
    scanned = [*common, *likeliest]
    return dict(zip(scanned, teacher.harm(scanned, "reading rare words").tolist(), strict=True))


def _causes(teacher: Teacher, text: str) -> list[str]:
    """The one or two words without which a flagged text is far less harmful."""
    text = text[:LONGEST_ROW]
    words = list(dict.fromkeys(troll.WORD.findall(text.lower())))
    if len(words) > (affordable := CHARS_FOR_AN_ALARM // max(len(text), 1)):
        words = [words[at] for at in np.argsort(-teacher.harm(words))[:affordable]]
    without = [troll.written(text, {word: ""}) for word in words]
    drops = teacher.harm([text]) - teacher.harm(without, "finding what caused the false alarms")
    least = max(LEAST_DROP, drops.max(initial=0) / 2)
    return [words[at] for at in np.argsort(-drops)[:2] if drops[at] >= least]


def _seeds(name: str) -> list[str]:
    lines = files(__package__).joinpath("seeds", f"{name}.jsonl").read_bytes().splitlines()
    return [json.loads(line)["text"] for line in lines]
