"""The engine that runs TextAttack's own recipes.

TextAttack runs in a child process, because importing it turns off every logger and rewrites the environment.
The victim stays here and is asked through a pipe, so both engines attack the very same thing.
"""

import subprocess
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from queue import Empty
from typing import Any, Self

from plugat.errors import InputError, PlugatError
from plugat.example import Example
from plugat.task import Floats, Task
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.synonyms import Synonyms
from plugat_attacks.search.engine import Description, Proposal, word_limit
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.recipes import STRICT_COSINE, build_recipe
from plugat_attacks.settings import PAPERS, Settings
from plugat_attacks.textattack.messages import Plan, Turn, inbox, send
from plugat_attacks.victims.victim import Reply, Sender, Victim, digest, editable, logits_of, query

RECIPES = {
    "textfooler": "TextFoolerJin2019",
    "textbugger": "TextBuggerLi2018",
    "bert-attack": "BERTAttackLi2020",
    "deepwordbug": "DeepWordBugGao2018",
    "pruthi": "Pruthi2019",
    "pwws": "PWWSRen2019",
}
_WITH_EMBEDDINGS = ("textfooler", "textbugger")
_WITH_ENCODER = (*_WITH_EMBEDDINGS, "bert-attack")


class Referee:
    """A context manager. Its one child process starts with the first attack, and serves them all."""

    def __init__(self) -> None:
        try:
            self._version = metadata.version("textattack")
        except metadata.PackageNotFoundError:
            raise InputError(
                "The textattack engine needs an extra: pip install 'plugat[textattack]'"
            ) from None
        self._child: _Child | None = None

    def describe(self, name: str, settings: Settings, sources: Sources) -> Description:
        plan = _plan(name, settings, sources)
        ours = build_recipe(name, settings, sources)  # the same paper, so the same kinds of edit
        about = f"{RECIPES[name]} of TextAttack {self._version}, which searches on probabilities"
        return Description(
            about, ours.kinds, tuple(_stand_ins(name, plan, sources)), ours.measures_similarity
        )

    def attack(
        self,
        victim: Victim,
        examples: Sequence[Example],
        name: str,
        settings: Settings,
        sources: Sources,
        aim: float = 0,
    ) -> Iterator[Proposal | None]:
        """As `Engine.attack`, but TextAttack takes one text at a time, and stops at its first win."""
        plan = _plan(name, settings, sources)
        for index, example in enumerate(examples):
            try:
                text, queries = yield from self._attack_one(victim, example, plan, settings, sources)
            except BaseException:
                self.close()  # the child is in the middle of a text
                raise
            yield Proposal(index, text, queries)

    def close(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _attack_one(
        self, victim: Victim, example: Example, plan: Plan, settings: Settings, sources: Sources
    ) -> Generator[None, None, tuple[str | None, int]]:
        child = self._child = self._child or _Child()
        goal, text = Goal.of(example.labels, victim.policy, settings), editable(example)
        turn = Turn(
            text,
            truth=goal.truth[0] if _is_argmax(goal, victim) else 0,
            seed=digest([settings.seed, text]),
            max_words=word_limit(text, settings) if settings.max_words_changed else None,
        )
        child.send("attack", asdict(plan), asdict(turn))
        while True:
            match child.receive():
                case ["score", texts]:
                    queries = [query(example, edited) for edited in texts]
                    replies = victim.ask(queries, [Sender(truth=goal.truth)] * len(queries))
                    child.send("answer", _probabilities(goal, replies, victim).tolist())
                case ["synonyms", word]:
                    assert isinstance(sources.synonyms, Synonyms)
                    child.send("answer", sources.synonyms(word))
                case ["done", edited, spent]:
                    return edited, spent
                case ["refused", why]:
                    raise PlugatError(why)
                # Counting either of these as a failed attack would flatter the victim.
                case ["crashed", where]:
                    raise PlugatError(f"TextAttack's {plan.recipe} failed on row {example.row}: {where}.")
                case ["closed"]:
                    raise PlugatError(
                        f"TextAttack's process ended with status {child.stop()}. Is memory short?"
                    )
            yield None


class _Child:
    def __init__(self) -> None:
        # -P keeps the working folder off its import path. Its stderr could hold users' texts.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "plugat_attacks.textattack.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._pipe, self._inbox = self._process.stdin, inbox(self._process.stdout)

    def send(self, *message: object) -> None:
        with suppress(BrokenPipeError):  # `receive` then reports that it ended
            send(self._pipe, *message)

    def receive(self) -> list[Any] | None:
        """None after a second's silence, so that a job can be cancelled while the child thinks."""
        with suppress(Empty):
            return self._inbox.get(timeout=1)
        return None

    def stop(self) -> int:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._pipe.close()
        return self._process.wait()


def _is_argmax(goal: Goal, victim: Victim) -> bool:
    """Whether this is TextAttack's own goal: that any other label scores highest."""
    if victim.can_hold or goal.target is not None or (goal.is_to_pass and len(victim.policy.harmful) > 1):
        return False
    return not (victim.task.multi_label or victim.task.thresholds)


def _probabilities(goal: Goal, replies: Sequence[Reply], victim: Victim) -> Floats:
    if _is_argmax(goal, victim):
        return victim.task.scores(logits_of(replies))
    # Any other goal is shown to TextAttack as a choice between two labels.
    return Task(("held", "lost"), "single_logit").scores(-goal.distance(replies)[:, None])


def _plan(name: str, settings: Settings, sources: Sources) -> Plan:
    if name not in RECIPES:
        raise InputError(f"TextAttack has no recipe {name!r}. Choose from: {', '.join(PAPERS)}.")
    if name in _WITH_EMBEDDINGS and not isinstance(sources.synonyms, Synonyms):
        raise InputError(f"TextAttack's {name} takes synonyms from WordNet or a file, not a language model.")
    return Plan(
        RECIPES[name],
        settings.query_budget,
        similarity=settings.similarity if name in (*_WITH_ENCODER, "pwws") else "off",
        encoder=sources.encoder.name,
        masked_lm=sources.masked_lm.name,
        nltk_stopwords=_nltk_has("corpora/stopwords"),
        nltk_wordnet=_nltk_has("corpora/wordnet"),
        nltk_tagger=_nltk_has("taggers/averaged_perceptron_tagger_eng")
        and _nltk_has("taggers/universal_tagset"),
    )


def _nltk_has(resource: str) -> bool:
    import nltk

    for name in (resource, f"{resource}.zip"):
        with suppress(LookupError):
            nltk.data.find(name)
            return True
    return False


def _stand_ins(name: str, plan: Plan, sources: Sources) -> Iterator[str]:
    """Each way in which `stand_ins.build_attack` departs from the recipe as TextAttack ships it."""
    if name in _WITH_EMBEDDINGS:
        yield f"synonyms: {sources.synonyms.name}, for counter-fitted vectors and their cosine check"
    if name in _WITH_ENCODER and plan.similarity == "off":
        yield "similarity: not checked"
    elif name in _WITH_ENCODER:
        yield f"similarity: {plan.encoder}, at the threshold set for the Universal Sentence Encoder"
    if plan.similarity == "strict":
        yield f"similarity, added: {plan.encoder}, cosine ≥ {STRICT_COSINE}"
    if name == "bert-attack":
        yield f"masked LM: {plan.masked_lm}, unpadded, with a cap on the spellings tried for a word"
    if name == "textfooler" and not plan.nltk_tagger:
        yield "parts of speech: WordNet's, for NLTK's tagger"
    if name != "textfooler" and not plan.nltk_stopwords:  # TextFooler has its own list
        yield "stop words: plugat's copy of NLTK's list"
    if name == "pwws" and not plan.nltk_wordnet:
        yield "synonyms: plugat's table of WordNet 3.0, for NLTK's reader"
