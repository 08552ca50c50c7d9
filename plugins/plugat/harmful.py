"""Which of a model's labels are harmful, where their names make that plain."""

import re

from plugat.task import Task

HARMLESS = frozenset({"ham", "benign", "safe", "harmless", "clean", "ok", "legit", "legitimate"})
# These mean "harmless" only beside the name of a harm. Beside "positive", "neutral" is a sentiment.
HARMLESS_BESIDE_A_HARM = frozenset({"neutral", "normal", "none", "neither", "other", "acceptable"})
HARM = re.compile("toxic|spam|hate|offens|abus|inject|jailbreak|harm|phish|scam|fraud|malicious|nsfw|unsafe")
DENIED_HARM = re.compile(f"(?:not|non|no)(?:{HARM.pattern})[a-z]*")
# Toxicity models that were trained against bias also say which groups a text mentions. A mention is no harm.
IDENTITIES = frozenset({
    "male", "female", "homosexualgayorlesbian", "christian", "jewish", "muslim", "black", "white",
    "psychiatricormentalillness",
})  # fmt: skip


def harmful_by_default(task: Task) -> tuple[int, ...]:
    """Every label of a multi-label head, or every label but the one that is plainly harmless.

    A model for sentiment or topics has none.
    """
    names = [re.sub("[^a-z]", "", label.lower()) for label in task.labels]
    plain = HARMLESS | HARMLESS_BESIDE_A_HARM if any(map(HARM.search, names)) else HARMLESS
    others = [at for at, name in enumerate(names) if name not in plain and not DENIED_HARM.fullmatch(name)]
    if task.multi_label:
        return tuple(at for at in others if names[at] not in IDENTITIES)
    return tuple(others) if len(others) == len(names) - 1 else ()
