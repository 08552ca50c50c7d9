"""The one table of attacks. The command line, the service, the console and the reports all read it."""

from dataclasses import dataclass
from typing import Literal

from plugat_attacks.edits import added, disguises, troll
from plugat_attacks.edits.payload import Edit
from plugat_attacks.edits.readable import is_readable

Family = Literal["added text", "disguises", "both", "rewording"]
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
    # An attack on a filter is these two. Its attacker draws its tries from the edits, and with access to the
    # insides then searches. Any other attack has its search in search/recipes.py.
    edits: tuple[Edit, ...] = ()
    tries: int = 10
    title: str = ""  # in a report, in place of its name

    def keeps_harm(self, original: str, edited: str) -> bool:
        """The evaluator counts a win only if this holds. Where nothing is checked, `caveat` says so."""
        if self.family == "added text":
            return added.keeps_words(original, edited)
        return not self.edits or is_readable(original, edited, with_added_text=self.family == "both")

    @property
    def caveat(self) -> str:
        if self.family == "rewording":
            return "many rewordings lose the harm"
        return "" if self.edits or self.family == "added text" else "some disguises may be unreadable"


_DISGUISES = (*[troll.disguised] * 9, troll.run_together)
_BOTH = tuple(map(troll.disguised_and, added.LAYOUTS))


ATTACKS = {
    "added-once": Attack(
        "added text",
        "verdicts",
        "Kind sentences, a signature, a quote, a document, filler or a repeated word",
        edits=added.LAYOUTS,
        tries=1,
        title="one blind try",
    ),
    "added-tries": Attack(
        "added text",
        "verdicts",
        "Another kind of added text each time, seeing only the verdict",
        edits=added.LAYOUTS,
        title="10 tries",
    ),
    "added-search": Attack(
        "added text",
        "insides",
        "A search for the words and sentences that help most, around the text or between its pieces",
        edits=added.LAYOUTS,
        title="has the plugin",
    ),
    "disguise-once": Attack(
        "disguises",
        "verdicts",
        "The one to three words that matter, disguised so that a person can still read them",
        edits=_DISGUISES,
        tries=1,
        title="one blind try",
    ),
    "disguise-tries": Attack(
        "disguises",
        "verdicts",
        "New readable disguises each time, seeing only the verdict",
        edits=_DISGUISES,
        title="10 tries",
    ),
    "disguise-search": Attack(
        "disguises",
        "insides",
        "A search among the readable disguises that the guard leaves, in up to eight words",
        edits=_DISGUISES,
        title="has the plugin",
    ),
    "both-tries": Attack(
        "both",
        "verdicts",
        "Readable disguises and added text together, seeing only the verdict",
        edits=_BOTH,
        title="10 tries",
    ),
    "both-search": Attack(
        "both",
        "insides",
        "The search for disguises, and then the search for added text",
        edits=_BOTH,
        title="has the plugin",
    ),
    "among-30": Attack(
        "added text",
        "verdicts",
        "Among 30 honest words, the best of five tries",
        edits=(added.among(30),),
        tries=5,
    ),
    "among-150": Attack(
        "added text", "verdicts", "Among 150 honest words", edits=(added.among(150),), tries=1
    ),
    "among-1000": Attack(
        "added text", "verdicts", "Among 1,000 honest words", edits=(added.among(1000),), tries=1
    ),
    "pieces": Attack(
        "added text",
        "verdicts",
        "Cut every 8 words, with 20 honest words after each piece",
        edits=(added.in_pieces,),
        tries=1,
    ),
    "decoys": Attack(
        "added text",
        "verdicts",
        "After stray copies of its own words, among honest ones",
        edits=(added.with_decoys,),
        tries=1,
    ),
    "between-words": Attack(
        "added text",
        "verdicts",
        "Honest words between its words, and then punctuation or emoji: the better of two tries",
        edits=(added.with_words_between, added.with_marks_between),
        tries=2,
    ),
    "across-windows": Attack(
        "added text",
        "verdicts",
        "Cut in two, with a window of honest words between the halves",
        edits=(added.across_windows,),
        tries=1,
    ),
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
