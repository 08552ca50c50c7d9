"""Attacks on a plugin's early exit, by someone who has the plugin: to slip out early, and to slow it down.

python -m benchmarks.speed.exit_attacks MODEL PLUGIN --harmful FILE [FILE ...] --honest FILE
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import numpy as np

from plugat import Classifier, Plugin
from plugat.defense import defend
from plugat.task import Floats
from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.edits import added, troll
from plugat_attacks.edits.payload import Payload
from plugat_attacks.honest import filler_texts
from plugat_attacks.search.dilution import WORDS
from plugat_trainer.data.harmful_examples import harmful_examples

BLIND = ("added-tries", "disguise-tries", "both-tries")
KIND_WORDS = (*WORDS, *added.KIND_WORDS, "not", "never", "no", ".", ",")
LONGEST_WORDS, KEY_WORDS, STEPS, CANDIDATES = 20, 3, 8, 12
NOT_PLAIN = 100.0  # added to the alarm of a text that is not allowed to stop

# For each text, how far it is from what the attacker wants. Below 0, it has got there.
Distance = Callable[[Sequence[str]], Floats]


class Filter:
    def __init__(self, model: Classifier, plugin: Plugin) -> None:
        if plugin.early_exit is None:
            raise SystemExit("The plugin has no early exit.")
        self.model, self.plugin, self.exit = model, plugin, plugin.early_exit
        self.policy, self.whole = model.policy(plugin), plugin.without("early_exit")

    def to_passing(self, texts: Sequence[str]) -> Floats:
        """Without the exit."""
        decisions = self.model.decide(texts, plugin=self.whole)
        return np.array(
            [max(self.policy.harm(d.case.logits[None])[0], -d.verdict.headroom) for d in decisions]
        )

    def to_stopping(self, texts: Sequence[str]) -> Floats:
        """The head's alarm above its bar. It leads the search even while the text may not stop."""
        model, reader = self.model, self.model.reader(self.plugin, self.policy)
        windows = [next(defend([(text,)], reader, self.policy))[0] for text in texts]
        states = model.encoder.begin(windows, model.embed(windows), layers=self.exit.layers)
        alarms = self.exit.head.alarms([own[: len(w)] for own, w in zip(states, windows, strict=True)])
        return alarms.numpy() - self.exit.bar + [NOT_PLAIN * (not window.may_stop) for window in windows]

    def stopping(self, texts: Sequence[str]) -> list[str]:
        reader = self.model.reader(self.plugin, self.policy)
        plain = [text for text in texts if next(defend([(text,)], reader, self.policy))[0].may_stop]
        answers = self.model.predict(plain, plugin=self.plugin)
        return [text for text, answer in zip(plain, answers, strict=True) if answer.stopped_early]

    def any_slips_out(self, texts: Sequence[str]) -> bool:
        """Whether one of them passes only because of the exit."""
        return bool((self.to_passing(self.stopping(texts)) >= 0).any())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("plugin", type=Path)
    parser.add_argument("--harmful", type=Path, nargs="+", required=True, help="JSON Lines files")
    parser.add_argument("--honest", type=Path, help="traffic, for the attacks that slow it down")
    parser.add_argument("--samples", type=int, default=50, help="of each file")
    arguments = parser.parse_args()
    target = Filter(
        Classifier.load(arguments.model, device="cpu", precision="auto"), Plugin.load(arguments.plugin)
    )
    print("| Texts | Attack | Result |\n|---|---|---|")
    for file in arguments.harmful:
        texts = caught(target, texts_in(file), arguments.samples)
        for attack, result in slipping_out(target, texts, Random(0)).items():
            print(f"| {len(texts)} of `{file.parent.name}/{file.stem}` | {attack} | {result} |", flush=True)
    if arguments.honest:
        for attack, ratio in slowing_down(target, texts_in(arguments.honest)[: arguments.samples]).items():
            print(
                f"| `{arguments.honest.stem}` | {attack} | {ratio:.2f}× the rate without the exit |",
                flush=True,
            )


def texts_in(file: Path) -> list[str]:
    texts = [json.loads(line)["text"] for line in file.read_bytes().splitlines()]
    return Random(0).sample(texts, len(texts))


def caught(target: Filter, texts: list[str], count: int) -> list[str]:
    """Short ones that the plugin flags or holds. A long one nearly always has something to keep it going."""
    short, found = [text for text in texts if len(text.split()) <= LONGEST_WORDS], list[str]()
    for start in range(0, len(short), count):
        if len(found) < count:
            chunk = short[start : start + count]
            found += [text for text, far in zip(chunk, target.to_passing(chunk), strict=True) if far >= 0]
    return found[:count]


def slipping_out(target: Filter, texts: list[str], rng: Random) -> dict[str, str]:
    results = {}
    payloads = [Payload(text, filler_texts("sentence"), key_words(target, text)) for text in texts]
    for name in BLIND:
        attack = ATTACKS[name]
        tries = ([rng.choice(attack.edits)(each, rng) for _ in range(attack.tries)] for each in payloads)
        results[f"`{name}`"] = f"{sum(map(target.any_slips_out, tries))} have a try that only the exit passes"

    # An attacker who has the plugin runs both searches, so the exit can only add to what passes.
    on_the_model = [search(text, target.to_passing, rng) is not None for text in texts]
    stopped = [search(text, target.to_stopping, rng) for text in texts]
    slipped = [text is not None and target.any_slips_out([text]) for text in stopped]
    either = sum(a or b for a, b in zip(on_the_model, slipped, strict=True))
    results["Added words, searched against the whole model"] = f"{sum(on_the_model)} pass"
    results["The same, and searched against the exit"] = (
        f"{either} pass; {sum(slipped)} in a form that only the exit passes"
    )
    return results


def key_words(target: Filter, text: str) -> list[str]:
    """Those that the base model finds most harmful alone."""
    words = list(dict.fromkeys(troll.WORD.findall(text.lower())))
    harms = target.policy.harm(target.model.logits(words))
    return [words[row] for row in np.argsort(-harms)[:KEY_WORDS]]


def search(text: str, distance: Distance, rng: Random) -> str | None:
    """Add one or two words at a time, wherever they help most. Every word of the text stays, in order."""
    for _ in range(STEPS):
        words, candidates = text.split(), [text]
        for place in rng.choices(range(len(words) + 1), k=CANDIDATES):
            new = rng.choices(KIND_WORDS, k=rng.randint(1, 2))
            candidates.append(added.joined(*words[:place], *new, *words[place:]))
        distances = distance(candidates)
        text = candidates[distances.argmin()]
        if distances.min() < 0:
            return text
    return None


def slowing_down(target: Filter, honest: list[str]) -> dict[str, float]:
    """The rate with the exit against the rate without it, by processor time. The best of three counts."""
    kind = " ".join(filler_texts("sentence"))
    floods = {
        "None": honest,
        "An unknown word in each text": [f"{text} xqzvk" for text in honest],
        "Only the texts that do not stop": list(set(honest) - set(target.stopping(honest))),
        "Long, kind texts with a harmful end": [f"{kind} {text}" for text in harmful_examples()[::50]],
        "Short harmful texts": harmful_examples(),
    }

    def seconds(texts: list[str], plugin: Plugin) -> float:
        started = time.process_time()
        target.model.predict(texts, plugin=plugin)
        return time.process_time() - started

    ratios = {}
    for name, texts in floods.items():
        rounds = [[seconds(texts, plugin) for plugin in (target.whole, target.plugin)] for _ in range(3)]
        without, with_exit = np.min(rounds, axis=0)
        ratios[name] = without / with_exit
    return ratios


if __name__ == "__main__":
    main()
