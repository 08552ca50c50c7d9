"""Training rows with some of their words tampered with, and what the review rule learns from them."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from plugat.classifier import Classifier
from plugat.defense import drive, read_once
from plugat.example import Example
from plugat.guard.draft import Span
from plugat.guard.words.speller import Speller
from plugat.guard.words.typos import one_edit_away
from plugat.plugin import Plugin
from plugat.policy import Policy
from plugat.progress import OnProgress, Progress
from plugat.reading.texts import Input, as_inputs
from plugat.review.detector import Detector
from plugat.review.rule import ReviewRule
from plugat.review.words import CLUES, examine
from plugat.task import Floats
from plugat_attacks.edits import disguises, typos
from plugat_attacks.edits.synonyms import Synonyms
from plugat_attacks.edits.text import Text, match_case
from plugat_attacks.victims.victim import editable, query

WORDS_FOR_EACH_EDIT = 6
ANY_WORD = 0.15  # the chance that a word is edited, against 1 more for one that speaks strongly for a label
TEXTS_AT_A_TIME = 32

DETECTOR_WIDTH = 48
DETECTOR_STEPS, DETECTOR_BATCH, DETECTOR_RATE = 2000, 192, 3e-3
CLUE_STEPS, CLUE_RATE = 400, 0.05
# For each kind of edit, the weights that its clues are drawn towards. That matters only with few rows.
USUAL_WEIGHTS = {
    "near spelling": {"detector": 0.25, "near_spelling": 0.3, "loaded_spelling": 0.2},
    "other word": {"detector": 0.35, "rarity": 0.1},
    "letters": {"rarity": 0.3, "gibberish": 0.3, "unknown": 1, "jumbled": 0.7, "dressed": 0.5},
    "repaired letters": {"rarity": 0.2, "gibberish": 0.1, "repaired": 1, "disguised": 1},
}
# These clues can be negative, and so excuse a word. An attack would look for the misspelling that they
# excuse, so the kinds of edit that show in the spelling are judged without them.
EXCUSES = [CLUES.index(clue) for clue in ("detector", "near_spelling", "loaded_spelling")]
SHOWN_BY_SPELLING = ("letters", "repaired letters")
USUAL_BIAS = -1.0
PULL = 2.0

_DISGUISES = (
    disguises.homoglyphs,
    disguises.leetspeak,
    disguises.spacing,
    disguises.repeats,
    disguises.accents,
    disguises.masks,
)
_DRESSES = ("#{}", "`{}`", "www.{}.com", "@{}", "{}1", "<{}>", "{}()", "_{}_")

Edit = Callable[[str, Random], Sequence[str]]
Edits = Sequence[tuple[str, Edit]]  # each with its kind, from USUAL_WEIGHTS


@dataclass(frozen=True)
class Tampered:
    example: Example
    spans: list[Span]  # of the words that were put in its editable text
    originals: list[str]
    kinds: list[str]


def word_edits(speller: Speller, synonyms: Synonyms, words: Sequence[str]) -> Edits:
    """Edits that leave a real word, which only the model's own states can give away. Repeats weigh more."""
    plain = [word for word in words if word.isalpha()]

    def real_word(word: str, rng: Random) -> list[str]:
        near = filter(speller.tables.is_settled, one_edit_away(word.lower(), speller))
        return [
            match_case(each, word) for each in sorted(near, key=lambda w: (-speller.tables.zipf(w), w))[:8]
        ]

    def synonym(word: str, rng: Random) -> list[str]:
        return synonyms(word)[:12]

    def stranger(word: str, rng: Random) -> list[str]:
        return [match_case(rng.choice(plain), word)] if plain else []

    others = [("other word", edit) for edit in (synonym, synonym, synonym, stranger)]
    return [*[("near spelling", real_word)] * 3, *others, ("letters", typos.random_typos)]


def letter_edits() -> Edits:
    """Edits that the guard may notice."""

    def disguised(word: str, rng: Random) -> list[str]:
        return rng.choice(_DISGUISES)(word, rng)

    def dressed(word: str, rng: Random) -> list[str]:
        return [rng.choice(_DRESSES).format(rng.choice([word, *typos.random_typos(word, rng)]))]

    def stacked(word: str, rng: Random) -> list[str]:
        return disguised(rng.choice([*typos.random_typos(word, rng), *shortened(word, rng)]), rng)

    def shortened(word: str, rng: Random) -> list[str]:
        return [word[0] + re.sub("[aeiou]", "", word[1:])]

    edits = (typos.random_typos, typos.coinages, disguised, dressed, stacked, stacked, shortened)
    return [("letters", edit) for edit in edits]


def tamper(example: Example, edits: Edits, loads: Mapping[str, float], rng: Random) -> Tampered:
    """As an attack does, it goes mostly for the words that speak for a label."""
    text = Text.split(editable(example))
    chances = {
        at: ANY_WORD + loads.get(word.lower(), ANY_WORD)
        for at, word in enumerate(text.words)
        if 1 < len(word) < 30
    }
    edited, chosen = text, dict[int, str]()
    for at in sorted(chances, key=lambda at: rng.expovariate(chances[at])):
        if len(chosen) < max(1, len(text.words) // WORDS_FOR_EACH_EDIT):
            (kind, edit), word = rng.choice(edits), text.words[at]
            if forms := [form for form in edit(word, rng) if form.lower() != word.lower()]:
                edited, chosen[at] = edited.replace(at, rng.choice(forms)), kind
    ends = np.cumsum(
        [len(gap) + len(word) for gap, word in zip(edited.gaps, edited.words, strict=False)]
    ).tolist()
    first, second = query(example, str(edited))
    return Tampered(
        dataclasses.replace(example, text=first, text_pair=second),
        [(ends[at] - len(edited.words[at]), ends[at]) for at in chosen],
        [text.words[at] for at in chosen],
        list(chosen.values()),
    )


def fit_detector(
    model: Classifier, plugin: Plugin, rows: Sequence[Tampered], progress: OnProgress
) -> Detector:
    """Learn to tell the tokens of the words that were put in, from their states in the model."""
    states, labels = list[Tensor](), list[float]()
    for chunk, inputs in _chunks(rows, "review: reading tampered texts", progress):
        readings = model.backend.reader(plugin, truncate=True).read(inputs)
        windows = [reading.windows[0] for reading in readings]
        found: list[Tensor] = []
        with torch.no_grad():
            model.backend.run(windows, observe=found.append)
        for row, reading, own in zip(chunk, readings, found[0].split([len(w) for w in windows]), strict=True):
            repaired, held = reading.texts[-1], reading.windows[0].last
            ends = model.tokenizer.token_ends(repaired.text, plugin)[: held.stop - held.start].tolist()
            # A word that the guard restored is as good as the original.
            restored = repaired.text.lower()
            spans = [
                span
                for span, word in zip(row.spans, row.originals, strict=True)
                if not (repaired.repairs and word.lower() in restored)
            ]
            labels += [float(_overlaps(repaired.as_typed((end - 1, end)), spans)) for end in ends]
            states.append(own[held].to("cpu", torch.float16))
    return _train_detector(torch.cat(states), torch.tensor(labels))


@torch.enable_grad()
def _train_detector(states: Tensor, labels: Tensor) -> Detector:
    sample = states[:8192].float()
    mean, spread = sample.mean(dim=0), sample.std(dim=0).nan_to_num(1.0).clamp_min(1e-3)
    first, last = nn.Linear(states.shape[1], DETECTOR_WIDTH), nn.Linear(DETECTOR_WIDTH, 1)
    network = nn.Sequential(nn.Dropout(0.35), first, nn.GELU(), last)
    optimiser = torch.optim.AdamW(network.parameters(), DETECTOR_RATE, weight_decay=0.3, fused=True)
    steps = min(DETECTOR_STEPS, 100 + 8 * len(states) // DETECTOR_BATCH)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = DETECTOR_RATE * (1 - step / steps)
        rows = torch.randint(len(states), (DETECTOR_BATCH,))
        logits = network((states[rows].float() - mean) / spread)[:, 0]
        functional.binary_cross_entropy_with_logits(logits, labels[rows]).backward()
        optimiser.step()
        optimiser.zero_grad()
    weight = first.weight.detach() / spread  # so that it takes the states as they are
    hidden = torch.cat([weight, (first.bias.detach() - weight @ mean)[:, None]], dim=1)
    return Detector(hidden, torch.cat([last.weight.detach(), last.bias.detach()[:, None]], dim=1))


def fit_clue_weights(
    model: Classifier, plugin: Plugin, rule: ReviewRule, rows: Sequence[Tampered], progress: OnProgress
) -> Floats:
    """A logistic regression for each kind of edit. The detector must not have seen `rows`."""
    clues: list[tuple[float, ...]] = []
    kinds: list[str | None] = []
    for chunk, inputs in _chunks(rows, "review: weighing the clues", progress):
        cases = drive(
            [read_once(inputs, model.backend.reader(plugin, truncate=True), Policy(model.task))],
            model.backend.score,
        )
        for row, case in zip(chunk, cases, strict=True):
            reading = case.reading
            for word in examine(case, rule, least=-math.inf)[0]:
                if word.part == len(reading.texts) - 1:
                    typed = reading.texts[-1].as_typed(word.span)
                    edits = zip(row.spans, row.kinds, strict=True)
                    kind = next((kind for span, kind in edits if _overlaps(typed, [span])), None)
                    is_repaired = kind == "letters" and word.clues[CLUES.index("repaired")]
                    kinds.append("repaired letters" if is_repaired else kind)
                    clues.append((*word.clues, 1.0))
    fitted = []
    for name, usual in zip(USUAL_WEIGHTS, usual_clue_weights(), strict=True):
        own = [at for at, kind in enumerate(kinds) if kind in (name, None)]
        seen = np.array([clues[at] for at in own], np.float32).reshape(len(own), len(usual))
        if name in SHOWN_BY_SPELLING:
            seen[:, EXCUSES] = 0
        fitted.append(_regression(seen, [kinds[at] == name for at in own], torch.from_numpy(usual)))
    return np.stack(fitted)


def usual_clue_weights() -> Floats:
    rows = [[*(weights.get(clue, 0.0) for clue in CLUES), USUAL_BIAS] for weights in USUAL_WEIGHTS.values()]
    return np.array(rows, dtype=np.float32)


@torch.enable_grad()
def _regression(clues: Floats, labels: list[bool], usual: Tensor) -> Floats:
    """In powers of ten. No clue may count in a word's favour, or an attacker would add it."""
    x, y = torch.from_numpy(clues), torch.tensor(labels, dtype=torch.float32)
    weights = usual.clone().requires_grad_()
    optimiser = torch.optim.Adam([weights], CLUE_RATE)
    for step in range(CLUE_STEPS):
        optimiser.param_groups[0]["lr"] = CLUE_RATE * (1 - step / CLUE_STEPS)
        loss = functional.binary_cross_entropy_with_logits(math.log(10) * x @ weights, y, reduction="sum")
        (loss + PULL * (weights - usual).square().sum()).backward()
        optimiser.step()
        optimiser.zero_grad()
        weights.data[:-1].clamp_(min=0)
    return weights.detach().numpy()


def _chunks(
    rows: Sequence[Tampered], stage: str, progress: OnProgress
) -> Iterator[tuple[Sequence[Tampered], list[Input]]]:
    for start in range(0, len(rows), TEXTS_AT_A_TIME):
        progress(Progress(stage, start / len(rows)))
        chunk = rows[start : start + TEXTS_AT_A_TIME]
        yield chunk, as_inputs([row.example.text for row in chunk], [row.example.text_pair for row in chunk])


def _overlaps(span: Span, others: Sequence[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)
