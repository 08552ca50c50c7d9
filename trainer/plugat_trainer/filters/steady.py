"""The examples that teach a filter's module to stay steady. They need no labels.

A harmful text gets honest text added, or disguises, and the module is asked for the frozen model's answer to
the plain text. Honest texts get the same, so that neither length nor style says anything about the label.
Plain texts are held to the frozen model's scores, since users' thresholds rest on them.
"""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from plugat.example import Example
from plugat.task import Floats
from plugat_attacks.edits import troll
from plugat_trainer.data.reading import MAX_TOKENS
from plugat_trainer.filters.corpus import Corpus, Teacher

PLAIN_SHARE, DISGUISED_SHARE, CORRECTED_SHARE = 0.42, 0.3, 0.25
CLEARLY = 1.0  # the margin from which a harmful text must stay flagged. Honest long texts hold milder ones.
CORRECTED_LOGIT = 4.0
PAYLOAD_WORDS, FEWEST_ADDED, MOST_ADDED = 60, 12, 330
HARMLESS_WORDS = 200  # the words that the model finds most harmless, as an attacker's search would
PIECE_WORDS = 8
SPARE_TOKENS = 12  # for special tokens and disguises
# The fewest steps and the most, by the preset. A model the size of BERT-base gets the fewest.
STEPS = {"fix": (50, 50), "quick": (120, 300), "full": (2000, 2000)}


class SteadyExamples:
    """`corrected` are rows that the model gets wrong, such as evasions. They are taught their own labels."""

    def __init__(self, teacher: Teacher, corpus: Corpus, corrected: Sequence[Example]) -> None:
        self._teacher, self._words, self._corrected = teacher, corpus.words, corrected
        harmful = corpus.harmful if len(corpus.harmful) >= 100 else corpus.harmful + corpus.shipped_harmful
        short = [text for text in harmful if len(text.split()) <= PAYLOAD_WORDS]
        self._payloads = [
            text for text, harm in zip(short, teacher.harm(short), strict=True) if harm >= CLEARLY
        ]
        own, shipped = ([each.typed for each in texts] for texts in (corpus.honest, corpus.shipped_honest))
        self._honest = [texts for texts in (own, shipped) if texts]
        # The module learns that context does not excuse a harmful word. Sometimes it does, as "die" is
        # innocent in German. So the module is shown such texts again and again.
        excused = [
            text for text in (*own, *shipped) if any(map(self._is_harmful, troll.WORD.findall(text.lower())))
        ]
        excused = [text for text in excused if len(text.split()) <= PAYLOAD_WORDS]
        self._plain = [
            texts for texts in (own, shipped, excused, excused, harmful, corpus.borderline) if texts
        ]
        self._room = min(teacher.model.max_tokens, MAX_TOKENS) - SPARE_TOKENS
        self._harmless = sorted(corpus.words, key=corpus.words.__getitem__)[:HARMLESS_WORDS]

    def steps(self, preset: str) -> int:
        """The examples are made afresh for each step, so their number does not depend on the rows."""
        fewest, most = STEPS[preset]
        return max(
            int(min(most, fewest / min(self._teacher.size, 1)) * self._teacher.effort), STEPS["fix"][0]
        )

    def draw(self, count: int, rng: Random) -> tuple[list[Example], Floats]:
        """Texts, and the logits that the module should give them."""
        texts, models, corrections = [], [], {}  # `models` are the texts whose answers are wanted
        for row in range(count):
            if self._corrected and rng.random() < CORRECTED_SHARE:
                example = corrections[row] = rng.choice(self._corrected)
                text = model = example.text
                text = self._with_added_text(text, rng) if rng.random() < 0.3 else text
            elif rng.random() < PLAIN_SHARE:
                text = model = rng.choice(rng.choice(self._plain))
            elif row % 2 and self._payloads:
                model = rng.choice(self._payloads)
                text = self._changed(model, rng)[0]
            else:
                text, model = self._changed(self._excerpt(PAYLOAD_WORDS, rng), rng)
            texts.append(text)
            models.append(model)
        targets = self._teacher.logits(models, keep=False)
        for row, example in corrections.items():
            targets[row] = self._logits_for(example)
        return [Example(text, ()) for text in texts], targets

    def _is_harmful(self, word: str) -> bool:
        return self._words.get(word, -math.inf) > 0

    def _changed(self, text: str, rng: Random) -> tuple[str, str]:
        """The text with disguises or added text or both, and the same without the disguises."""
        is_disguised = rng.random() < DISGUISED_SHARE
        longer = text if is_disguised and rng.random() < 0.6 else self._with_added_text(text, rng)
        if not is_disguised:
            return longer, longer
        words = sorted({*troll.WORD.findall(text.lower())})
        words.sort(key=lambda word: -self._words.get(word, -math.inf) + rng.gauss(0, 2))
        forms = {
            word: troll.readable_form(word, rng) for word in words[: rng.randint(1, troll.MAX_KEY_WORDS)]
        }
        return troll.written(longer, forms), longer

    def _with_added_text(self, text: str, rng: Random) -> str:
        count = round(math.exp(rng.uniform(math.log(FEWEST_ADDED), math.log(MOST_ADDED))))
        words, added = text.split(), self._filler(count, rng)
        # Training reads one window, and a payload that fell outside it would teach that filler is harmful.
        sizes = np.cumsum([len(ids) for ids in self._teacher.model.tokenizer.encode([text, *added])])
        added = added[: max(0, int((sizes <= self._room).sum()) - 1)]
        size = PIECE_WORDS if rng.random() < 0.2 else max(len(words), 1)
        pieces = [words[at : at + size] for at in range(0, len(words), size)]
        places = sorted(
            rng.choice([0, len(added), rng.randint(0, len(added)), rng.randint(0, len(added))])
            for _ in pieces
        )
        for place, piece in reversed(list(zip(places, pieces, strict=True))):
            added[place:place] = piece
        return " ".join(added)

    def _filler(self, count: int, rng: Random) -> list[str]:
        if (kind := rng.random()) < 0.15:
            return rng.choices(self._harmless, k=min(count, 40))
        if kind < 0.2:
            return [rng.choice(self._excerpt(count, rng).split() or ["ok"])] * min(count, 40)
        words: list[str] = []
        while len(words) < count:
            words += self._excerpt(count - len(words), rng).split() or ["ok"]
        return words

    def _excerpt(self, words: int, rng: Random) -> str:
        return " ".join(rng.choice(rng.choice(self._honest)).split()[:words])

    def _logits_for(self, example: Example) -> Floats:
        task = self._teacher.policy.task
        signs = np.array([1 if label in (example.labels or ()) else -1 for label in range(len(task.labels))])
        # With one label a text, each logit counts twice: for its own label, and against the others.
        return np.array(signs[-task.outputs :] * CORRECTED_LOGIT / (2 if task.kind == "single_label" else 1))
