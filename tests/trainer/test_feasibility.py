from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from plugat import DataError, Example
from plugat_trainer import Recipe
from plugat_trainer.data.rates import negatives_wanted, require_texts_for_rates
from plugat_trainer.data.split import DataSplit
from plugat_trainer.feasibility import check_training


def refusal(check):
    try:
        check()
    except DataError as error:
        return str(error)
    return None


@given(st.lists(st.integers(0, 60), min_size=3, max_size=3), st.sampled_from([None, 0.1, 0.2, 0.5]))
def test_counts_alone_give_the_verdict_of_a_real_split(model, sizes, fpr):
    counts = +Counter(dict(zip([(0,), (1,), None], sizes, strict=True)))
    recipe = Recipe(watch="POSITIVE", target_fpr=fpr)

    def split():
        rows = [Example(f"text {row}", labels) for row, labels in enumerate(counts.elements())]
        made = DataSplit(rows, holdout=recipe.holdout, seed=0, held_per_class=negatives_wanted(recipe))
        require_texts_for_rates(model.task, Counter(example.labels for example in made.held_out), recipe)

    assert refusal(lambda: check_training(model.task, recipe, counts, Counter())) == refusal(split)
