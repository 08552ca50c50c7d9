"""The evaluation of a model with no harmful label: its accuracy, clean and under attack."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from plugat.example import Example
from plugat.progress import OnProgress
from plugat_attacks.evaluation import feasibility, findings
from plugat_attacks.evaluation.figures import summarise, threshold_at_fpr
from plugat_attacks.evaluation.ladder import build_ladder
from plugat_attacks.evaluation.review import aim_for_curve, confidence_baseline, review_rate
from plugat_attacks.evaluation.sample import BalancedSample, balanced, labelled, read_all
from plugat_attacks.evaluation.trial import Setup, ask_with_progress, observe
from plugat_attacks.report.accuracy_report import Report
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import Settings
from plugat_attacks.victims.served import Served
from plugat_attacks.victims.victim import Reply, Victim, logits_of

COLLAPSED = (
    "COLLAPSED: {} gives nearly every text the same answer. "
    "That cannot be attacked, but it is not robustness: ignore its figures under attack."
)
ALL_SEEN = (
    "The plugin was built against every attack here. Add one that it never saw, such as bert-attack, "
    "which downloads a language model."
)


def report_accuracy(
    victims: Mapping[str, Victim],
    subject: str,
    data: Iterable[Example],
    setup: Setup,
    *,
    with_confidence: bool,
) -> Report:
    """`with_confidence` adds the first victim, holding as many texts as the subject by confidence alone."""
    settings, first, plugin = setup.settings, next(iter(victims)), victims[subject].plugin
    clean, attacked, rows, unlabelled = _draw(data, victims[first], settings, setup.progress)

    def ask(name: str) -> list[Reply]:
        return ask_with_progress(victims[name], clean, f"clean texts on {name}", setup.progress)

    if settings.at_fpr:
        victims = {name: _at_fpr(victim, clean, setup) for name, victim in victims.items()}
    if with_confidence:
        rate = review_rate(victims[subject], ask(subject)).value
        victims = {**victims, f"{first}+confidence": confidence_baseline(victims[first], ask(first), rate)}
    records = observe(victims, clean, attacked, setup, aim_of=aim_for_curve)

    attacks = {
        name: findings.attack_notes(name, each, plugin) for name, each in records[first].recipes.items()
    }
    reports = {
        name: summarise(record, records[first], settings, guessed=unlabelled > 0)
        for name, record in records.items()
    }
    warnings = (
        *_sample_warnings(clean, unlabelled, first),
        *findings.setup_warnings(victims, subject, settings),
        *(COLLAPSED.format(name) for name, report in reports.items() if report.collapsed),
        *findings.attack_warnings(records, settings),
        *([ALL_SEEN] if plugin and attacks and all(each.seen != "no" for each in attacks.values()) else []),
    )
    return Report(
        settings=settings,
        labels=victims[first].task.labels,
        rows=rows,
        unlabelled=unlabelled,
        subject=subject,
        victims=reports,
        attacks=attacks,
        repairs=findings.repairs(clean, plugin),
        warnings=warnings,
        evasions=tuple(findings.evasions(records)),
        ladder=build_ladder(records, subject, settings),
    )


def _draw(
    data: Iterable[Example], base: Victim, settings: Settings, progress: OnProgress
) -> tuple[list[Example], list[Example], int, int]:
    """The clean sample, the sample to attack, the rows read, and the clean texts that had no label."""
    assert settings.samples is not None
    size = max(settings.clean_samples, settings.samples)
    everything = BalancedSample(size, seed=settings.seed)
    # The label to attack may be one of hundreds, and so scarce in a balanced sample.
    eligible = BalancedSample(size, seed=settings.seed)

    def offer(example: Example) -> None:
        everything.offer(example)
        if example.labels is None or Goal.of(example.labels, base.policy, settings).applies:
            eligible.offer(example)

    rows = read_all(data, offer, progress)
    drawn = everything.examples()
    clean, pool = (labelled(sample, base, progress) for sample in (drawn, eligible.examples()))
    pool = [example for example in pool if Goal.of(example.labels, base.policy, settings).applies]
    if unlabelled := sum(example.labels is None for example in drawn):
        pool = balanced(pool, settings.samples, seed=settings.seed)  # only now are their classes known
    feasibility.require_texts_to_attack(base.task, settings, (example.labels or () for example in pool))
    return clean, pool[: settings.samples] if settings.attacks else [], rows, unlabelled


def _at_fpr(victim: Victim, clean: Sequence[Example], setup: Setup) -> Victim:
    settings = setup.settings
    assert settings.from_label is not None
    task, label = victim.task, victim.task.index(settings.from_label)
    feasibility.require_negatives(task, settings, (example.labels or () for example in clean))
    negatives = [example for example in clean if label not in (example.labels or ())]
    # A low threshold turns an early exit off, so it is fitted to the scores that the exit would hide.
    whole = victim
    if isinstance(victim, Served) and victim.plugin and victim.plugin.early_exit:
        whole = victim.without("early_exit")
    logits = logits_of(ask_with_progress(whole, negatives, "finding a threshold", setup.progress))
    threshold = threshold_at_fpr(task.log_odds(logits)[:, label], settings.fpr)
    kept = task.thresholds if task.multi_label else {}
    return victim.with_policy(task=replace(task, thresholds={**kept, label: threshold}))


def _sample_warnings(clean: Sequence[Example], unlabelled: int, labeller: str) -> Iterator[str]:
    if unlabelled:
        yield (
            f"{unlabelled} of {len(clean)} texts have no label, so the answers of {labeller!r} stand in. "
            "On them, accuracy means agreement with it, and its own mistakes go unseen."
        )
    if len({example.labels for example in clean}) == 1:
        yield "Every text has the same label, so a model that always gives it would look perfect."
