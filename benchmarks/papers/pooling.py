"""Each victim also meets the texts that beat the others.

A greedy search follows the margin, so a model whose margin is flat can starve it and look robust. Texts
that were found on other models need no such help. A gain that they take away was never there.
"""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.papers.lab import Lab, ModelRun, Result, Run, Test
from plugat import Example
from plugat_attacks.evaluation.sample import balanced
from plugat_attacks.report.statistics import Difference, Rate
from plugat_attacks.victims.victim import Victim, logits_of, query
from plugat_trainer.data.held_out import correct

Wins = Mapping[int, str]  # for the row of each text that was beaten, the edited text


def pooled(lab: Lab, base: ModelRun, runs: Sequence[Run], test: Test) -> list[Result]:
    """For `base` and then each of `runs`, what `Lab.measure` gives, but against all their searches."""
    everyone = [base, *runs]
    folders = [lab.attacked(base, run, test)[0] for run in everyone]

    def replay(_: Path) -> Result:
        wins = [
            _wins(folder, victim="base" if run == base else "defended")
            for run, folder in zip(everyone, folders, strict=True)
        ]
        settings = lab.settings(test)
        examples = lab.examples(base.data, "test", lab.classifier(base).task)
        sample = balanced(examples, settings.samples, seed=settings.seed)
        held = [
            holds(lab.victim(base, run), sample, own=own, everyones=wins)
            for run, own in zip(everyone, wins, strict=True)
        ]
        differences = [None, *(dataclasses.asdict(Difference.of(held[0], each)) for each in held[1:])]
        return {
            "victims": [
                {"accuracy": dataclasses.asdict(Rate.of(each)), "difference": difference}
                for each, difference in zip(held, differences, strict=True)
            ]
        }

    result = lab.once(f"pooled-{base.data.name}", [folder.name for folder in folders], replay)[1]
    return list(result["victims"])


def holds(victim: Victim, sample: Sequence[Example], *, own: Wins, everyones: Sequence[Wins]) -> list[bool]:
    """Whether each text outlasted the victim's own search, and is right as it came and in every edit."""
    tries = [
        (example, edited)
        for example in sample
        if example.row not in own
        for edited in dict.fromkeys([None, *(wins.get(example.row) for wins in everyones)])
    ]
    beaten = set(own)
    if tries:
        logits = logits_of(victim.ask([query(example, edited) for example, edited in tries]))
        right = correct(victim.task, logits, [example for example, _ in tries])
        beaten |= {example.row for (example, _), is_right in zip(tries, right, strict=True) if not is_right}
    return [example.row not in beaten for example in sample]


def _wins(folder: Path, *, victim: str) -> Wins:
    found = map(json.loads, (folder / "adversarial.jsonl").read_bytes().splitlines())
    return {each["row"]: each.get("text_pair", each["text"]) for each in found if each["victim"] == victim}
