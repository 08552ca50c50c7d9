"""The process in which TextAttack runs. See `messages` for what it is told."""

import functools
import os
import random
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from plugat.errors import PlugatError
from plugat_attacks.textattack.messages import Plan, Turn
from plugat_attacks.textattack.offline import import_textattack


class _ParentsVictim:
    model = None  # TextAttack looks at its type

    def __init__(self, ask: Callable[[str, object], Any]) -> None:
        self._ask = ask

    def __call__(self, texts: list[str]) -> Any:
        return self._ask("score", texts)


def main() -> None:
    pipe = Connection(int(sys.argv[1]))
    threading.Thread(target=_end_with_parent, daemon=True).start()

    def ask(kind: str, question: object) -> Any:
        pipe.send((kind, question))
        return pipe.recv()

    @functools.lru_cache(maxsize=1)
    def built(plan: Plan) -> Any:
        import_textattack(nltk_stopwords=plan.nltk_stopwords)
        from plugat_attacks.textattack.stand_ins import build_attack

        return build_attack(plan, _ParentsVictim(ask), functools.partial(ask, "synonyms"))

    while True:
        turn = pipe.recv()
        try:
            pipe.send(("done", *_attack(built(turn.plan), turn)))
        except PlugatError as error:
            pipe.send(("refused", str(error)))
        except Exception as error:
            # Only an import's message is sure not to quote the text.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            detail = f" ({str(error).splitlines()[0]})" if isinstance(error, ImportError) else ""
            place = f"{Path(frame.filename).name}, line {frame.lineno}"
            pipe.send(("crashed", f"{type(error).__name__} in {place}{detail}"))


def _end_with_parent() -> None:
    """A parent that is killed closes our stdin, and must leave no search running behind it."""
    sys.stdin.read()
    os._exit(0)


def _attack(attack: Any, turn: Turn) -> tuple[str | None, int]:
    from textattack.attack_results import SuccessfulAttackResult

    # It draws from both global generators. Seeded by text, a resumed run repeats, and victims are paired.
    random.seed(turn.seed)
    np.random.seed(random.getrandbits(32))
    attack.clear_cache()  # it keeps a skipped text's answer, and the next victim may be another
    attack.constraints[0].max_words = turn.max_words
    result = attack.attack(turn.text, turn.truth)
    won = isinstance(result, SuccessfulAttackResult)
    return result.perturbed_result.attacked_text.text if won else None, result.num_queries


if __name__ == "__main__":
    main()
