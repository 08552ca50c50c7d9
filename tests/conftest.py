import json
import os

import pytest
from hypothesis import settings

# Tiny models gain nothing from threads, and tests run in several processes at once.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def data_directory(tmp_path_factory):
    """`serve` with no --store keeps one there, so it must not be the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("user-data")))
        yield


@pytest.fixture
def two_threads():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def brief_review(monkeypatch):
    """A review rule is fitted in the same stages, on less text."""
    limits = {"COUNTED_ROWS": 300, "EXAMINED_WORDS": 400}
    for name, count in limits.items():
        monkeypatch.setattr(f"plugat_trainer.review.fitting.{name}", count)


@pytest.fixture(scope="session")
def model_dir(tmp_path_factory):
    """A tiny BERT that tells the toy reviews apart."""
    from tests.tiny import build_model

    return build_model(tmp_path_factory.mktemp("models") / "tiny-reviews", fit=True)


@pytest.fixture(scope="session")
def model(model_dir):
    from plugat import Classifier

    return Classifier.load(model_dir, device="cpu")


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    from tests.tiny import review_rows

    path = tmp_path_factory.mktemp("data") / "reviews.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in review_rows(200)))
    return path
