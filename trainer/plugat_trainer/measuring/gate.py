"""The gate. Each check records its figures in the run, and fails it if the plugin should not go live."""

from plugat.plugin import Plugin
from plugat_trainer.measuring.accuracy import check_accuracy
from plugat_trainer.measuring.filter_figures import check_filter
from plugat_trainer.measuring.fixes import check_against_live, check_evasions, check_must_pass
from plugat_trainer.measuring.tricks import check_tricks, tricks_of
from plugat_trainer.metrics import ExitFigures
from plugat_trainer.run import TrainingRun

# A review rule is inert if it holds under this share of the disguised texts that pass the other parts.
LEAST_CAUGHT, MIN_DISGUISED = 0.1, 10
MOST_LOST_BY_AN_EXIT = 0.01  # of the flags and holds, on text unlike the training data


def check(run: TrainingRun, plugin: Plugin) -> None:
    if run.harmful:
        check_filter(run, plugin)
    elif run.held_out.examples:
        check_accuracy(run, plugin)
    _check_review(run)
    if run.studied_evasions:
        check_evasions(run, plugin)
    if tricks_of(plugin):
        check_tricks(run, plugin)
    if run.must_pass:
        check_must_pass(run, plugin)
    if live := run.live_on_this_model:
        check_against_live(run, plugin, live)


def _check_review(run: TrainingRun) -> None:
    match run.metrics.get("review"):
        case {"disguised": disguised, "caught": caught}:
            if disguised >= MIN_DISGUISED and caught < LEAST_CAUGHT * disguised:
                run.fail(
                    f"Its review rule does almost nothing: it holds {caught} of the {disguised} disguised "
                    "texts that would otherwise pass. Raise --review-rate, or add more harmful rows to "
                    "the data."
                )
        case {"why_not": why_not} if run.live and run.live.review and run.recipe.repairs != ():
            run.fail(
                f"The plugin that it replaces has a review rule, and it has none: {why_not}. "
                "If that is wanted, give --review-rate 0."
            )


def exit_failures(figures: ExitFigures) -> list[str]:
    """The gate's reasons against the exit. Empty if it passes, or if the plugin has none."""
    if figures.why_not:
        return []
    if not figures.flagged:
        return [
            "The early exit could not be checked, since the filter flags none of the harmful texts that ship "
            "with plugat. Train without --early-exit."
        ]
    if figures.lost > MOST_LOST_BY_AN_EXIT * figures.flagged:
        return [
            f"The early exit passes {figures.lost:,} of {figures.flagged:,} texts that would be flagged or "
            f"held, which is over {MOST_LOST_BY_AN_EXIT:.0%}. Give more varied data, or train without "
            "--early-exit."
        ]
    return []
