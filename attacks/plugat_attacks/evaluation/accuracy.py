"""The evaluation of a model with no harmful label: its accuracy, clean and under attack."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from plugat.errors import DataError
from plugat.example import Example
from plugat.progress import OnProgress, Progress
from plugat.task import Task
from plugat_attacks.edits.sources import Sources
from plugat_attacks.evaluation import feasibility, findings
from plugat_attacks.evaluation.figures import summarise, threshold_at_fpr
from plugat_attacks.evaluation.ladder import build_ladder
from plugat_attacks.evaluation.record import Record
from plugat_attacks.evaluation.review import aim_for_curve, confidence_baseline
from plugat_attacks.evaluation.sample import BalancedSample, balanced
from plugat_attacks.evaluation.trial import Trials, ask_with_progress, open_trials
from plugat_attacks.report.output import Report
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Reply, Victim, logits_of

COLLAPSED = (
    "COLLAPSED: {} gives nearly every text the same answer. "
    "That cannot be attacked, but it is not robustness: ignore its figures under attack."
)


def report_accuracy(
    victims: Mapping[str, Victim],
    subject: str,
    data: Iterable[Example],
    settings: Settings,
    sources: Sources,
    journal: Path | None,
    progress: OnProgress,
    *,
    with_confidence_baseline: bool,
) -> Report:
    base, plugin = next(iter(victims.values())), victims[subject].plugin
    clean, attacked, rows, unlabelled = _draw(data, base, settings, progress)
    with open_trials(attacked, settings, sources, journal, progress) as trials:
        records = {name: _observe(name, victim, clean, trials) for name, victim in victims.items()}
        if with_confidence_baseline:
            name = f"{next(iter(victims))}+confidence"
            records[name] = _observe(name, confidence_baseline(records, subject), clean, trials)

    attacks = {name: findings.attack_notes(name, trials.recipe(name), plugin) for name in settings.attacks}
    baseline = next(iter(records.values()))
    reports = {
        name: summarise(record, baseline, settings, guessed=unlabelled > 0)
        for name, record in records.items()
    }
    outcomes = {name: record.outcomes for name, record in records.items()}
    warnings = (
        *findings.sample_warnings(clean, unlabelled),
        *findings.setup_warnings(victims, subject, settings),
        *(COLLAPSED.format(name) for name, report in reports.items() if report.collapsed),
        *findings.attack_warnings(outcomes, settings),
        *(findings.plugin_warnings(plugin, attacks) if plugin else ()),
    )
    return Report(
        settings=settings,
        labels=base.task.labels,
        rows=rows,
        unlabelled=unlabelled,
        subject=subject,
        victims=reports,
        attacks=attacks,
        repairs=findings.repairs(clean, plugin),
        warnings=warnings,
        evasions=tuple(findings.evasions(outcomes, attacked, base.task)),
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
    for row, example in enumerate(data):
        if row % 50_000 == 0:
            progress(Progress("reading the data", 0))
        everything.offer(example)
        if example.labels is None or Goal.of(example.labels, base.policy, settings).applies:
            eligible.offer(example)
    if not everything.offered:
        raise DataError("There are no texts to evaluate.")

    drawn = everything.examples()
    clean, pool = (_labelled(sample, base, progress) for sample in (drawn, eligible.examples()))
    pool = [example for example in pool if Goal.of(example.labels, base.policy, settings).applies]
    if unlabelled := sum(example.labels is None for example in drawn):
        pool = balanced(pool, settings.samples, seed=settings.seed)  # only now are their classes known
    feasibility.require_texts_to_attack(base.task, settings, (example.labels or () for example in pool))
    return clean, pool[: settings.samples] if settings.attacks else [], everything.offered, unlabelled


def _labelled(examples: list[Example], base: Victim, progress: OnProgress) -> list[Example]:
    if not (blank := [example for example in examples if example.labels is None]):
        return examples
    answers = (reply.labels for reply in ask_with_progress(base, blank, "labelling", progress))
    return [replace(e, labels=next(answers)) if e.labels is None else e for e in examples]


def _observe(name: str, victim: Victim, clean: Sequence[Example], trials: Trials) -> Record:
    settings, attacked = trials.settings, trials.examples
    stage = f"clean texts on {name}"
    if settings.at_fpr:
        replies = ask_with_progress(victim, clean, stage, trials.progress)
        victim = victim.with_policy(task=_at_fpr(victim.task, clean, replies, settings))
    replies = ask_with_progress(victim, [*clean, *attacked], stage, trials.progress)
    honest, before = replies[: len(clean)], trials.before(victim, replies[len(clean) :])
    aim = aim_for_curve(victim, honest)
    outcomes = {attack: trials.run(name, victim, attack, before, aim) for attack in settings.attacks}
    return Record(victim, clean, honest, attacked, before, outcomes)


def _at_fpr(task: Task, clean: Sequence[Example], replies: Sequence[Reply], settings: Settings) -> Task:
    assert settings.from_label is not None
    label = task.index(settings.from_label)
    feasibility.require_negatives(task, settings, (example.labels or () for example in clean))
    negatives = [row for row, example in enumerate(clean) if label not in (example.labels or ())]
    threshold = threshold_at_fpr(task.log_odds(logits_of(replies)[negatives])[:, label], settings.fpr)
    return replace(task, thresholds={**(task.thresholds if task.multi_label else {}), label: threshold})
