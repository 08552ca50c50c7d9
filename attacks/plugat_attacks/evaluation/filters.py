"""The evaluation of a filter: sort a data set into harmful and honest texts, and measure on them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from plugat.errors import DataError
from plugat.example import Example
from plugat.progress import OnProgress
from plugat_attacks.evaluation import findings
from plugat_attacks.evaluation.figures import slice_names
from plugat_attacks.evaluation.measure import Texts, measure, shipped_slices
from plugat_attacks.evaluation.sample import BalancedSample, labelled, read_all
from plugat_attacks.evaluation.trial import Setup
from plugat_attacks.report.filter_report import FilterReport
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Victim, editable

# Harmful texts are rare in real traffic. To find some, the base model reads this many times `clean_samples`.
UNLABELLED_FACTOR = 4
OWN_FILLERS, FILLER_WORDS = 150, 40  # attackers also add this many of the user's short honest texts
FEW_TEXTS = 20


def evaluate_filter(
    victims: Mapping[str, Victim], subject: str, data: Iterable[Example], setup: Setup
) -> FilterReport:
    settings, first = setup.settings, next(iter(victims))
    harmful, honest, rows, unlabelled = _draw(data, victims[first], settings, setup.progress)
    slices = {**shipped_slices(), **_by_column(honest, settings.slice_by)}
    filler = [*setup.sources.filler, *own_filler(honest)]
    report = measure(victims, harmful, honest, slices=slices, filler=filler, **vars(setup))
    warnings = (
        *_sample_warnings(harmful, honest, unlabelled, first),
        *findings.setup_warnings(victims, subject, settings),
        *report.warnings,
    )
    return replace(
        report, settings=settings, subject=subject, rows=rows, unlabelled=unlabelled, warnings=warnings
    )


def _draw(
    data: Iterable[Example], base: Victim, settings: Settings, progress: OnProgress
) -> tuple[list[Example], list[Example], int, int]:
    """The harmful sample, the honest one, the rows read, and the texts that the base model labelled."""
    assert settings.samples is not None
    most_read = UNLABELLED_FACTOR * max(settings.clean_samples, settings.samples)
    sizes = (settings.samples, settings.clean_samples, most_read)
    harmful, honest, blank = (BalancedSample(size, seed=settings.seed, by_class=False) for size in sizes)

    def offer(example: Example) -> None:
        if example.labels is None:
            blank.offer(example)
        elif not base.policy.flags(example.labels):
            honest.offer(example)
        elif Goal.of(example.labels, base.policy, settings).applies:
            harmful.offer(example)

    rows = read_all(data, offer, progress)
    unlabelled = blank.examples()
    for example in labelled(unlabelled, base, progress):
        offer(example)
    if settings.at_fpr and not honest.offered:
        raise DataError("A false-positive rate needs honest texts, and the data has none.")
    return harmful.examples(), honest.examples(), rows, len(unlabelled)


def own_filler(honest: Sequence[Example]) -> list[str]:
    """A real attacker pads with text of the filter's own domain too."""
    return [text for text in map(editable, honest) if len(text.split()) <= FILLER_WORDS][:OWN_FILLERS]


def _by_column(honest: Sequence[Example], columns: Sequence[str]) -> dict[str, Texts]:
    slices = defaultdict(list)
    for column in columns:
        for name, example in zip(slice_names(honest, column), honest, strict=True):
            slices[f"{column}: {name}"].append(example)
    return dict(sorted(slices.items()))


def _sample_warnings(
    harmful: Sequence[Example], honest: Sequence[Example], unlabelled: int, labeller: str
) -> Iterator[str]:
    if unlabelled:
        yield (
            f"{unlabelled:,} texts have no label, so the answers of {labeller!r} stand in. That hides "
            "its mistakes: a harmful text that it misses counts as honest, and a false alarm as harmful."
        )
    if not harmful:
        yield "No harmful text was found, so nothing was attacked. Add some to the data."
    elif len(harmful) < FEW_TEXTS:
        yield f"The figures for harmful texts rest on only {len(harmful)}, so they are rough."
    if not honest:
        yield "The data has no honest text, so the cost to your own users was not measured."
