"""Line up the victims, and evaluate them as filters or by their accuracy."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from plugat.classifier import Classifier
from plugat.data import Columns, read_examples
from plugat.errors import InputError
from plugat.example import Example
from plugat.guard import Guard
from plugat.plugin import Plugin
from plugat.progress import OnProgress, ignore_progress
from plugat_attacks.catalogue import ATTACKS, WITHOUT_SCORES
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.similarity import SentenceEncoder
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
from plugat_attacks.evaluation import feasibility
from plugat_attacks.evaluation.accuracy import report_accuracy
from plugat_attacks.evaluation.filters import evaluate_filter
from plugat_attacks.evaluation.trial import Setup
from plugat_attacks.report.accuracy_report import Report
from plugat_attacks.report.filter_report import FilterReport
from plugat_attacks.report.results import NO_REVIEW
from plugat_attacks.settings import Settings
from plugat_attacks.victims.served import Served, served
from plugat_attacks.victims.victim import Victim


def evaluate(
    model: Classifier | Mapping[str, Victim],
    data: str | Path | Iterable[Example],
    *,
    plugin: Plugin | None = None,
    live: Plugin | None = None,
    settings: Settings | None = None,
    columns: Columns | None = None,
    synonyms: Synonyms | MaskedLM | None = None,
    masked_lm: MaskedLM | None = None,
    encoder: SentenceEncoder | None = None,
    out: str | Path | None = None,
    data_name: str | None = None,
    plugin_name: str | None = None,
    offline_copy: Classifier | None = None,
    progress: OnProgress = ignore_progress,
) -> Report | FilterReport:
    """Attack a model, and the model with a plugin, on the same texts and each with a fresh search.

    A filter, which is a model with a harmful label, gets a FilterReport. `live` is the plugin in use now.
    In place of a model, give named victims: the first is the baseline and the last the subject.
    With `out`, the report is written to that folder, and attacks already finished there are not run again.
    `data_name` and `plugin_name` are what the report calls those. A file's name is the default for the data.
    `offline_copy` is the model that attackers study in private. By default it is the baseline.
    """
    settings = settings or Settings()
    feasibility.require_plugin(settings, given=plugin is not None)
    if isinstance(model, Classifier):
        victims = _served_victims(model, plugin, live, settings)
    elif plugin or live or not model:
        raise InputError("A plugin needs a model that plugat itself runs.")
    else:
        victims = dict(model)
    subject = list(victims)[-1]
    victims = _comparable(victims, subject, settings)
    base = next(iter(victims.values()))
    is_filter = settings.measures_filter(base.policy)
    settings = settings.for_model(base.policy, base.shows)
    if plugin and isinstance(whole := victims[subject], Served):
        victims |= _ablations(whole, settings, is_filter=is_filter)
    for victim in victims.values():
        feasibility.check_victim(victim, settings)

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
    journal = None if out is None else _start_journal(Path(out))
    setup = Setup(settings, sources, journal, progress)
    report: Report | FilterReport
    if is_filter:
        report = evaluate_filter(victims, subject, data, setup)
    else:
        holds = plugin is not None and victims[subject].can_hold
        report = report_accuracy(victims, subject, data, setup, with_confidence=holds)
    report = replace(report, data_name=data_name, plugin_name=plugin_name)
    if out is not None:
        report.save(Path(out))
    return report


def evaluate_accuracy(
    model: Classifier | Mapping[str, Victim],
    data: str | Path | Iterable[Example],
    *,
    settings: Settings,
    **options: Any,
) -> Report:
    """`evaluate`, for a caller that reads accuracies whatever the model is."""
    report = evaluate(model, data, settings=replace(settings, accuracy=True), **options)
    assert isinstance(report, Report)
    return report


def _served_victims(
    model: Classifier, plugin: Plugin | None, live: Plugin | None, settings: Settings
) -> dict[str, Victim]:
    """The last is the one that would be deployed."""
    victims: dict[str, Victim] = {"base": served(model)}
    if live is not None:
        if plugin is None:
            raise InputError(
                "A live version is set beside a new plugin. To measure it alone, give it as the plugin."
            )
        victims["live"] = served(model, live)
    if plugin is not None:
        plugin = model.transfer(plugin) if settings.transfer else plugin
        victims["plugin"] = served(model, plugin)
    return victims


def _comparable(victims: Mapping[str, Victim], subject: str, settings: Settings) -> dict[str, Victim]:
    """The victims at the user's thresholds, and all with the subject's harmful labels."""
    policy = victims[subject].policy
    for victim in victims.values():
        settings.check(victim.task)
        if victim.task.labels != policy.task.labels:
            raise InputError("Victims can be compared only if they have the same labels, in the same order.")
    harmful = settings.watching(policy).harmful
    return {
        name: each.with_policy(task=settings.applied_to(each.task), harmful=harmful)
        for name, each in victims.items()
    }


def _ablations(whole: Served, settings: Settings, *, is_filter: bool) -> dict[str, Victim]:
    """The plugin with parts left out. A report of accuracy always shows what review adds."""
    assert whole.plugin is not None
    victims: dict[str, Victim] = {}
    if whole.can_hold and (settings.ablate or (settings.attacks and not is_filter)):
        victims[NO_REVIEW] = whole.without(*whole.plugin.suspecting)
    if settings.ablate and whole.plugin.early_exit:
        victims["no early exit"] = whole.without("early_exit")
    parts = [part for part in whole.plugin.parts if part not in (*whole.plugin.suspecting, "early_exit")]
    if settings.ablate and len(parts) > 1:
        for part in parts:
            alone = served(whole.model, whole.plugin.only(part))
            victims[f"{part} only"] = alone.with_policy(
                task=settings.applied_to(alone.task), harmful=whole.policy.harmful
            )
    return victims


def _offline_copy(model: Classifier | None, base: Victim, settings: Settings) -> Victim | None:
    if model is not None and model.labels != base.task.labels:
        raise InputError(f"The copy must have the victim's labels, in order: {', '.join(base.task.labels)}.")
    if model is not None:
        return served(model).with_policy(harmful=base.policy.harmful)
    if base.shows == "verdicts" and "transfer" in settings.attacks:
        raise InputError("transfer needs a copy of the server's base model. Give it with --model.")
    return None if base.shows == "verdicts" else base


def _attackers_guard(victims: Mapping[str, Victim], subject: str, settings: Settings) -> Guard | None:
    """Anyone can build a guard from plugat's source. The plugin's own stands in for it, if it is at hand."""
    if plugin := victims[subject].plugin:
        return plugin.guard
    is_needed = subject == "plugin" and any(
        name in WITHOUT_SCORES and not ATTACKS[name].edits for name in settings.attacks
    )
    return Guard.build() if is_needed else None


def _start_journal(folder: Path) -> Path:
    journal = folder / "journal.jsonl"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        journal.touch()
    except OSError as error:
        raise InputError(f"Cannot write the report to {folder}: {error.strerror}.") from error
    return journal
