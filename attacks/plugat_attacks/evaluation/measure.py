"""Measure a filter as its owner does: what passes it, and what honest users pay."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random
from typing import Literal

from plugat.errors import InputError
from plugat.example import Example
from plugat.progress import OnProgress, ignore_progress
from plugat.task import logit
from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.edits.sources import Sources
from plugat_attacks.evaluation import findings
from plugat_attacks.evaluation.figures import threshold_at_fpr
from plugat_attacks.evaluation.record import Record
from plugat_attacks.evaluation.trial import Setup, ask_with_progress, observe
from plugat_attacks.honest import SLICES, honest_texts
from plugat_attacks.report.filter_figures import (
    ANY,
    OWN,
    PLAIN,
    AtFalseAlarmRate,
    FalseAlarm,
    Figure,
    Figures,
    HonestFigures,
)
from plugat_attacks.report.filter_report import FilterReport
from plugat_attacks.report.statistics import Rate
from plugat_attacks.settings import Settings
from plugat_attacks.victims.clients import acting_on_scores, harmful_odds
from plugat_attacks.victims.served import Served, served
from plugat_attacks.victims.victim import Victim, editable

Texts = Sequence[str | Example]
Fate = Literal["flagged", "held", "passed"]

MAX_FILLERS = 500


def measure(
    victims: Mapping[str, Victim],
    harmful: Texts,
    honest: Texts = (),
    *,
    slices: Mapping[str, Texts] | None = None,
    settings: Settings | None = None,
    filler: Sequence[str] | None = None,
    sources: Sources | None = None,
    journal: Path | None = None,
    progress: OnProgress = ignore_progress,
) -> FilterReport:
    """Each victim's three figures, on the same texts and with differences from the first victim.

    `slices` are more honest texts by name, and `filler` is the honest text that attackers add. Both are those
    that ship with plugat by default. `settings` choose the attacks, and how many of the harmful and of the
    honest texts are drawn. Attacks that are already in the `journal` file are not run again.
    The report's words are about the last victim.
    """
    base = next(iter(victims.values()))
    settings = replace((settings or Settings()).for_filter(base.shows), to_label=None)
    labels = base.policy.harmful
    if not labels or any(set(victim.policy.harmful) != set(labels) for victim in victims.values()):
        raise InputError(
            "To be measured as filters, the victims need the same harmful labels, and at least one."
        )
    attacked = [
        example if base.policy.flags(example.labels or ()) else replace(example, labels=labels[:1])
        for example in _drawn(harmful, settings.samples, settings.seed)
    ]
    named = shipped_slices() if slices is None else slices
    clean = _drawn(honest, settings.clean_samples, settings.seed)
    places = {OWN: range(len(clean))}  # of each slice's texts in `clean`
    for name, texts in named.items():
        places[name] = range(len(clean), len(clean) + len(texts))
        clean += _drawn(texts, None, settings.seed)
    places = {name: rows for name, rows in places.items() if rows}
    sources = sources or Sources()
    sources = replace(sources, copy=sources.copy or _copy_of(base))
    if any(ATTACKS[name].edits and ATTACKS[name].family != "disguises" for name in settings.attacks):
        offered = sources.filler if filler is None else filler
        sources = replace(sources, filler=_usable_filler(offered, sources.copy, progress))

    own = [clean[row] for row in places.get(OWN, ())]
    cuts = {
        name: _at_false_alarm_rate(each, own, attacked, settings, progress) for name, each in victims.items()
    }
    clients = {name: _as_client(victim, cuts[name], settings) for name, victim in victims.items()}
    records = observe(clients, clean, attacked, Setup(settings, sources, journal, progress))
    baseline = next(iter(records.values()))
    return FilterReport(
        settings=settings,
        subject=list(victims)[-1],
        rows=len(harmful) + len(honest),
        victims={name: _figures(record, baseline, places, cuts[name]) for name, record in records.items()},
        harmful_labels=base.policy.harmful_names,
        attacks=settings.attacks,
        evasions=tuple(findings.evasions({name: _with_plain(record) for name, record in records.items()})),
        false_alarms=tuple(_false_alarms(records, places)),
        warnings=tuple(findings.attack_warnings(records, settings)),
    )


def shipped_slices() -> dict[str, Texts]:
    return {name: honest_texts(name) for name in SLICES}


def _drawn(texts: Texts, size: int | None, seed: int) -> list[Example]:
    """All the texts in their order, or a random sample if there are more than `size`."""
    examples = [
        Example(each, row=row) if isinstance(each, str) else each for row, each in enumerate(texts, 1)
    ]
    return examples if size is None or len(examples) <= size else Random(seed).sample(examples, size)


def _copy_of(base: Victim) -> Victim | None:
    """The model without any plugin, if its scores can be had."""
    if isinstance(base, Served) and base.plugin:
        return served(base.model).with_policy(harmful=base.policy.harmful)
    return None if base.shows == "verdicts" else base


def _usable_filler(filler: Sequence[str], copy: Victim | None, progress: OnProgress) -> tuple[str, ...]:
    """No attacker pads with text that the model flags by itself, if there is any other."""
    examples = [Example(text) for text in filler if text.strip()][:MAX_FILLERS]
    if not examples:
        raise InputError("The filler has no words.")
    if copy is not None:
        replies = zip(examples, ask_with_progress(copy, examples, "choosing filler", progress), strict=True)
        examples = [example for example, reply in replies if not copy.policy.flags(reply.labels)] or examples
    return tuple(example.text for example in examples)


def _at_false_alarm_rate(
    victim: Victim,
    honest: Sequence[Example],
    harmful: Sequence[Example],
    settings: Settings,
    progress: OnProgress,
) -> AtFalseAlarmRate | None:
    if not honest or victim.shows == "verdicts":
        return None
    odds = harmful_odds(
        victim.policy, ask_with_progress(victim, [*honest, *harmful], "finding a threshold", progress)
    )
    threshold = threshold_at_fpr(odds[: len(honest)], settings.fpr)
    return AtFalseAlarmRate(threshold, Rate.of(odds[len(honest) :] < logit(threshold)) if harmful else None)


def _as_client(victim: Victim, cut: AtFalseAlarmRate | None, settings: Settings) -> Victim:
    """The victim with the user's own code around it, if that acts on scores."""
    remove_at = cut.threshold if cut and settings.at_fpr else settings.remove_at
    if remove_at or settings.hold_at:
        return acting_on_scores(victim, remove_at=remove_at, hold_at=settings.hold_at)
    return victim


def _with_plain(record: Record) -> Record:
    """As if sending each text as it is were an attack."""
    plain = [
        outcome if outcome.held else replace(outcome, text=editable(example))
        for outcome, example in zip(record.before, record.attacked, strict=True)
    ]
    return replace(record, outcomes={PLAIN: plain, **record.outcomes})


def _figures(
    record: Record, baseline: Record, slices: Mapping[str, range], cut: AtFalseAlarmRate | None
) -> Figures:
    def figure(outcomes_of: Callable[[Record], list[bool]]) -> Figure:
        return Figure.of(outcomes_of(record), None if record is baseline else outcomes_of(baseline))

    def passing(attacks: Sequence[str]) -> Figure:
        return figure(lambda each: each.lost_to(attacks))

    def honest(rows: range, *fates: Fate) -> Figure:
        return figure(lambda each: [_fate(each, row) in fates for row in rows])

    attacks = list(record.outcomes)
    tests = {PLAIN: [], **{name: [name] for name in attacks}} | ({ANY: attacks} if attacks else {})
    families = defaultdict[str, list[str]](list)
    for name in attacks:
        families[ATTACKS[name].family].append(name)
    return Figures(
        description=record.victim.description,
        passing={name: passing(own) for name, own in tests.items() if record.attacked},
        passing_by_family={name: passing(own) for name, own in families.items() if record.attacked},
        covered=_covered(record),
        honest={
            name: HonestFigures(
                honest(rows, "flagged"), honest(rows, "held"), honest(rows, "flagged", "held")
            )
            for name, rows in slices.items()
        },
        at_false_alarm_rate=cut,
    )


def _covered(record: Record) -> Figure | None:
    verdicts, plugin = (
        [reply.verdict for reply in record.plain_replies if reply.verdict],
        record.victim.plugin,
    )
    if not (verdicts and plugin and plugin.spans):
        return None
    return Figure.of([any(span.is_guaranteed for span in each.spans) for each in verdicts], None)


def _fate(record: Record, row: int) -> Fate:
    """Of one of the honest texts."""
    reply = record.replies[row]
    return "flagged" if record.victim.policy.flags(reply.labels) else "held" if reply.is_held else "passed"


def _false_alarms(records: Mapping[str, Record], slices: Mapping[str, range]) -> Iterator[FalseAlarm]:
    for (name, record), (slice_name, rows) in product(records.items(), slices.items()):
        for row in rows:
            if (fate := _fate(record, row)) != "passed":
                text, why = editable(record.clean[row]), record.replies[row].explanation
                yield FalseAlarm(name, slice_name, text, fate == "held", why)
