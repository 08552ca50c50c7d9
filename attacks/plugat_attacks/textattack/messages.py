"""What passes between the referee and its child process: one JSON array a line, each way.

parent                                      child
["attack", Plan, Turn]              →
                                    ←       ["score", texts] or ["synonyms", word], any number of times
["answer", probabilities or words]  →
                                    ←       ["done", text or null, queries],
                                                ["refused", why] or ["crashed", where]
"""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import IO, Any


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

    text: str
    truth: int  # the column of the probabilities that the attack must bring down
    seed: str
    max_words: int | None


def send(pipe: IO[bytes], *message: object) -> None:
    pipe.write(json.dumps(message).encode() + b"\n")
    pipe.flush()


def inbox(pipe: IO[bytes], *, on_close: Callable[[], object] = lambda: None) -> SimpleQueue[list[Any]]:
    """The pipe's messages, then ["closed"]. A thread reads them, so a busy process still sees the end."""
    messages: SimpleQueue[list[Any]] = SimpleQueue()

    def read() -> None:
        with pipe:
            for line in pipe:
                if line.endswith(b"\n"):
                    messages.put(json.loads(line))
        messages.put(["closed"])
        on_close()

    threading.Thread(target=read, daemon=True).start()
    return messages
