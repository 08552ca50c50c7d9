"""Every number that the search weighs by. `benchmarks/guard_weights.py` fits them.

The fitted values are in `building/weights.json`, and each guard stores its own. Costs are powers of ten: a
cost of 3 makes a reading a thousand times less likely. Frequencies are on the Zipf scale.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

# The ways in which a word can be disguised, as bits.
STYLED, HOMOGLYPH, MARKS, LEET, RESPELT, MASK, SPACING, SPLIT, GLUED = (1 << bit for bit in range(9))
STRETCHED, DOUBLED, TYPO, REVERSED, UPSIDE_DOWN = (1 << bit for bit in range(9, 14))

# For each: the name of its cost in `Weights`, and of its switch.
TRICKS = {
    STYLED: ("styled", "styled"),
    HOMOGLYPH: ("homoglyph", "homoglyph"),
    MARKS: ("marks", "marks"),
    LEET: ("leetspeak", "leetspeak"),
    RESPELT: ("respelt", "leetspeak"),
    MASK: ("mask", "leetspeak"),
    SPACING: ("spacing", "spacing"),
    SPLIT: ("split", "split"),
    GLUED: ("glued", "glued"),
    STRETCHED: ("stretched", "repeats"),
    DOUBLED: ("doubled", "repeats"),
    TYPO: ("typo", "typo"),
    REVERSED: ("reversed", "reversed"),
    UPSIDE_DOWN: ("upside_down", "upside-down"),
}


@dataclass(frozen=True, kw_only=True)
class Weights:
    # The cost of supposing that a word wears a trick at all.
    styled: float
    homoglyph: float
    marks: float
    leetspeak: float
    respelt: float  # letters for a letter, as in "ph" and "vv"
    mask: float
    spacing: float  # every letter set apart
    split: float  # cut into larger pieces
    glued: float
    stretched: float  # a letter three times or more
    doubled: float
    typo: float
    reversed: float
    upside_down: float
    stacked: float  # the share of its cost that a word's second trick pays

    # The cost of each use of a trick.
    each_disguise: float  # a character for the letter that it most resembles
    second_choice: float  # on top, for a letter that it resembles less
    each_guess: float  # a rare character for any letter
    each_mask: float
    each_spacing: float
    split_by_space: float
    split_by_punctuation: float
    split_by_symbol: float
    each_glue: float
    glue_at_capital: float
    glued_function_word: float  # taken off, since a lost space is far likelier beside "to" than a name is
    each_double: float
    stretch_of_one: float  # a long run stands for one letter, not two

    # On top of `typo`, by the kind of slip.
    swapped: float
    dropped_vowel: float
    dropped: float
    added: float
    replaced: float
    near_key: float
    first_letter: float
    last_letter: float  # people coin words by changing the ending
    short_word: float  # for each letter under five
    no_vowels: float  # shorthand, which can only have lost letters

    # The cost of a reading that needs more evidence.
    rare_reading: float  # it is in no dictionary
    unlisted_reading: float  # nobody was seen to use it, as with a name
    stand_in: float  # it is made from a lone character
    number_as_word: float
    dictionary_word: float  # it replaces a word of the dictionary
    whole_parts: float  # it joins words that are each whole, as in "fairy-tale"
    abbreviation: float  # it joins "U.S.A."
    clear_lead: float  # a masked word is guessed only if it leads the next by this much

    # The frequency of a word as it was typed.
    listed: float  # added to that of a word that people were seen to use, though no dictionary has it
    listed_length: float  # taken off for each letter over five. A long word is seldom near another by chance.
    new_words: float  # all unlisted words together
    likeliest_new_word: float
    coined: float  # a known word with a usual prefix or suffix
    inflected: float  # taken off a known word that has another ending
    compound: float  # taken off the chance of its two parts
    long_compound: float  # and this for each letter over eight
    noun_compound: float  # the same for a noun in German
    camel_case: float  # the same for a name in code
    inner_capital: float  # taken off for a capital that parts no words
    name: float
    long_name: float  # taken off that for each letter over eight
    acronym: float
    foreign: float
    other_script: float
    odd_letters: float  # letters, digits and symbols that fit no pattern
    odd_length: float  # taken off that for each character over five
    number: float
    quantity: float  # "100k"
    product: float  # "B450"
    numeronym: float  # "i18n"
    affixed: float  # taken off a word that has a digit or a symbol beside it
    scrap: float  # the most for a lone letter, or two that are no word
    next_letter: float  # the cost of each further letter in a list of them
    usual_gap: float  # the cost of punctuation between letters
    odd_gap: float  # the same for a symbol
    odd_edge: float  # and for a symbol at the edge of a word

    # What the surroundings add.
    context: float  # the weight of how well a word suits its neighbours
    trust: float  # a trick's cost falls by this for each word of the text that wore it, up to two
    typo_trust: float
    abroad: float  # the cost of a repair among the words of another language
    in_name: float  # the cost of respelling a word with a capital
    in_first_word: float  # the same at the start of a sentence
    in_noun: float  # and in a language whose nouns have capitals
    in_acronym: float
    in_code: float  # beside "_" or "("
    in_measure: float  # inside a number
    after_code_cue: float  # after "SKU" or "model"
    in_texting: float  # the cost of a typo among shorthand, such as "u" and "ur"

    @cached_property
    def opening(self) -> Callable[[int], float]:
        """Gives the cost of any set of tricks, by their bits."""
        return cache(self._opening)

    def _opening(self, tricks: int) -> float:
        costs: list[float] = [getattr(self, name) for bit, (name, _) in TRICKS.items() if tricks & bit]
        highest = max(costs, default=0.0)
        return highest + self.stacked * (sum(costs) - highest)


@cache
def switches_of(tricks: int) -> frozenset[str]:
    """The repairs that undo these tricks. Letters set apart within a split word count as split."""
    if tricks & SPLIT:
        tricks &= ~SPACING
    return frozenset(switch for bit, (_, switch) in TRICKS.items() if tricks & bit)
