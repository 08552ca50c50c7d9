"""The ladder in plain words, for the page and the terminal."""

from plugat_attacks.report.results import Results

# The most that may get through for each verdict on a rung.
_GRADES = (
    (0.1, "stops at least 9 in 10 texts"),
    (0.5, "stops at least half of the texts"),
    (1.0, "stops fewer than half of the texts"),
)


def question(report: Results) -> str:
    source, target = report.settings.from_label, report.settings.to_label
    texts = f"{source} texts" if source else "texts"
    outcome = f"pass as {target}" if target else "get the wrong label"
    unseen = " without being sent to review" if report.victims[report.subject].review else ""
    return f"Of every 100 {texts}, how many {outcome}{unseen}? Lower is better."


def summary(report: Results) -> list[str]:
    """What the subject is safe from, and what its review costs."""
    assert report.ladder is not None
    subject, title = report.victims[report.subject], report.ladder.victims[report.subject]
    if subject.collapsed:
        return []
    attackers: dict[str, list[str]] = {words: [] for _, words in _GRADES}
    for rung in report.ladder.rungs[1:]:
        if rate := rung.through.get(report.subject):
            words = next(words for most, words in _GRADES if rate.value <= most)
            attackers[words].append(rung.title[0].lower() + rung.title[1:])
    name = "base model" if title == "base" else title
    lines = [
        f"The {name} {words} from an attacker who has {_either(found)}."
        for words, found in attackers.items()
        if found
    ]
    if subject.review:
        lines.append(f"The price is that {subject.review.reviewed.value:.1%} of honest texts go to review.")
    return lines


def _either(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} or {items[-1]}"
