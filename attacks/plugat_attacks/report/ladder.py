"""The ladder in plain words, for the page and the terminal."""

from plugat_attacks.report.results import Results

# The rungs that get a sentence. So does the highest that was measured.
_SUMMED_UP = ("one-try", "100-tries")


def question(report: Results) -> str:
    target = report.settings.to_label
    outcome = f"pass as {target}" if target else "get the wrong label"
    unseen = " without being sent to review" if report.victims[report.subject].review else ""
    return f"Of every 100 {_texts(report)}, how many {outcome}{unseen}? Lower is better."


def summary(report: Results) -> list[str]:
    """What the subject lets through, beside the baseline, and what its review costs."""
    assert report.ladder is not None
    subject, titles = report.victims[report.subject], report.ladder.victims
    if subject.collapsed:
        return []
    baseline, lines = next(iter(titles)), []
    measured = [rung for rung in report.ladder.rungs[1:] if rung.through]
    for rung in measured:
        if rung.name not in _SUMMED_UP and rung is not measured[-1]:
            continue
        through = {name: round(100 * rate.value) for name, rate in rung.through.items()}
        line = (
            f"If the attacker has {rung.title[0].lower()}{rung.title[1:]}, the {titles[report.subject]} "
            f"lets {through[report.subject]} of every 100 {_texts(report)} through."
        )
        if baseline != report.subject:
            line += f" The {titles[baseline]} lets {through[baseline]} through."
        lines.append(line)
    if subject.review:
        lines.append(f"The price is that {subject.review.reviewed.value:.1%} of honest texts go to review.")
    return lines


def _texts(report: Results) -> str:
    return f"{report.settings.from_label} texts" if report.settings.from_label else "texts"
