"""TextAttack's own recipes, as searches that our engine runs like any other.

TextAttack runs in a child process, because importing it turns off every logger and rewrites the environment.
The victim stays here and is asked through a pipe, so both engines attack the very same thing.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib import metadata
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from plugat.errors import InputError, PlugatError
from plugat.task import Floats, Task
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.synonyms import Synonyms
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.recipes import STRICT_COSINE, Recipe, build_recipe
from plugat_attacks.search.target import Asking, Target
from plugat_attacks.settings import Settings
from plugat_attacks.textattack.messages import Plan, Turn
from plugat_attacks.victims.victim import Reply, Victim, logits_of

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


class Referee(ExitStack):
    """A context manager. Its one child process starts with the first attack, and serves them all."""

    def __init__(self) -> None:
        super().__init__()
        try:
            self._version = metadata.version("textattack")
        except metadata.PackageNotFoundError:
            raise InputError(
                "The textattack engine needs an extra: pip install 'plugat[textattack]'"
            ) from None

    def build_recipe(self, name: str, settings: Settings, sources: Sources) -> Recipe:
        """TextAttack takes one text at a time, and stops at its first win."""
        plan = _plan(name, settings, sources)
        return replace(
            build_recipe(name, settings, sources),  # the same paper, so the same kinds of edit
            search=partial(self._search, plan, sources),
            stand_ins=tuple(_stand_ins(name, plan, sources)),
            lockstep=1,
            about=f"{plan.recipe} of TextAttack {self._version}, which searches on probabilities",
        )

    def _search(self, plan: Plan, sources: Sources, target: Target) -> Asking[str | None]:
        pipe, goal, text = self._pipe, target.goal, str(target.text)
        truth = goal.truth[0] if _is_argmax(goal, target.victim) else 0
        answer: object = Turn(plan, text, truth, target.seed, target.max_words)
        while True:
            try:
                pipe.send(answer)
                while not pipe.poll(1):
                    yield []  # so that a job can be cancelled while the child thinks
                message = pipe.recv()
            except (EOFError, ConnectionError):
                raise PlugatError("TextAttack's process ended. Is memory short?") from None
            match message:
                case "score", texts:
                    replies = target.first_replies if texts == [text] else (yield texts)
                    answer = _probabilities(goal, replies, target.victim)
                case "synonyms", word:
                    assert isinstance(sources.synonyms, Synonyms)
                    answer = sources.synonyms(word)
                case "done", edited, queries:
                    target.queries = queries
                    return None if edited is None else str(edited)
                # Counting either of these as a failed attack would flatter the victim.
                case "refused", why:
                    raise PlugatError(why)
                case "crashed", where:
                    row = target.example.row
                    raise PlugatError(f"TextAttack's {plan.recipe} failed on row {row}: {where}.")

    @cached_property
    def _pipe(self) -> Connection:
        ours, theirs = Pipe()
        with theirs:
            # -P keeps the working folder off its import path. What it prints could hold users' texts.
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "plugat_attacks.textattack.child", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self.enter_context(child)
        self.callback(child.kill)
        return self.enter_context(ours)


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
