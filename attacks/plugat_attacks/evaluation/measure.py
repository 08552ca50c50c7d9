"""Measure a filter as its owner does: what passes it, and what honest users pay."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from plugat.errors import InputError
from plugat.example import Example
from plugat.progress import OnProgress, ignore_progress
from plugat.task import logit
from plugat_attacks.catalogue import ATTACKS
from plugat_attacks.edits.sources import Sources
from plugat_attacks.evaluation import findings
from plugat_attacks.evaluation.feasibility import check_victim
from plugat_attacks.evaluation.figures import threshold_at_fpr
from plugat_attacks.evaluation.trial import Outcome, Trials, ask_with_progress, open_trials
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
    Measurement,
)
from plugat_attacks.report.statistics import Rate
from plugat_attacks.settings import Settings
from plugat_attacks.victims.clients import acting_on_scores, harmful_odds
from plugat_attacks.victims.served import Served, served
from plugat_attacks.victims.victim import Reply, Victim, editable

Texts = Sequence[str | Example]

MAX_FILLERS = 500


@dataclass(frozen=True)
class _Observed:
    victim: Victim
    outcomes: Mapping[str, Sequence[Outcome]]  # PLAIN, and each attack
    covered: Figure | None
    honest: Mapping[str, Sequence[Reply]]
    at_false_alarm_rate: AtFalseAlarmRate | None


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
) -> Measurement:
    """Each victim's three figures, on the same texts and with differences from the first victim.

    `slices` are more honest texts by name, and `filler` is the honest text that attackers add. Both are those
    that ship with plugat by default. `settings` choose the attacks, and how many of the harmful and of the
    honest texts are drawn. Attacks that are already in the `journal` file are not run again.
    """
    base = next(iter(victims.values()))
    settings = replace((settings or Settings()).for_filter(base.shows), from_label=None, to_label=None)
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
    honest_by_name = {OWN: _drawn(honest, settings.clean_samples, settings.seed)}
    honest_by_name |= {name: _drawn(texts, None, settings.seed) for name, texts in named.items()}
    honest_by_name = {name: examples for name, examples in honest_by_name.items() if examples}
    sources = sources or Sources()
    sources = replace(sources, copy=sources.copy or _copy_of(base))
    if any(ATTACKS[name].edits and ATTACKS[name].family != "disguises" for name in settings.attacks):
        offered = sources.filler if filler is None else filler
        sources = replace(sources, filler=_usable_filler(offered, sources.copy, progress))

    with open_trials(attacked, settings, sources, journal, progress) as trials:
        observed = {name: _observe(name, victim, honest_by_name, trials) for name, victim in victims.items()}

    figures: dict[str, Figures] = {}
    for name, each in observed.items():
        figures[name] = _figures(each, baseline=next(iter(figures.values()), None))
    outcomes = {name: each.outcomes for name, each in observed.items()}
    return Measurement(
        victims=figures,
        harmful_labels=base.policy.harmful_names,
        attacks=settings.attacks,
        evasions=tuple(findings.evasions(outcomes, attacked, base.task)),
        false_alarms=tuple(_false_alarms(observed, honest_by_name)),
        warnings=tuple(findings.attack_warnings(outcomes, settings)),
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


def _observe(name: str, victim: Victim, honest: Mapping[str, Sequence[Example]], trials: Trials) -> _Observed:
    settings = trials.settings

    def ask(examples: Sequence[Example], texts: str) -> list[Reply]:
        return ask_with_progress(victim, examples, f"{texts} on {name}", trials.progress)

    check_victim(victim, settings)
    cut, remove_at = None, settings.remove_at
    if OWN in honest and victim.shows != "verdicts":
        threshold = threshold_at_fpr(harmful_odds(victim.policy, ask(honest[OWN], OWN)), settings.fpr)
        replies = ask(trials.examples, "harmful texts")
        cut = AtFalseAlarmRate(
            threshold, Rate.of(harmful_odds(victim.policy, replies) < logit(threshold)) if replies else None
        )
        remove_at = threshold if settings.at_fpr else remove_at
    if remove_at or settings.hold_at:
        victim = acting_on_scores(victim, remove_at=remove_at, hold_at=settings.hold_at)
        check_victim(victim, settings)

    honest_replies = {slice_name: ask(examples, slice_name) for slice_name, examples in honest.items()}
    replies = ask(trials.examples, "harmful texts")
    plain = trials.before(victim, replies)
    outcomes = {attack: trials.run(name, victim, attack, plain) for attack in settings.attacks}
    passed_as_typed = [
        outcome if outcome.held else replace(outcome, text=editable(example))
        for outcome, example in zip(plain, trials.examples, strict=True)
    ]
    outcomes = {PLAIN: passed_as_typed, **outcomes} if plain else {}
    return _Observed(victim, outcomes, _covered(victim, replies), honest_replies, cut)


def _covered(victim: Victim, replies: Sequence[Reply]) -> Figure | None:
    verdicts = [reply.verdict for reply in replies if reply.verdict]
    if not (verdicts and victim.plugin and victim.plugin.spans):
        return None
    return Figure.of([any(span.is_guaranteed for span in each.spans) for each in verdicts], None)


def _figures(observed: _Observed, baseline: Figures | None) -> Figures:
    def passing_any(tests: Sequence[str]) -> list[bool]:
        by_text = zip(*(observed.outcomes[test] for test in tests), strict=True)
        return [not all(outcome.held for outcome in outcomes) for outcomes in by_text]

    attacks = [test for test in observed.outcomes if test != PLAIN]
    groups = {test: [test] for test in observed.outcomes} | ({ANY: attacks} if attacks else {})
    families = {
        ATTACKS[name].family: [each for each in attacks if ATTACKS[each].family == ATTACKS[name].family]
        for name in attacks
    }
    return Figures(
        description=observed.victim.description,
        passing={
            name: Figure.of(passing_any(tests), baseline.passing[name] if baseline else None)
            for name, tests in groups.items()
        },
        passing_by_family={
            name: Figure.of(passing_any(tests), baseline.passing_by_family[name] if baseline else None)
            for name, tests in families.items()
        },
        covered=observed.covered,
        honest={
            name: _honest_figures(observed.victim, replies, baseline.honest[name] if baseline else None)
            for name, replies in observed.honest.items()
        },
        at_false_alarm_rate=observed.at_false_alarm_rate,
    )


def _honest_figures(
    victim: Victim, replies: Sequence[Reply], baseline: HonestFigures | None
) -> HonestFigures:
    flagged = [victim.policy.flags(reply.labels) for reply in replies]
    stopped = [is_flagged or reply.is_held for is_flagged, reply in zip(flagged, replies, strict=True)]
    held = [is_stopped and not is_flagged for is_stopped, is_flagged in zip(stopped, flagged, strict=True)]
    return HonestFigures(
        Figure.of(flagged, baseline.flagged if baseline else None),
        Figure.of(held, baseline.held if baseline else None),
        Figure.of(stopped, baseline.stopped if baseline else None),
    )


def _false_alarms(
    observed: Mapping[str, _Observed], honest: Mapping[str, Sequence[Example]]
) -> Iterator[FalseAlarm]:
    for name, each in observed.items():
        for slice_name, examples in honest.items():
            for example, reply in zip(examples, each.honest[slice_name], strict=True):
                is_flagged = each.victim.policy.flags(reply.labels)
                if is_flagged or reply.is_held:
                    yield FalseAlarm(name, slice_name, editable(example), not is_flagged, reply.explanation)
