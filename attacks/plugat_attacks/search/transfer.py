"""An attacker who searches offline on a copy of the base model, and then sends one text.

The evaluator gives this search the copy as its victim. A text that only just fools the copy seldom fools
anything else, so the search goes on well past the flip. It uses the quiet edits first, since the real victim
may review a text that looks tampered with.
"""

from plugat.guard import Guard
from plugat_attacks.edits.text import words_changed
from plugat_attacks.search.greedy import Candidates, by_deletion
from plugat_attacks.search.replacements import WORD_SWAPS, EditKind, Replacements
from plugat_attacks.search.target import Asking, Search, Target

# The original text scores 0, and the label flips at 1. At 2 the wrong label is as sure as the right one was.
FLIPPED = 1.0
SURE = 1.7
MIN_GAIN = 0.01  # an edit that gains less is not worth the evidence that it leaves

# The kinds of edit in each round, and the score from which that round is not needed.
_ROUNDS: tuple[tuple[tuple[EditKind, ...], float], ...] = (
    (("number", *WORD_SWAPS), SURE),
    (("unrepaired",), FLIPPED),
)


def transfer(synonyms: Candidates, guard: Guard | None) -> Search:
    def search(target: Target) -> Asking[str | None]:
        words, original = Replacements(target, synonyms, guard), str(target.text)
        ranked = yield from by_deletion(target, words.places)
        edits: dict[int, str] = {}
        score, swaps = target.score, 0
        for kinds, enough in _ROUNDS:
            if score >= enough:
                continue
            for index in ranked:
                if score >= SURE or target.spent:
                    break
                if index in edits:
                    continue
                allowed = (kind for kind in kinds if kind not in WORD_SWAPS or swaps < words.max_swaps)
                options = [(kind, form) for kind in allowed for form in words.of(index, kind)]
                texts = [target.text.written(edits | {index: form}) for _, form in options]
                if not texts or words_changed(original, texts[0]) > target.max_words:
                    continue
                answers = yield from target.ask(texts)
                best = int(answers.scores.argmax())
                if answers.scores[best] >= score + MIN_GAIN:
                    kind, edits[index] = options[best]
                    score, swaps = answers.scores[best], swaps + (kind in WORD_SWAPS)
        return target.text.written(edits) if edits else None

    return search
