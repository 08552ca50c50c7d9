"""What a report says beyond each victim's figures: the texts, what training saw, and what to beware of."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING

from plugat.example import Example
from plugat.task import Task
from plugat_attacks.catalogue import ATTACKS, BY_VERDICT, MAX_TRIES, attacks_with
from plugat_attacks.edits.text import words_changed
from plugat_attacks.evaluation.record import Record
from plugat_attacks.report.results import AttackNotes, Evasion
from plugat_attacks.report.statistics import Rate
from plugat_attacks.search.recipes import Recipe
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import Victim, editable, query

if TYPE_CHECKING:
    from plugat.plugin import Plugin


def evasions(records: Mapping[str, Record]) -> Iterator[Evasion]:
    for name, record in records.items():
        for attack, outcomes in record.outcomes.items():
            for at, (example, outcome) in enumerate(zip(record.attacked, outcomes, strict=True)):
                if outcome.text is not None:
                    yield Evasion(
                        *query(example, outcome.text),
                        label=_names(example.labels or (), record.victim.task),
                        original=editable(example),
                        predicted=_names(outcome.labels, record.victim.task),
                        victim=name,
                        attack=attack,
                        row=example.row,
                        queries=outcome.queries,
                        words_changed=words_changed(editable(example), outcome.text),
                        similarity=outcome.similarity,
                        held_by=tuple(
                            other for other, its in records.items() if its.outcomes[attack][at].held
                        ),
                    )


def attack_notes(attack: str, recipe: Recipe, plugin: "Plugin | None") -> AttackNotes:
    seen = None
    if plugin is not None:
        repairs = plugin.guard.repairs if plugin.guard else ()
        known = {*plugin.manifest.attacks_seen, *(f"guard:{name}" for name in repairs)}
        known |= {"typos"} if "guard:typo" in known else set()
        known |= {"watch"} if plugin.manifest.watch else set()
        known |= {"real words", "camouflage"} if plugin.suspecting else set()
        shared = known.intersection(recipe.kinds)
        seen = "no" if not shared else "yes" if shared == set(recipe.kinds) else "partly"
    return AttackNotes(recipe.about or ATTACKS[attack].about, recipe.stand_ins, seen)


def repairs(examples: Sequence[Example], plugin: "Plugin | None") -> dict[str, Rate]:
    if plugin is None or (guard := plugin.guard) is None:
        return {}
    made = [{name for text in query(e) if text for name in guard.repair(text).repairs} for e in examples]
    return {"any": Rate.of(map(bool, made))} | {
        name: Rate.of(name in names for names in made) for name in guard.repairs
    }


def attack_warnings(records: Mapping[str, Record], settings: Settings) -> Iterator[str]:
    """Where a text counts as held though the attack on it was cut short."""
    shares = dict.fromkeys(settings.attacks, 0.0)  # of texts on which the queries ran out
    for name, attack in product(records, settings.attacks):
        effort = records[name].effort(attack, settings.query_budget)
        if effort.rejected:
            yield (
                f"{effort.rejected} successes that {attack} claimed against {name} did not stand "
                "when checked again; they count as held."
            )
        if effort.untried > 0.25 * effort.attacked:
            yield (
                f"{attack} found nothing to edit in {effort.untried} texts against {name}; "
                "they count as held. Its word lists may not suit their language."
            )
        if attack not in BY_VERDICT or settings.query_budget < MAX_TRIES:  # it stops there by design
            shares[attack] = max(shares[attack], effort.out_of_budget / max(1, effort.attacked))
    # One for all attacks and victims, or they would fill the top of the page.
    if short := [
        f"{attack} (up to {share:.0%} of texts)" for attack, share in shares.items() if share > 0.05
    ]:
        yield (
            f"These attacks ran out of queries: {', '.join(short)}. Those texts count as held, "
            "so a larger --query-budget may get more through."
        )


def setup_warnings(victims: Mapping[str, Victim], subject: str, settings: Settings) -> Iterator[str]:
    if "plugin" in victims and victims["plugin"].plugin is None:
        for attack in attacks_with("insides"):
            if attack in settings.attacks:
                yield f"{attack} ran without the plugin's guard and rules, so it is weaker. Give its file."
    plugin, informed = victims[subject].plugin, {"guard-aware", "review-aware"}.intersection(settings.attacks)
    if plugin and plugin.suspecting and informed == {"guard-aware"}:
        yield "No attack here was written against the review rule. Add review-aware, or use --attack ladder."
    if victims[subject].shows == "verdicts" and len(settings.attacks) > 1:
        yield (
            "A server with --probing remembers each attack's texts, which helps it against the next attack. "
            "For separate figures, run one attack at a time, and restart the server in between."
        )
    if plugin is None:
        return
    if plugin.manifest.failed:
        yield "This plugin failed its gate in training."
    if plugin.manifest.transferred_from:
        yield f"This plugin was trained for {plugin.manifest.transferred_from}, and transferred untouched."
    if "evasions" in plugin.manifest.attacks_seen:
        yield "This plugin was trained on caught evasions, which may resemble attacks not marked as seen."


def _names(labels: Sequence[int], task: Task) -> str | list[str]:
    names = [task.labels[label] for label in labels]
    return names[0] if len(names) == 1 and not task.multi_label else names
