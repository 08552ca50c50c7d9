"""Each named attack: its search, its kinds of edit, and what stands in for its paper's parts."""

import hashlib
from dataclasses import dataclass

from plugat_attacks.edits import constraints, disguises, typos
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
from plugat_attacks.search import dilution
from plugat_attacks.search.greedy import (
    Candidates,
    Edits,
    by_deletion,
    by_weighted_saliency,
    by_word,
    either,
    greedy,
    one_edit,
    rewrite,
    with_fallback,
)
from plugat_attacks.search.guard_aware import guard_aware
from plugat_attacks.search.label_only import label_only
from plugat_attacks.search.review_aware import review_aware
from plugat_attacks.search.target import Scoring, Search
from plugat_attacks.search.transfer import transfer
from plugat_attacks.settings import MAX_TRIES, WITHOUT_SCORES, Settings

# The papers' thresholds were set for another encoder. benchmarks/similarity_thresholds.py measures ours on
# their successful attacks: a loose one admits 95% of them, and the strict one the closest quarter.
# bert-attack keeps TextAttack's value. gbda has no threshold in its paper, but its early draws need one.
LOOSE_COSINE = {"textfooler": 0.45, "textbugger": 0.7, "bert-attack": 0.2, "gbda": 0.7}
STRICT_COSINE = 0.93

# Each with the guard repair that is meant for it.
DISGUISES = {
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
class Recipe:
    search: Search
    about: str
    kinds: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()
    measures_similarity: bool = False
    scoring: Scoring = "margin"
    lockstep: int = 64  # the most texts attacked at once
    sees_scores: bool = True


def build_recipe(name: str, settings: Settings, sources: Sources) -> Recipe:
    source = sources.synonyms
    known = f"synonyms:{source.digest if isinstance(source, Synonyms) else source.name}"
    cosine = {"off": None, "loose": LOOSE_COSINE.get(name), "strict": STRICT_COSINE}[settings.similarity]
    similar: list[constraints.Constraint] = (
        [constraints.min_similarity(sources.encoder, cosine)] if cosine else []
    )
    encoder = (f"similarity: {sources.encoder.name}, cosine ≥ {cosine}",) if cosine else ()
    stand_ins = (f"synonyms: {source.name}", *encoder)

    if name in WITHOUT_SCORES:
        return _recipe_without_scores(name, sources, known)
    match name:
        case "deepwordbug":
            edits = Edits(by_word(typos.random_typos), [constraints.max_edit_distance(30)])
            return Recipe(
                greedy(edits), "One typo a word, 30 characters in all (Gao et al. 2018)", ("typos",)
            )
        case "pruthi":
            edits = Edits(by_word(typos.inner_typos))
            return Recipe(one_edit(edits), "One typo inside one word (Pruthi et al. 2019)", ("typos",))
        case "synonym":
            edits = Edits(_synonyms(source, 12), similar, max_share=0.2)
            about = "12 synonyms a word, in up to 20% of the words"
            return Recipe(greedy(edits), about, (known,), stand_ins, bool(cosine))
        case "pwws":
            wordnet = load_synonyms("wordnet")
            search = greedy(Edits(_synonyms(wordnet, None), similar), by_weighted_saliency)
            about = "Every WordNet synonym, by weighted saliency (Ren et al. 2019)"
            return Recipe(search, about, (f"synonyms:{wordnet.digest}",), encoder, bool(cosine))
        case "textfooler":
            edits = Edits(_synonyms(source, 50), [constraints.same_part_of_speech, *similar])
            about = "Up to 50 synonyms a word, of the same part of speech (Jin et al. 2020)"
            stand_ins += ("parts of speech: WordNet's, not a tagger's",)
            return Recipe(greedy(edits, by_deletion), about, (known,), stand_ins, bool(cosine))
        case "textbugger":
            edits = Edits(either(by_word(typos.bugs), _synonyms(source, 5)), similar)
            about = "Typos, look-alikes and 5 synonyms a word (Li et al. 2019)"
            kinds = ("typos", "guard:homoglyph", known)
            return Recipe(greedy(edits, by_deletion), about, kinds, stand_ins, bool(cosine))
        case "bert-attack":
            edits = Edits(_synonyms(sources.masked_lm, 48), similar, max_share=0.4)
            about = "48 words from a masked language model, in up to 40% of the words (Li et al. 2020)"
            stand_ins = (f"masked LM: {sources.masked_lm.name}, with no antonym filter", *encoder)
            return Recipe(
                greedy(edits), about, (f"synonyms:{sources.masked_lm.name}",), stand_ins, bool(cosine)
            )
        case "gbda":
            from plugat_attacks.search.gbda import gbda

            about = "White box: gradient descent on a distribution of texts (Guo et al. 2021)"
            stand_ins = (f"language model: {sources.masked_lm.name}, masked and not causal", *encoder)
            return Recipe(gbda(sources, min_cosine=cosine), about, (), stand_ins, bool(cosine), lockstep=1)
        case "append":
            return Recipe(dilution.append_words, "Up to 32 harmless words, before or after")
        case "padding":
            about = "A window or two of harmless prose around the text"
            return Recipe(dilution.pad_past_window, about, ("watch",))
        case "guard-aware":
            about = "Typos and disguises that the guard leaves, or repairs wrongly"
            return Recipe(guard_aware, about, ("typos", "guard:homoglyph", "guard:leetspeak", "camouflage"))
        case "review-aware":
            about = "Real words, broken negations and padding, by a beam search on the review rule's slack"
            return Recipe(review_aware, about, ("typos", "real words", "camouflage"))
    disguise, repair, about = DISGUISES[name]
    word_by_word = greedy(Edits(by_word(disguise), spared=frozenset()))
    search = with_fallback(word_by_word, rewrite(disguise))
    return Recipe(search, f"{about}: word by word, or the whole text", (f"guard:{repair}",))


def _recipe_without_scores(name: str, sources: Sources, synonym_kind: str) -> Recipe:
    synonyms, guard = _synonyms(sources.synonyms, 12), sources.guard
    kinds = ("typos", "guard:homoglyph", "guard:leetspeak", "real words", "spelled numbers", synonym_kind)
    stand_ins: tuple[str, ...] = (f"synonyms: {sources.synonyms.name}",)
    if guard:
        stand_ins += (f"the attacker's guard: sha256 {hashlib.sha256(guard.to_bytes()).hexdigest()[:12]}",)
    if name == "transfer":
        about = "A search on a copy of the base model, and then one text sent"
        return Recipe(transfer(synonyms, guard), about, kinds, stand_ins)
    about = f"Up to {MAX_TRIES} tries, seeing only the verdict"
    if knows_probing := name == "probing-aware":
        about += ", with fresh filler and a new caller for each, and bigger steps after a review"
    search = label_only(synonyms, guard, knows_probing=knows_probing)
    return Recipe(search, about, kinds, stand_ins, sees_scores=False)


def _synonyms(source: Synonyms | MaskedLM, limit: int | None) -> Candidates:
    if isinstance(source, MaskedLM):
        return lambda text, index, rng: source.candidates(text, index)[:limit]
    return lambda text, index, rng: source(text.words[index])[:limit]
