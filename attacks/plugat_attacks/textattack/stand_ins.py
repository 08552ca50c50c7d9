"""TextAttack's recipes, built by TextAttack, with stand-ins for the parts that it would download.

Import it after `offline.import_textattack`, in a process of its own: it changes TextAttack for good.
The report names each stand-in through `referee._stand_ins`.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any
from unittest.mock import mock_open

from textattack import attack_recipes
from textattack.attack_recipes import bert_attack_li_2020, textfooler_jin_2019
from textattack.constraints import Constraint
from textattack.constraints.semantics.sentence_encoders import SentenceEncoder, UniversalSentenceEncoder
from textattack.shared import AbstractWordEmbedding, AttackedText, WordEmbedding
from textattack.transformations import WordSwapMaskedLM
from textattack.transformations.word_swaps import (
    word_swap_homoglyph_swap,
    word_swap_masked_lm,
    word_swap_wordnet,
)

from plugat.limits import MAX_TEXT_CHARS
from plugat_attacks.edits import constraints, wordnet
from plugat_attacks.edits import similarity as encoder
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.text import Text, words_changed
from plugat_attacks.pretrained import max_tokens
from plugat_attacks.search.recipes import STRICT_COSINE
from plugat_attacks.textattack.messages import Plan

# BERT-Attack scores all 8ⁿ spellings of a word of n pieces, which can take hours, and then keeps the first 8
# that are one word, whatever their scores. So stopping early almost never changes its candidates.
MAX_SPELLINGS = 8**4


def build_attack(plan: Plan, victim: object, synonyms: Callable[[str], Sequence[str]]) -> Any:
    """The recipe's `Attack`. Its first constraint is a `UsersLimits`."""
    _replace_parts(plan, synonyms)
    attack = getattr(attack_recipes, plan.recipe).build(victim)
    attack.goal_function.query_budget = plan.query_budget
    if plan.similarity == "off":
        attack.constraints = [c for c in attack.constraints if not isinstance(c, SentenceEncoder)]
    elif plan.similarity == "strict":
        window = constraints.COMPARED_WORDS
        attack.constraints.append(
            UniversalSentenceEncoder(STRICT_COSINE, metric="cosine", window_size=window)
        )
    attack.constraints.insert(0, UsersLimits(compare_against_original=True))
    return attack


def _replace_parts(plan: Plan, synonyms: Callable[[str], Sequence[str]]) -> None:
    sentences = encoder.SentenceEncoder(plan.encoder)

    def encode(_: object, texts: list[str]) -> Any:
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}  # half are the original
        return sentences.encode(list(distinct))[[distinct[text] for text in texts]]

    UniversalSentenceEncoder.encode = encode
    WordEmbedding.counterfitted_GLOVE_embedding = lambda: _Neighbours(synonyms)
    bert_attack_li_2020.WordSwapMaskedLM = functools.partial(_UnpaddedMaskedLM, plan.masked_lm)
    word_swap_masked_lm.itertools = SimpleNamespace(
        product=lambda *pieces: itertools.islice(itertools.product(*pieces), MAX_SPELLINGS)
    )
    if not plan.nltk_tagger:
        textfooler_jin_2019.PartOfSpeech = lambda **_: _SamePartOfSpeech(compare_against_original=True)
    if not plan.nltk_wordnet:
        word_swap_wordnet.wordnet = SimpleNamespace(
            langs=lambda: ["eng"],
            synsets=lambda word, lang: [
                SimpleNamespace(lemma_names=lambda lang: wordnet.synonyms(word.lower()))
            ],
        )
    # Its wheel lacks a table that TextBugger opens and never uses.
    word_swap_homoglyph_swap.open = mock_open(read_data="")
    # It drops whatever follows its separator, "<SPLIT>", in a text. U+FFFF is not a character.
    AttackedText.SPLIT_TOKEN = "\uffff\uffff"


class UsersLimits(Constraint):  # type: ignore[misc]
    """The limits that the evaluator will hold each text to, counted as it counts them."""

    max_words = 0  # set for each text

    def _check_constraint(self, edited: Any, original: Any) -> bool:
        within = words_changed(original.text, edited.text) <= self.max_words
        return within and len(edited.text) <= MAX_TEXT_CHARS


class _SamePartOfSpeech(Constraint):  # type: ignore[misc]
    def _check_constraint(self, edited: Any, original: Any) -> bool:
        text = Text(tuple(original.words), ())
        return all(
            constraints.same_part_of_speech(text, text, index, [edited.words[index]])
            for index in edited.attack_attrs["newly_modified_indices"]
        )


class _Neighbours(AbstractWordEmbedding):  # type: ignore[misc]
    """Lists of synonyms in the shape of an embedding: a word is its own index, and each neighbour is near."""

    def __init__(self, synonyms: Callable[[str], Sequence[str]]) -> None:
        self._synonyms = synonyms

    def word2index(self, word: str) -> str:
        return word

    index2word = word2index

    def nearest_neighbours(self, index: str, topn: int) -> Sequence[str]:
        return self._synonyms(index)[:topn]

    def get_cos_sim(self, a: str, b: str) -> float:
        return 1.0

    def __getitem__(self, *_: object) -> None:
        raise NotImplementedError("Lists of synonyms have no vectors.")

    get_mse_dist = __getitem__


class _UnpaddedMaskedLM(WordSwapMaskedLM):  # type: ignore[misc]
    """The same candidates, without padding each text to 512 tokens."""

    def __init__(self, name: str, **options: Any) -> None:
        tokenizer, model = MaskedLM(name).loaded
        length = max_tokens(tokenizer, model)
        super().__init__(masked_language_model=model, tokenizer=tokenizer, max_length=length, **options)

    def _encode_text(self, text: str) -> Any:
        encoding = self._lm_tokenizer(text, max_length=self.max_length, truncation=True, return_tensors="pt")
        return encoding.to(self._language_model.device)
