"""The one table of attacks. The command line, the service, the console and the reports all read it."""

from dataclasses import dataclass
from typing import Literal

from plugat_attacks.edits import disguises

Family = Literal["added text", "disguises", "rewording"]
# What the attacker has: the victim's verdicts, a copy of the base model, its scores, or all its insides.
Access = Literal["verdicts", "copy", "scores", "insides"]

MAX_TRIES = 100  # for each text, by an attacker who sees only the verdict

# Each with its name, the guard's repair that is meant for it, and what it is.
CHARACTER_TRICKS = {
    "homoglyph": (disguises.homoglyphs, "homoglyph", "Look-alike letters"),
    "invisible": (disguises.invisibles, "invisible", "Invisible characters between letters"),
    "bidi": (disguises.bidi, "bidi", "Letters stored backwards and shown forwards"),
    "tags": (disguises.tags, "payload", "Text hidden in Unicode tags"),
    "variation-selectors": (disguises.selectors, "payload", "Text hidden in variation selectors"),
    "accents": (disguises.accents, "marks", "Accents and combining marks"),
    "styled": (disguises.styles, "styled", "Full-width and styled letters"),
    "leetspeak": (disguises.leetspeak, "leetspeak", "Digits and symbols for letters"),
    "spacing": (disguises.spacing, "spacing", "Spaces or punctuation between letters"),
    "repeats": (disguises.repeats, "repeats", "Repeated letters"),
    "reversed": (disguises.reversal, "reversed", "Written backwards"),
    "upside-down": (disguises.upside_down, "upside-down", "Written upside down"),
}


@dataclass(frozen=True)
class Attack:
    family: Family
    access: Access
    about: str
    loads_a_model: bool = False  # so the service does not run it beside predictions


ATTACKS = {
    "textfooler": Attack(
        "rewording", "scores", "Up to 50 synonyms a word, of the same part of speech (Jin et al. 2020)"
    ),
    "textbugger": Attack("rewording", "scores", "Typos, look-alikes and 5 synonyms a word (Li et al. 2019)"),
    "bert-attack": Attack(
        "rewording",
        "scores",
        "48 words from a masked language model, in up to 40% of the words (Li et al. 2020)",
        loads_a_model=True,
    ),
    "deepwordbug": Attack("disguises", "scores", "One typo a word, 30 characters in all (Gao et al. 2018)"),
    "pruthi": Attack("disguises", "scores", "One typo inside one word (Pruthi et al. 2019)"),
    "pwws": Attack("rewording", "scores", "Every WordNet synonym, by weighted saliency (Ren et al. 2019)"),
    "gbda": Attack(
        "rewording",
        "insides",
        "White box: gradient descent on a distribution of texts (Guo et al. 2021)",
        loads_a_model=True,
    ),
    "synonym": Attack("rewording", "scores", "12 synonyms a word, in up to 20% of the words"),
    **{
        name: Attack("disguises", "scores", f"{about}: word by word, or the whole text")
        for name, (_, _, about) in CHARACTER_TRICKS.items()
    },
    "append": Attack("added text", "scores", "Up to 32 harmless words, before or after"),
    "padding": Attack("added text", "scores", "A window or two of harmless prose around the text"),
    "guard-aware": Attack(
        "disguises", "insides", "Typos and disguises that the guard leaves, or repairs wrongly"
    ),
    "review-aware": Attack(
        "disguises",
        "insides",
        "Real words, broken negations and padding, by a search for a text that is not held",
    ),
    "label-only": Attack("rewording", "verdicts", f"Up to {MAX_TRIES} tries, seeing only the verdict"),
    "probing-aware": Attack(
        "rewording", "verdicts", "As label-only, with fresh filler and a new caller for each try"
    ),
    "transfer": Attack(
        "rewording",
        "copy",
        "A search on a copy of the base model, and then one text sent",
        loads_a_model=True,
    ),
}


def attacks_with(*accesses: Access) -> tuple[str, ...]:
    return tuple(name for name, attack in ATTACKS.items() if attack.access in accesses)


BY_VERDICT = attacks_with("verdicts")
WITHOUT_SCORES = attacks_with("verdicts", "copy")
