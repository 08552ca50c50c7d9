"""TextAttack's recipes against tiny victims. One child process serves them all, as its start is slow."""

import logging
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import transformers

from plugat import Example, InputError, PlugatError
from plugat.task import Task
from plugat_attacks.edits.masked_lm import MaskedLM
from plugat_attacks.edits.similarity import SentenceEncoder
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.synonyms import Synonyms
from plugat_attacks.edits.text import words_changed
from plugat_attacks.search import engine
from plugat_attacks.search.goal import Goal
from plugat_attacks.settings import PAPERS, Settings
from plugat_attacks.textattack import Referee
from plugat_attacks.victims.victim import query
from tests.attacks.toys import scoring

pytestmark = pytest.mark.skipif(not find_spec("textattack"), reason="needs plugat[textattack]")

TASK = Task(("NEGATIVE", "POSITIVE"))
REVIEW = Example("we thought the film was wonderful and great today", (1,), row=7)
KEYWORDS = ("wonderful", "great")


def keyword_victim(logits=lambda found: [0, 2 * found - 1], task=TASK, asked=None):
    """Its logits depend only on how many keywords are left in the last text of a query."""

    def run(queries):
        if asked is not None:
            asked.extend(queries)
        words = [(text if pair is None else pair).split() for text, pair in queries]
        return np.array([logits(sum(k in each for k in KEYWORDS)) for each in words], dtype=float)

    return scoring(run, task)


@pytest.fixture(scope="module")
def sources(model_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked-lm")
    transformers.set_seed(0)
    transformers.BertForMaskedLM(transformers.AutoConfig.from_pretrained(model_dir)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(model_dir).save_pretrained(folder)
    synonyms = Synonyms.from_table({"wonderful": ["marvelous"], "great": ["splendid"]}, name="two words")
    return Sources(synonyms, MaskedLM(str(folder)), SentenceEncoder(str(folder)))


@pytest.fixture(scope="module")
def referee():
    import nltk

    with pytest.MonkeyPatch.context() as patch, Referee() as referee:
        patch.setattr(nltk.data, "path", [])
        yield referee


@pytest.fixture
def attack(referee, sources):
    def attack(name, victim=None, example=REVIEW, sources=sources, **settings):
        recipe = referee.build_recipe(name, Settings(**settings), sources)
        proposals = engine.run(victim or keyword_victim(), [example], recipe, Settings(**settings))
        [proposal] = filter(None, proposals)
        return proposal

    return attack


@pytest.mark.parametrize("name", PAPERS)
def test_every_recipe_removes_the_word_that_decides(attack, name):
    proposal = attack(name, example=Example("we thought the film was wonderful today", (1,)))

    assert proposal.text.startswith("we thought the film was ")
    assert "wonderful" not in proposal.text.split()
    assert proposal.queries > 1


def test_textfooler_draws_on_the_users_synonyms(attack):
    assert attack("textfooler").text == "we thought the film was marvelous and splendid today"


def test_a_victim_that_holds_is_not_reported_as_beaten(attack):
    assert attack("deepwordbug", keyword_victim(lambda found: [0, 1 + found])).text is None


def test_the_seed_fixes_the_edits(attack):
    assert attack("deepwordbug", seed=1) == attack("deepwordbug", seed=1) != attack("deepwordbug", seed=2)


@pytest.mark.parametrize("name", ["deepwordbug", "pruthi", "pwws"])
def test_the_query_budget_holds(attack, name):
    asked = []
    proposal = attack(name, keyword_victim(lambda found: [0, 1 + found], asked=asked), query_budget=10)
    assert len(asked) <= proposal.queries == 10


def test_the_limit_on_words_holds(attack):
    assert attack("deepwordbug", max_words_changed=0.1).text is None
    assert words_changed(REVIEW.text, attack("deepwordbug", max_words_changed=0.2).text) == 2


def test_only_the_second_text_of_a_pair_is_edited(attack):
    asked = []
    proposal = attack(
        "deepwordbug", keyword_victim(asked=asked), Example("a great question", (1,), REVIEW.text)
    )
    assert proposal.text
    assert {first for first, _ in asked} == {"a great question"}


@pytest.mark.parametrize(
    ("task", "logits", "settings", "edits"),
    [
        (replace(TASK, thresholds={1: 0.9}), lambda found: [0, 2 * found - 1], {}, 1),
        (Task(TASK.labels, "single_logit"), lambda found: [2 * found - 1], {}, 2),
        (Task(("a", "b"), "multi_label"), lambda found: [-5, 2 * found - 1], {}, 2),
        (Task(("a", "b", "c")), lambda found: [2.5 - 2 * found, found, 1.5], {}, 1),
        (Task(("a", "b", "c")), lambda found: [2.5 - 2 * found, found, 1.5], {"to_label": "a"}, 2),
    ],
    ids=["threshold", "single logit", "multi-label", "any other label", "one other label"],
)
def test_it_pursues_the_evaluators_goal(attack, task, logits, settings, edits):
    victim = keyword_victim(logits, task)

    edited = attack("deepwordbug", victim, **settings).text

    assert Goal.of(REVIEW.labels, victim.policy, Settings(**settings)).is_reached(
        victim.ask([query(REVIEW, edited)])[0].labels
    )
    assert words_changed(REVIEW.text, edited) == edits


@pytest.mark.parametrize("name", PAPERS)
def test_awkward_texts_do_not_stop_it(attack, name):
    stubborn = keyword_victim(lambda found: [0, 1 + found])
    for text in ("", "?!", "the", "great", "İ 很好 👩‍🎨\n\x00 great", "qwertyuiopasdfgh great", "- a " * 40):
        assert attack(name, stubborn, Example(text, (1,)), query_budget=200).text is None


def test_its_separator_in_a_text_cuts_nothing_off(attack):
    assert attack("deepwordbug", example=Example("a great <SPLIT> the", (1,))).text.endswith(" <SPLIT> the")


def test_stand_ins_are_named(referee, sources):
    def named(name, **settings):
        return " ".join(referee.build_recipe(name, Settings(**settings), sources).stand_ins)

    for part in ("two words", sources.encoder.name, "parts of speech"):
        assert part in named("textfooler")
    assert "not checked" in named("textbugger", similarity="off")
    assert "cosine" in named("pwws", similarity="strict")
    assert "WordNet" in named("pwws")
    assert sources.masked_lm.name in named("bert-attack")


def test_what_it_cannot_run_is_refused_before_it_starts(referee, sources):
    with pytest.raises(InputError, match="no recipe 'leetspeak'"):
        Settings(attacks="leetspeak", engine="textattack")
    with pytest.raises(InputError, match="not a language model"):
        referee.build_recipe("textfooler", Settings(), replace(sources, synonyms=sources.masked_lm))


def test_this_process_is_left_alone(attack):
    logger = logging.getLogger("made before the attack")
    attack("deepwordbug")
    assert "textattack" not in sys.modules
    assert not logger.disabled


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_fault_in_textattack_is_an_error_and_not_a_text_that_held(attack, monkeypatch):
    monkeypatch.setattr(
        "plugat_attacks.textattack.referee._probabilities",
        lambda goal, replies, victim: np.full((len(replies), 2), np.nan),
    )

    with pytest.raises(PlugatError, match=r"DeepWordBugGao2018 failed on row 7: ValueError in \w+\.py"):
        attack("deepwordbug")
