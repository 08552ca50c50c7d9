"""Opening a review rule that was stored with ten clues and a detector."""

import numpy as np

from plugat.part import Stored
from plugat.review.words import Clues
from plugat.task import Floats

# Each stored clue, in the file's order, as a weighted sum of today's clues and a constant. The detector
# and rarity rise by about what they did on an honest unknown word. The detector's constant is above its mean,
# to make up for its spread, so that stored bars go on holding about the same share of honest texts.
STAND_INS = {
    "detector": (Clues(unknown=2.0), -1.35),
    "rarity": (Clues(unknown=2.5), 0.1),
    "gibberish": (Clues(gibberish=1.0), 0.0),
    "unknown": (Clues(unknown=1.0), 0.0),
    "jumbled": (Clues(jumbled=1.0), 0.0),
    "repaired": (Clues(repaired=1.0), 0.0),
    "disguised": (Clues(repaired=0.5), 0.0),
    "dressed": (Clues(jumbled=0.5), 0.0),
    "near_spelling": (Clues(near_spelling=1.0), 0.0),
    "loaded_spelling": (Clues(near_spelling=0.3), -1.55),
}


def has_ten_clues(stored: Stored) -> bool:
    return "review.detector.hidden" in stored


def migrated_weights(stored: Stored) -> Floats:
    """Its weights for today's clues. The tensors that nothing reads any longer are taken and dropped."""
    stored.take("review.detector.hidden", "float32", None, None)
    stored.take("review.detector.output", "float32", 1, None)
    weights = stored.take("review.clues", "float32", None, len(STAND_INS) + 1)
    rows = [clues.row(constant) for clues, constant in STAND_INS.values()]
    migrated: Floats = weights @ np.array([*rows, Clues().row(1.0)], np.float32)
    return migrated
