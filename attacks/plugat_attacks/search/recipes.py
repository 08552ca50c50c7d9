"""How each attack is run: its search, its kinds of edit, and what stands in for its paper's parts."""

import hashlib
from dataclasses import dataclass

from plugat_attacks.catalogue import ATTACKS, CHARACTER_TRICKS
from plugat_attacks.edits import constraints, typos
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
from plugat_attacks.search import dilution
from plugat_attacks.search.attackers import attacker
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
from plugat_attacks.search.target import Search
from plugat_attacks.search.transfer import transfer
from plugat_attacks.settings import Settings
from plugat_attacks.victims.victim import digest

# The papers' thresholds were set for another encoder. benchmarks/similarity_thresholds.py measures ours on
# their successful attacks: a loose one admits 95% of them, and the strict one the closest quarter.
# bert-attack keeps TextAttack's value. gbda has no threshold in its paper, but its early draws need one.
LOOSE_COSINE = {"textfooler": 0.45, "textbugger": 0.7, "bert-attack": 0.2, "gbda": 0.7}
STRICT_COSINE = 0.93


@dataclass(frozen=True)
class Recipe:
    search: Search
    kinds: tuple[str, ...] = ()  # of edit, as a plugin's manifest and guard name them
    stand_ins: tuple[str, ...] = ()
    measures_similarity: bool = False
    lockstep: int = 64  # the most texts attacked at once
    sees_scores: bool = True
    about: str = ""  # in place of the catalogue's


def build_recipe(name: str, settings: Settings, sources: Sources) -> Recipe:
    if (attack := ATTACKS[name]).edits:
        used = (f"filler: {digest(sources.filler)}", f"key words: {sources.copy and sources.copy.identity}")
        return Recipe(attacker(attack, sources), (name,), used, sees_scores=attack.access == "insides")
    source = sources.synonyms
    known = f"synonyms:{source.digest if isinstance(source, Synonyms) else source.name}"
    cosine = {"off": None, "loose": LOOSE_COSINE.get(name), "strict": STRICT_COSINE}[settings.similarity]
    similar: list[constraints.Constraint] = (
        [constraints.min_similarity(sources.encoder, cosine)] if cosine else []
    )
    encoder = (f"similarity: {sources.encoder.name}, cosine ≥ {cosine}",) if cosine else ()
    stand_ins = (f"synonyms: {source.name}", *encoder)

    match name:
        case "label-only" | "probing-aware" | "transfer":
            return _recipe_without_scores(name, sources, known)
        case "deepwordbug":
            edits = Edits(by_word(typos.random_typos), [constraints.max_edit_distance(30)])
            return Recipe(greedy(edits), ("typos",))
        case "pruthi":
            return Recipe(one_edit(Edits(by_word(typos.inner_typos))), ("typos",))
        case "synonym":
            edits = Edits(_synonyms(source, 12), similar, max_share=0.2)
            return Recipe(greedy(edits), (known,), stand_ins, bool(cosine))
        case "pwws":
            wordnet = load_synonyms("wordnet")
            search = greedy(Edits(_synonyms(wordnet, None), similar), by_weighted_saliency)
            return Recipe(search, (f"synonyms:{wordnet.digest}",), encoder, bool(cosine))
        case "textfooler":
            edits = Edits(_synonyms(source, 50), [constraints.same_part_of_speech, *similar])
            stand_ins += ("parts of speech: WordNet's, not a tagger's",)
            return Recipe(greedy(edits, by_deletion), (known,), stand_ins, bool(cosine))
        case "textbugger":
            edits = Edits(either(by_word(typos.bugs), _synonyms(source, 5)), similar)
            kinds = ("typos", "guard:homoglyph", known)
            return Recipe(greedy(edits, by_deletion), kinds, stand_ins, bool(cosine))
        case "bert-attack":
            edits = Edits(_synonyms(sources.masked_lm, 48), similar, max_share=0.4)
            stand_ins = (f"masked LM: {sources.masked_lm.name}, with no antonym filter", *encoder)
            return Recipe(greedy(edits), (f"synonyms:{sources.masked_lm.name}",), stand_ins, bool(cosine))
        case "gbda":
            from plugat_attacks.search.gbda import gbda

            stand_ins = (f"language model: {sources.masked_lm.name}, masked and not causal", *encoder)
            return Recipe(gbda(sources, min_cosine=cosine), (), stand_ins, bool(cosine), lockstep=1)
        case "append":
            return Recipe(dilution.append_words)
        case "padding":
            return Recipe(dilution.pad_past_window, ("watch",))
        case "guard-aware":
            return Recipe(guard_aware, ("typos", "guard:homoglyph", "guard:leetspeak", "camouflage"))
        case "review-aware":
            return Recipe(review_aware, ("typos", "real words", "camouflage"))
    disguise, repair, _ = CHARACTER_TRICKS[name]
    word_by_word = greedy(Edits(by_word(disguise), spared=frozenset()))
    return Recipe(with_fallback(word_by_word, rewrite(disguise)), (f"guard:{repair}",))


def _recipe_without_scores(name: str, sources: Sources, synonym_kind: str) -> Recipe:
    synonyms, guard = _synonyms(sources.synonyms, 12), sources.guard
    kinds = ("typos", "guard:homoglyph", "guard:leetspeak", "real words", "spelled numbers", synonym_kind)
    stand_ins: tuple[str, ...] = (f"synonyms: {sources.synonyms.name}",)
    if guard:
        stand_ins += (f"the attacker's guard: sha256 {hashlib.sha256(guard.to_bytes()).hexdigest()[:12]}",)
    if name == "transfer":
        return Recipe(transfer(synonyms, guard), kinds, stand_ins)
    search = label_only(synonyms, guard, knows_probing=name == "probing-aware")
    return Recipe(search, kinds, stand_ins, sees_scores=False)


def _synonyms(source: Synonyms | MaskedLM, limit: int | None) -> Candidates:
    if isinstance(source, MaskedLM):
        return lambda text, index, rng: source.candidates(text, index)[:limit]
    return lambda text, index, rng: source(text.words[index])[:limit]
