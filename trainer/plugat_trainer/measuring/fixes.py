"""Whether a plugin fixes the evasions and the must-pass rows, and keeps the live plugin's fixes."""

import math

from plugat.example import Example
from plugat.plugin import Plugin
from plugat_trainer.data.held_out import are_right
from plugat_trainer.measuring.accuracy import compare_clean
from plugat_trainer.measuring.false_alarms import are_stopped
from plugat_trainer.measuring.tricks import ADVICE, right_in_disguise, tricks_of
from plugat_trainer.metrics import Share
from plugat_trainer.run import TrainingRun

MAX_EVASIONS_SCORED = 500  # of those that were trained on
MIN_MISSED = 3  # with fewer evasions left to fix, fixing none says little
# Of the texts that an earlier fix was for, a new version may get this share fewer right, rounded up.
LOST_SHARE = 0.02
MIN_TEXTS_TO_LOSE_ONE = 10


def check_evasions(run: TrainingRun, plugin: Plugin) -> None:
    """A single evasion cannot be held out, so it is measured though it was trained on."""
    reported = run.held_out_evasions or run.studied_evasions
    evasions = reported + (run.trained_evasions[-MAX_EVASIONS_SCORED:] if run.held_out_evasions else [])
    base, now, live = (_are_caught(run, each, evasions) for each in (None, plugin, run.live_on_this_model))
    share = Share.of(base[: len(reported)], now[: len(reported)])
    missed = [row for row, was_caught in enumerate(live) if not was_caught]
    fixed = sum(now[row] for row in missed)
    trained_on = len(run.trained_evasions) if run.recipe.method != "none" else 0
    run.metrics["evasions"] = vars(share) | {"trained_on": trained_on, "missed": len(missed), "fixed": fixed}

    least = run.recipe.min_fixed / 100
    if share.after < least:
        right = sum(now[: len(reported)])
        run.fail(f"The fix did not work: it gets {right:,} of {share.texts:,} evasions right. {ADVICE}")
    # A file can be mostly of rows that were right already, which would hide that the new ones are not.
    elif len(missed) >= MIN_MISSED and fixed < least / 2 * len(missed):
        run.fail(
            f"The fix did not work: of the {len(missed):,} evasions that got through before, it stops "
            f"{fixed:,}. {ADVICE}"
        )


def check_must_pass(run: TrainingRun, plugin: Plugin) -> None:
    """The text of a row that fails is never stored, only its index and its row in the user's file."""
    examples, names = run.must_pass, run.model.labels
    base, replies = (run.held_out.ask(each, examples, "must-pass rows") for each in (None, plugin))
    # A client that has no third answer is told that a held text is flagged.
    held = [
        bool(run.harmful) and reply.is_held and not run.is_harmful(example.labels)
        for reply, example in zip(replies, examples, strict=True)
    ]
    before, labelled = (are_right([each.labels for each in own], examples) for own in (base, replies))
    right = [is_right and not is_held for is_right, is_held in zip(labelled, held, strict=True)]
    failing = [
        {
            "index": index,
            "row": example.row or index + 1,
            "expected": [names[label] for label in example.labels or ()],
            "given": [names[label] for label in replies[index].labels],
            "held": held[index],
        }
        for index, example in enumerate(examples)
        if not right[index]
    ]
    run.metrics["must_pass"] = vars(Share.of(before, right)) | {"failing": failing}
    if failing:
        advice = "Add rows like them, with their labels, to the data."
        if any(held):
            advice += " Give those that are held as false alarms too."
        run.fail(f"It gets {len(failing):,} of the {len(examples):,} must-pass rows wrong. {advice}")


def check_against_live(run: TrainingRun, plugin: Plugin, live: Plugin) -> None:
    """In these figures, `before` is the live plugin's."""

    def compare(name: str, share: Share, *, is_worse: bool) -> None:
        run.metrics.setdefault("live", {})[name] = share
        if is_worse:
            run.fail(
                f"It is worse than the plugin that it replaces ({name}): {share.after:.0%} of "
                f"{share.texts:,} texts are right, where {share.before:.0%} were. "
                "Go on from that plugin, with the rows that it was trained on."
            )

    if run.held_out.examples and not run.harmful:  # a filter's own figures have the live plugin's in them
        names = ("clean", "clean, classes equal")
        for name, clean in zip(names, compare_clean(run, live, plugin), strict=True):
            compare(name, clean, is_worse=100 * clean.least_drop > run.recipe.max_clean_drop)
    for name, share in _earlier_fixes(run, plugin, live).items():
        allowed = math.ceil(LOST_SHARE * share.texts) if share.texts >= MIN_TEXTS_TO_LOSE_ONE else 0
        compare(name, share, is_worse=run.recipe.min_fixed > 0 and -share.gained > allowed)


def _earlier_fixes(run: TrainingRun, plugin: Plugin, live: Plugin) -> dict[str, Share]:
    both, right = (live, plugin), {}
    evasions = run.studied_evasions + run.held_out_evasions
    for name, examples in {"earlier evasions": run.earlier_evasions, "all evasions": evasions}.items():
        if examples:
            sample = examples[:: math.ceil(len(examples) / MAX_EVASIONS_SCORED)]
            right[name] = [_are_caught(run, each, sample) for each in both]
    if alarms := run.earlier_false_alarms[-MAX_EVASIONS_SCORED:]:
        right["earlier false alarms"] = [[not own for own in are_stopped(run, each, alarms)] for each in both]
    for number, trick in enumerate(tricks_of(live), 1):
        if run.held_out.examples and trick not in tricks_of(plugin):  # the gate checks the others anyway
            right[f"texts in its trick {number}"] = [right_in_disguise(run, each, trick) for each in both]
    return {name: Share.of(*own) for name, own in right.items()}


def _are_caught(run: TrainingRun, plugin: Plugin | None, evasions: list[Example]) -> list[bool]:
    """A harmful text must be flagged or held. Any other must pass, with its own labels."""
    replies = run.held_out.ask(plugin, evasions, "evasions")
    return [
        run.is_stopped(reply)
        if run.is_harmful(each.labels)
        else not run.is_stopped(reply) and set(reply.labels) == set(each.labels or ())
        for reply, each in zip(replies, evasions, strict=True)
    ]
