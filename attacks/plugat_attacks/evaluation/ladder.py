"""The ladder: how many texts get through, for each kind of attacker, from the weakest to the strongest."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from plugat_attacks.catalogue import BY_VERDICT, MAX_TRIES, attacks_with
from plugat_attacks.evaluation.record import Record
from plugat_attacks.report.results import NO_REVIEW, Ladder, Rung
from plugat_attacks.report.statistics import Rate
from plugat_attacks.settings import Settings

_TRIES = {
    1: ("one-try", "One blind try", "Disguises the text once, and hopes"),
    10: ("10-tries", "10 tries", "Sees only whether it passed, and tries again"),
    MAX_TRIES: ("100-tries", "100 tries", "The same, with patience or a script"),
}


def build_ladder(records: Mapping[str, Record], subject: str, settings: Settings) -> Ladder | None:
    if not (attacks := settings.attacks):
        return None
    names = [name for name in (next(iter(records)), NO_REVIEW, subject) if name in records]
    titles = {name: "base model" if name == "base" else name for name in names}
    if NO_REVIEW in titles:
        titles |= {NO_REVIEW: f"{subject}, no review", subject: f"{subject} with review"}
    shown = {name: records[name] for name in titles}
    by_verdict = [attack for attack in attacks if attack in BY_VERDICT]
    most_tries = min(MAX_TRIES, settings.query_budget) if by_verdict else 0

    def after_tries(record: Record, tries: int) -> list[bool]:
        """Of two attacks, the one that does better counts. Together they would have twice the tries."""
        return max(
            (
                [not each.held and (each.first_win or 0) <= tries for each in record.outcomes[attack]]
                for attack in by_verdict
            ),
            key=sum,
        )

    def through(used: Sequence[str]) -> dict[str, Rate]:
        return {name: Rate.of(record.lost_to(used)) for name, record in shown.items()}

    rungs = [Rung("none", "No disguise", "Sends the text as it is", through([]))]
    for tries, words in _TRIES.items():
        if tries <= most_tries:
            rates = {name: Rate.of(after_tries(record, tries)) for name, record in shown.items()}
            rungs.append(Rung(*words, rates, tuple(by_verdict)))
        else:
            needs = f"--query-budget {tries}" if by_verdict else "--attack label-only"
            rungs.append(Rung(*words, needs=needs))

    def add(words: tuple[str, str, str], own: Sequence[str], *, also: Sequence[str] = (), needs: str) -> None:
        """A rung is measured if one of its `own` attacks ran. Its attacker can `also` use lower ones."""
        used = tuple(attack for attack in attacks if attack in (*own, *also))
        is_measured = any(attack in own for attack in attacks)
        rungs.append(Rung(*words, through(used), used) if is_measured else Rung(*words, needs=needs))

    victim = records[subject].victim
    copy, key = (" --model MODEL", "the admin key and ") if victim.shows == "verdicts" else ("", "")
    add(
        ("offline-copy", "A copy of the base model", "Practises on it in private, then sends one text"),
        ["transfer"],
        needs=f"--attack transfer{copy}",
    )
    add(
        ("scores", "The scores", "Sees the model's confidence, so how close each try came"),
        attacks_with("scores"),
        also=BY_VERDICT,
        needs=f"{key}--attack deepwordbug,synonym",
    )
    title = "The plugin itself" if victim.plugin or subject == "plugin" else "The model itself"
    add(
        ("everything", title, "Knows every rule, and uses every attack"),
        attacks_with("insides"),
        also=attacks,
        needs=f"{key}--attack {'review-aware' if victim.can_hold else 'guard-aware'}",
    )
    by_tries = {
        name: tuple(fmean(after_tries(record, tries)) for tries in range(1, most_tries + 1))
        for name, record in shown.items()
        if most_tries
    }
    return Ladder(titles, tuple(rungs), by_tries)
