import pytest
import transformers

from plugat import Classifier, InputError, Pipeline, Plugin
from plugat.manifest import Manifest
from tests.tiny import build_model

HEADS = {
    "classes": {"labels": "abc"},
    "multi-label": {"labels": "abc", "problem_type": "multi_label_classification"},
    "single-logit": {"labels": ["toxic"]},
    "regression": {"labels": ["toxic"], "problem_type": "regression"},
}
PAIR = {"text": "the film", "text_pair": "was dull"}
INPUTS = ["so great", ["so great"], ["so great", "awful film"], PAIR, [PAIR, PAIR], [[["a film", "dull"]]]]
OPTIONS = [{}, {"top_k": None}, {"top_k": 1}, {"top_k": 2}, {"function_to_apply": "none"}]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert ours == {"label": theirs["label"], "score": pytest.approx(theirs["score"], abs=1e-4)}
    else:
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)


@pytest.mark.parametrize("head", HEADS)
def test_it_answers_as_the_transformers_pipeline_does(tmp_path, head):
    folder = str(build_model(tmp_path, **HEADS[head]))
    model, theirs = Classifier.load(folder), transformers.pipeline("text-classification", folder)

    for options in OPTIONS:
        configured = transformers.pipeline("text-classification", folder, **options)
        for inputs in INPUTS:
            assert_same(Pipeline(model)(inputs, **options), theirs(inputs, **options))
            assert_same(Pipeline(model, **options)(inputs), configured(inputs))
    long = "so great " * 50 + "awful " * 50
    for cut in ({"truncation": True, "max_length": size} for size in (20, 64)):
        assert_same(Pipeline(model)(long, **cut), theirs(long, **cut))


def test_the_label_that_a_threshold_gives_comes_first(model):
    wary = Plugin(Manifest(model.base, model.labels, thresholds={"NEGATIVE": 1e-9}))

    [answer] = Pipeline(model, plugin=wary, safe_scores=False)("the film was great")

    assert answer["label"] == "NEGATIVE"
    assert answer["score"] < 0.5


def test_an_option_that_would_be_ignored_is_refused(model):
    with pytest.raises(InputError, match="no option 'stride'"):
        Pipeline(model)("a", stride=3)


@pytest.mark.parametrize("threshold", [1e-4, 0.3, 0.9999])
def test_safe_scores_are_over_a_half_exactly_when_the_thresholded_label_is_given(model, threshold):
    plugin = Plugin(Manifest(model.base, model.labels, thresholds={"NEGATIVE": threshold}))
    texts = ["the film was great", "the film was awful", "the"]

    for ranking in Pipeline(model, plugin=plugin)(texts, top_k=None):
        assert ranking[0]["score"] > 0.5
        assert sum(each["score"] for each in ranking) == pytest.approx(1)
