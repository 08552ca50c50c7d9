"""Given the same candidates, does plugat's search end where TextAttack's does?

    python benchmarks/textattack_agreement.py DATA_FOLDER      # reads sst2/dev.jsonl

It exits with 1 if under 98% of the outcomes agree, or if the search on margins wins fewer texts.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

import click

from plugat import Classifier, Example
from plugat.data import read_examples
from plugat_attacks.edits import constraints, typos
from plugat_attacks.edits.synonyms import load_synonyms
from plugat_attacks.search import engine
from plugat_attacks.search.greedy import Edits, by_unknown, by_weighted_saliency, by_word, greedy
from plugat_attacks.search.recipes import Recipe
from plugat_attacks.search.target import Target
from plugat_attacks.settings import Settings
from plugat_attacks.textattack.offline import import_textattack
from plugat_attacks.victims.served import served
from plugat_attacks.victims.victim import Reply, Victim, logits_of

Words = Callable[[str], Sequence[str]]
Outcome = tuple[str | None, int]  # the text that got through, and the queries


class Shared:
    """Both engines read one cache of answers, so rounding cannot part them."""

    def __init__(self, victim: Victim) -> None:
        self.model = victim

    def __call__(self, texts: list[str]) -> Any:
        return self.model.task.scores(logits_of(self.model.ask([(text, None) for text in texts])))


def theirs(recipe: str, words: Words, victim: Victim, examples: Iterable[Example]) -> list[Outcome]:
    """TextAttack's recipe, with only its source of candidates replaced."""
    from textattack import attack_recipes
    from textattack.attack_results import SuccessfulAttackResult
    from textattack.transformations import WordSwap, WordSwapWordNet

    WordSwapWordNet.__init__ = WordSwap.__init__  # it is replaced below, and would look for NLTK's data
    attack: Any = getattr(attack_recipes, recipe).build(Shared(victim))
    attack.transformation = WordSwap()
    attack.transformation._get_replacement_words = lambda word: sorted(set(words(word)))
    results = (attack.attack(example.text, example.labels[0]) for example in examples if example.labels)
    return [
        (r.perturbed_text() if isinstance(r, SuccessfulAttackResult) else None, r.num_queries)
        for r in results
    ]


def ours(recipe: Recipe, victim: Victim, examples: Sequence[Example]) -> list[Outcome]:
    proposals = filter(None, engine.run(victim, examples, recipe, Settings(query_budget=1_000_000)))
    return [(p.text, p.queries) for p in sorted(proposals, key=lambda p: p.index)]


def probability_lost(target: Target, replies: Sequence[Reply]) -> Any:
    """TextAttack's score for a text."""
    return 1 - target.victim.task.scores(logits_of(replies))[:, target.goal.truth[0]]


def same_typos(word: str) -> list[str]:
    return typos.random_typos(word, Random(word))


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", "name", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
@click.option("--texts", default=100, help="The first so many that the model gets right.")
def main(data: Path, name: str, texts: int) -> None:
    import_textattack(nltk_stopwords=False)
    model = Classifier.load(name)
    victim = served(model)
    rows = read_examples(data / "sst2/dev.jsonl", model.task)
    examples = list(
        islice((e for e in rows if model.task.decide(model.logits([e.text])) == [e.labels]), texts)
    )

    print("| Recipe | Same outcome | Same text | Same queries | Won: TextAttack | plugat | on margins |")
    print("|---" * 7 + "|")
    met = True
    for recipe, words, limits, ranking in (
        ("DeepWordBugGao2018", same_typos, [constraints.max_edit_distance(30)], by_unknown),
        ("PWWSRen2019", load_synonyms("wordnet"), [], by_weighted_saliency),
    ):
        search = greedy(Edits(by_word(lambda word, _, words=words: words(word)), limits), ranking)
        reference = theirs(recipe, words, victim, examples)
        with patch.object(Target, "_scores", probability_lost):
            alike = ours(Recipe(search), victim, examples)
        on_margins = ours(Recipe(search), victim, examples)

        pairs = list(zip(reference, alike, strict=True))
        outcomes = sum((a[0] is None) == (b[0] is None) for a, b in pairs)
        same = [sum(a[part] == b[part] for a, b in pairs) for part in (0, 1)]
        won = [sum(text is not None for text, _ in run) for run in (reference, alike, on_margins)]
        print(
            "|", " | ".join(map(str, [recipe, f"{outcomes} of {len(pairs)}", *same, *won])), "|", flush=True
        )
        met = met and outcomes >= 0.98 * len(pairs) and won[2] >= won[0]
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
