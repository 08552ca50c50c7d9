"""Texts attacked a second, on one CPU thread: plugat against TextAttack as it comes, and well padded.

    python benchmarks/textattack_speed.py DATA_FOLDER      # reads sst2/dev.jsonl

Each engine runs its own DeepWordBug on the same texts. Time is CPU time, without imports and loading.
"""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from plugat import Classifier, Example
from plugat.data import read_examples
from plugat_attacks.edits.sources import Sources
from plugat_attacks.search import engine
from plugat_attacks.search.recipes import build_recipe
from plugat_attacks.settings import Settings
from plugat_attacks.textattack.offline import import_textattack
from plugat_attacks.victims.served import served

Outcomes = list[tuple[bool, int]]  # for each text: whether the attack won, and its queries


class WellPadded:
    """Pads to the longest text of a batch."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer

    @torch.no_grad()
    def __call__(self, texts: list[str]) -> Any:
        return self.model(**self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")).logits


def theirs(wrapper: object, examples: Sequence[Example]) -> Outcomes:
    from textattack.attack_recipes import DeepWordBugGao2018
    from textattack.attack_results import SuccessfulAttackResult

    random.seed(0)
    np.random.seed(0)
    attack = DeepWordBugGao2018.build(wrapper)
    results = (attack.attack(example.text, example.labels[0]) for example in examples if example.labels)
    return [(isinstance(result, SuccessfulAttackResult), result.num_queries) for result in results]


def ours(model: Classifier, examples: Sequence[Example]) -> Outcomes:
    recipe = build_recipe("deepwordbug", Settings(), Sources())
    proposals = engine.run(served(model), examples, recipe, Settings())
    return [(proposal.text is not None, proposal.queries) for proposal in proposals if proposal]


def compare(runs: dict[str, Callable[[Sequence[Example]], Outcomes]], examples: Sequence[Example]) -> None:
    """A row for each run. The first is the baseline."""
    rates = []
    for name, run in runs.items():
        start = time.process_time()
        won, queries = map(sum, zip(*run(examples), strict=True))
        rates.append(len(examples) / (time.process_time() - start))
        cells = [name, len(examples), won, queries, f"{rates[-1]:.3g}", f"{rates[-1] / rates[0]:.1f}×"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", "name", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
@click.option("--texts", default=100, help="The first so many that the model gets right.")
@click.option("--slow-texts", default=5, help="How many of them TextAttack attacks as it comes.")
def main(data: Path, name: str, texts: int, slow_texts: int) -> None:
    import_textattack(nltk_stopwords=False)
    from textattack.models.wrappers import HuggingFaceModelWrapper

    torch.set_num_threads(1)
    model, int8 = (Classifier.load(name, device="cpu", precision=p) for p in ("float32", "int8"))
    original = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    rows = read_examples(data / "sst2/dev.jsonl", model.task)
    examples = list(
        islice((e for e in rows if model.task.decide(model.logits([e.text])) == [e.labels]), texts)
    )

    print("| Engine | Texts | Won | Queries | Texts a second | Ratio |")
    print("|---" * 6 + "|")
    plugat = {"plugat, float32": partial(ours, model), "plugat, int8": partial(ours, int8)}
    as_it_comes = partial(theirs, HuggingFaceModelWrapper(*original))
    compare({"TextAttack as it comes": as_it_comes, **plugat}, examples[:slow_texts])
    compare({"TextAttack, well padded": partial(theirs, WellPadded(*original)), **plugat}, examples)


if __name__ == "__main__":
    main()
