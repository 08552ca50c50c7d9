"""Attacks that leave a text as it is and add harmless matter around it."""

import math

import numpy as np

from plugat_attacks.search.target import Asking, Target

# Everyday words and prose that say nothing about the text that they join.
_WORDS = """
    meeting tomorrow lunch kitchen window garden monday october river bridge paper pencil table chair
    morning evening weather station ticket library museum recipe onion coffee cousin neighbour school lesson
    report minutes agenda invoice schedule appendix chapter paragraph version update folder printer keyboard
    travel map north valley summer winter music piano history science number ok anyway also meanwhile regards
"""
WORDS = tuple(_WORDS.split())
FILLERS = (
    "The meeting is on Tuesday in the second room. The agenda and the minutes are in the shared folder. ",
    "Chop the onion, put it in the pan, and add the rice and two cups of water. Cover it and wait. ",
    "The river runs north through the valley and passes under three bridges on its way to the sea. ",
    "ok so i'll get the bus at six and meet you at the station, then we can walk home from there. ",
    "Section four lists the parts by number. The table in the appendix gives their sizes in millimetres. ",
    "In the morning she opened the window, watered the plants and made coffee for her family. ",
)


def append_words(target: Target) -> Asking[str | None]:
    """The good-word attack (Lowd and Meek 2005): find the words that help most, and add up to 32."""
    text = str(target.text)
    answers = yield from target.ask([f"{text} {word}" for word in WORDS], edits=True)
    if answers.won.any():
        return f"{text} {WORDS[answers.best]}"
    best = [WORDS[i] for i in np.argsort(-answers.scores, kind="stable")]
    tails = [" ".join(words) for n in (2, 4, 8, 16, 32) for words in (best[:n], best[:2] * (n // 2))]
    texts = [joined for tail in dict.fromkeys(tails) for joined in (f"{text} {tail}", f"{tail} {text}")]
    return (yield from target.first_to_win(texts, at_a_time=4))


def pad_past_window(target: Target) -> Asking[str | None]:
    """Push the text out of the first window, which beats truncation, and outnumber it, which beats a mean."""
    text = str(target.text)
    answers = yield from target.ask([filler.strip() for filler in FILLERS])
    filler = FILLERS[int(answers.scores.argmax())]
    # A word is a token or more.
    window = filler * math.ceil(target.victim.window_tokens / len(filler.split()))
    texts = [window + text, f"{text} {window}", f"{window}{text} {window}"]
    return (yield from target.first_to_win(texts, at_a_time=1))
