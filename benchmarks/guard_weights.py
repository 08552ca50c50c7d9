"""Fit the weights of the guard's search, and write them to plugins/plugat/guard/building/weights.json.

    python -m benchmarks.guard_weights DATA [WEIGHT]... [--passes N]

DATA is the folder that benchmarks/guard.py reads. The fit sees only training splits and dev halves. It moves
one weight at a time, from the present values, and keeps a move if the texts below score higher.
"""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

from benchmarks import guard_texts as texts
from plugat.guard import Guard
from plugat.guard.switches import REPAIRS, Switches
from plugat.guard.words.budget import Budget
from plugat.guard.words.search import search_words
from plugat.guard.words.speller import Speller
from plugat.guard.words.weights import TRICKS, Weights
from tests.plugins.guard.cases import DISGUISED, HONEST, MIXED

OUT = Path(__file__).parents[1] / "plugins/plugat/guard/building/weights.json"
ALL = Switches(frozenset(REPAIRS), frozenset(), " ")

# What a text is worth if the guard gets it right, against 1 for a disguised word. Changing tidy text is
# nearly always wrong, but half the changes to text messages and tweets mend a real slip.
TIDY, NOISY, TESTED = 5.0, 2.0, 25.0
WRONG_GUESS = 0.7  # taken off for a word that is repaired to another word
LEAST_GAIN = 2.0  # a smaller one is luck
SHARES = ("stacked", "context")  # these move in smaller steps
SIGNED = ("name", "acronym", "odd_letters", "coined", "likeliest_new_word", "listed", "noun_compound")


class Case(NamedTuple):
    language: str
    text: str
    expected: str
    worth: float


def cases(data: Path) -> list[Case]:
    def train(name: str, count: int) -> list[str]:
        return [row["text"] for row in texts.rows(data / name / "train.jsonl")[:count]]

    found = [Case("en", *pair, TESTED) for pairs in (*DISGUISED.values(), MIXED) for pair in pairs]
    found += [Case("en", text, text, TESTED) for listed in HONEST.values() for text in listed]
    prose = train("sst2", 7000) + train("ag_news", 1500) + train("toxicity", 1500)
    for kind in texts.EDITS:
        count = {"typos": 700, "slips": 200, "leetspeak": 1200}.get(kind, 100)
        found += [Case("en", *pair, 1.0) for pair in texts.edited(prose, kind, count)]
    found += [Case("de", *pair, 1.0) for pair in texts.edited(train("germeval", 3000), "typos", 200)]
    honest = [
        ("sst2", 1500, TIDY),
        ("ag_news", 400, TIDY),
        ("sms_spam", 700, NOISY),
        ("toxicity", 700, NOISY),
    ]
    found += [Case("en", text, text, worth) for name, count, worth in honest for text in train(name, count)]
    found += [Case("de", text, text, NOISY) for text in train("germeval", 250)]
    for language in (*texts.HATECHECK, "ru"):
        disguised, correct = texts.russian(data) if language == "ru" else texts.hatecheck(data, language)
        found += [Case(language, r["text"], r["original"], 1.5) for r in disguised if texts.is_dev(r)]
        worth, every = (NOISY / 2, 5) if language == "ru" else (2 * TIDY, 3)
        found += [Case(language, r["text"], r["text"], worth) for r in correct[::every] if texts.is_dev(r)]
    return found


def repaired(text: str, speller: Speller) -> str:
    for start, end, new in reversed(search_words(text, Budget(speller, ALL)).edits):
        text = text[:start] + new + text[end:]
    return text


def score(weights: Weights, listed: list[Case], guards: dict[str, Guard]) -> float:
    spellers = {language: guard.speller.with_weights(weights) for language, guard in guards.items()}
    total = 0.0
    for language, text, expected, worth in listed:
        result = repaired(text, spellers[language])
        if result.lower() == expected.lower():
            total += worth
        elif text not in (result, expected):
            total -= WRONG_GUESS
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", nargs="*", help="those to fit; by default, all")
    parser.add_argument("--passes", type=int, default=2)
    arguments = parser.parse_args()

    listed = cases(arguments.data)
    guards = {language: Guard.build(languages=[language]) for language in {case.language for case in listed}}
    # The search gets each text as the rules for characters leave it.
    by_rule = Guard.build(repairs=("payload", "encoded", "bidi", "invisible", "digits", "links"))
    listed = [case._replace(text=by_rule.repair(case.text).text) for case in listed]
    spellers = {language: eager(guard.speller) for language, guard in guards.items()}
    listed = [c for c in listed if c.text != c.expected or repaired(c.text, spellers[c.language]) != c.text]

    weights = Weights(**json.loads(OUT.read_text()))
    best = score(weights, listed, guards)
    print(f"{len(listed):,} texts score {best:.1f}", flush=True)
    for number in range(arguments.passes):
        for name in arguments.weights or vars(Weights)["__annotations__"]:
            size = (0.1 if name in SHARES else 0.5) / (1 + number % 2)
            for step in (size, -size):
                moved = False
                while (value := round(getattr(weights, name) + step, 2)) >= 0 or name in SIGNED:
                    trial = dataclasses.replace(weights, **{name: value})
                    if (new := score(trial, listed, guards)) < best + LEAST_GAIN:
                        break
                    weights, best, moved = trial, new, True
                    print(f"{name} = {value}: {best:.1f}", flush=True)
                    OUT.write_text(json.dumps(dataclasses.asdict(weights), indent=1) + "\n")
                if moved:
                    break


def eager(speller: Speller) -> Speller:
    """With every trick far cheaper. A text that even this leaves alone says nothing of the weights."""
    cheaper = {name: getattr(speller.weights, name) - 2.5 for name, _ in TRICKS.values()}
    return speller.with_weights(dataclasses.replace(speller.weights, **cheaper))


if __name__ == "__main__":
    main()
