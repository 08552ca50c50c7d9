"""What passes between the referee and its child process.

parent                          child
Turn                    →
                        ←       ("score", texts) or ("synonyms", word), any number of times
probabilities or words  →
                        ←       ("done", text or None, queries), ("refused", why) or ("crashed", where)
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """One of TextAttack's recipes, and what it is built from."""

    recipe: str
    query_budget: int
    similarity: str
    encoder: str
    masked_lm: str
    # Which of NLTK's data the user has. Something of plugat's stands in for the rest.
    nltk_stopwords: bool
    nltk_wordnet: bool
    nltk_tagger: bool


@dataclass(frozen=True)
class Turn:
    """One text to attack."""

    plan: Plan
    text: str
    truth: int  # the column of the probabilities that the attack must bring down
    seed: str
    max_words: int
