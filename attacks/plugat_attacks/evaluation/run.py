"""Sample a data set, put it to each victim clean and under attack, and report."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from plugat.data import Columns, read_examples
from plugat.errors import DataError, InputError
from plugat.example import Example
from plugat.guard import Guard
from plugat.progress import OnProgress, Progress, ignore_progress
from plugat.task import Task
from plugat_attacks.catalogue import WITHOUT_SCORES
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.similarity import SentenceEncoder
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
from plugat_attacks.evaluation import feasibility, findings
from plugat_attacks.evaluation.figures import summarise, threshold_at_fpr
from plugat_attacks.evaluation.journal import Journal
from plugat_attacks.evaluation.ladder import build_ladder
from plugat_attacks.evaluation.record import Record
from plugat_attacks.evaluation.review import aim_for_curve, confidence_baseline
from plugat_attacks.evaluation.sample import BalancedSample, balanced
from plugat_attacks.evaluation.trial import Trials, ask_with_progress
from plugat_attacks.report.output import Report
from plugat_attacks.report.results import NO_REVIEW
from plugat_attacks.search.engine import Engine
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import Settings
from plugat_attacks.textattack import Referee
from plugat_attacks.victims.served import Served, served
from plugat_attacks.victims.victim import Reply, Victim, logits_of

if TYPE_CHECKING:
    from plugat.classifier import Classifier
    from plugat.plugin import Plugin


def evaluate(
    model: "Classifier | Mapping[str, Victim]",
    data: str | Path | Iterable[Example],
    *,
    plugin: "Plugin | None" = None,
    settings: Settings | None = None,
    columns: Columns | None = None,
    synonyms: Synonyms | MaskedLM | None = None,
    masked_lm: MaskedLM | None = None,
    encoder: SentenceEncoder | None = None,
    out: str | Path | None = None,
    data_name: str | None = None,
    offline_copy: "Classifier | None" = None,
    progress: OnProgress = ignore_progress,
) -> Report:
    """Attack a model, and the model with a plugin, on the same texts and each with a fresh search.

    In place of a model, give named victims: the first is the baseline and the last the subject.
    With `out`, the report is written to that folder, and attacks already finished there are not run again.
    `data_name` is what the report calls the data. By default it is the file's name.
    `offline_copy` is the model that the attack `transfer` searches on. By default it is the baseline.
    """
    settings = settings or Settings()
    victims, subject = _line_up(model, plugin, settings)
    base = next(iter(victims.values()))
    plugin = victims["plugin"].plugin if "plugin" in victims else None  # as transferred
    sources = Sources(
        synonyms or load_synonyms(),
        masked_lm or MaskedLM(),
        encoder or SentenceEncoder(),
        _attackers_guard(victims, subject, settings),
        _offline_copy(offline_copy, base, settings),
    )
    if isinstance(data, str | Path):
        data_name = data_name or Path(data).name
        data = read_examples(Path(data), base.task, columns=columns or Columns(), keep=settings.slice_by)

    with Referee() if settings.engine == "textattack" else nullcontext(Engine()) as engine:
        described = {name: engine.describe(name, settings, sources) for name in settings.attacks}
        clean, attacked, rows, unlabelled = _draw(data, base, settings, progress)
        folder = None if out is None else _make_folder(Path(out))
        journal = Journal(folder and folder / "journal.jsonl")
        trials = Trials(attacked, engine, settings, sources, journal, progress)
        records = {name: _observe(name, victim, clean, trials) for name, victim in victims.items()}
        if victims[subject].can_hold and not isinstance(model, Mapping):
            name = f"{next(iter(victims))}+confidence"
            records[name] = _observe(name, confidence_baseline(records, subject), clean, trials)

    attacks = {name: findings.attack_notes(description, plugin) for name, description in described.items()}
    baseline = next(iter(records.values()))
    reports = {
        name: summarise(record, baseline, settings, guessed=unlabelled > 0)
        for name, record in records.items()
    }
    warnings = list(findings.sample_warnings(clean, unlabelled))
    warnings += findings.setup_warnings(victims, subject, settings)
    warnings += [line for name, report in reports.items() for line in findings.victim_warnings(name, report)]
    warnings += findings.budget_warnings(reports, settings)
    warnings += findings.plugin_warnings(plugin, attacks) if plugin else ()
    report = Report(
        settings=settings,
        labels=base.task.labels,
        rows=rows,
        unlabelled=unlabelled,
        subject=subject,
        victims=reports,
        attacks=attacks,
        repairs=findings.repairs(clean, plugin),
        warnings=tuple(warnings),
        evasions=tuple(findings.evasions(records)),
        data_name=data_name,
        ladder=build_ladder(records, subject, settings),
    )
    if folder:
        report.save(folder)
    return report


def _line_up(
    model: "Classifier | Mapping[str, Victim]", plugin: "Plugin | None", settings: Settings
) -> tuple[dict[str, Victim], str]:
    """The victims by name, at the user's thresholds, and which of them would be deployed."""
    if isinstance(model, Mapping):
        if plugin or settings.watch or not model:
            raise InputError("A plugin or a watched label needs a model that plugat itself runs.")
        victims = dict(model)
    else:
        victims = {"base": served(model)}
        if plugin is not None:
            plugin = model.transfer(plugin) if settings.transfer else plugin
            victims["plugin"] = served(model, plugin)
        if settings.watch is not None:
            victims |= {f"{name}+watch": _watching(model, v.plugin, settings) for name, v in victims.items()}
    subject = list(victims)[-1]
    feasibility.require_plugin(settings, given=plugin is not None)
    if (
        plugin
        and isinstance(whole := victims[subject], Served)
        and whole.can_hold
        and (settings.attacks or settings.ablate)
    ):
        victims[NO_REVIEW] = whole.never_holding()  # the ladder shows what review adds
    if settings.ablate and plugin is not None and not isinstance(model, Mapping):
        parts = [part for part in plugin.parts if part not in plugin.suspecting]
        if len(parts) > 1:
            victims |= {f"{part} only": served(model, plugin.only(part)) for part in parts}
        if model.policy(plugin).harmful:
            victims["no watch"] = served(model, plugin.replace(watch=()))
    for victim in victims.values():
        settings.check(victim.task)
        if victim.task.labels != victims[subject].task.labels:
            raise InputError("Victims can be compared only if they have the same labels, in the same order.")
        if "gbda" in settings.attacks and not isinstance(victim, Served):
            raise InputError("gbda needs gradients, so a model that plugat itself runs.")
        if victim.shows == "verdicts":
            feasibility.require_no_scores(settings, victim.description)
    return {name: _under(v, settings.applied_to(v.task)) for name, v in victims.items()}, subject


def _offline_copy(model: "Classifier | None", base: Victim, settings: Settings) -> Victim | None:
    if "transfer" not in settings.attacks:
        return None
    if model is None and base.shows == "verdicts":
        raise InputError("transfer needs a copy of the server's base model. Give it with --model.")
    if model is not None and model.labels != base.task.labels:
        raise InputError(
            f"The copy for transfer must have the victim's labels, in order: {', '.join(base.task.labels)}."
        )
    return base if model is None else served(model)


def _under(victim: Victim, task: Task) -> Victim:
    return replace(victim, policy=replace(victim.policy, task=task))


def _attackers_guard(victims: Mapping[str, Victim], subject: str, settings: Settings) -> Guard | None:
    """Anyone can build a guard from plugat's source. The plugin's own stands in for it, if it is at hand."""
    if plugin := victims[subject].plugin:
        return plugin.guard
    is_needed = subject == "plugin" and any(attack in WITHOUT_SCORES for attack in settings.attacks)
    return Guard.build() if is_needed else None


def _watching(model: "Classifier", plugin: "Plugin | None", settings: Settings) -> Victim:
    from plugat.manifest import Manifest
    from plugat.plugin import Plugin

    assert settings.watch is not None
    if settings.window_tokens is not None:  # only a plugin can carry it
        plugin = plugin or Plugin(Manifest(model.base, model.labels))
        plugin = plugin.replace(window_tokens=settings.window_tokens)
    return served(model, plugin, watch=model.labels[model.task.index(settings.watch)])


def _draw(
    data: Iterable[Example], base: Victim, settings: Settings, progress: OnProgress
) -> tuple[list[Example], list[Example], int, int]:
    """The clean sample, the sample to attack, the rows read, and the clean texts that had no label."""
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
        victim = _under(victim, _at_fpr(victim.task, clean, replies, settings))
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


def _make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "journal.jsonl").touch()
    except OSError as error:
        raise InputError(f"Cannot write the report to {folder}: {error.strerror}.") from error
    return folder
