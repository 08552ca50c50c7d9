import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.tiny import build_model

TOXIC_BERT = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")


@pytest.fixture(scope="session")
def toxicity(tmp_path_factory, model_dir):
    """A multi-label model with toxic-bert's labels. It calls a bad review toxic, and a good one nothing."""
    folder = tmp_path_factory.mktemp("models") / "toxicity"
    build_model(folder, labels=TOXIC_BERT, problem_type="multi_label_classification")
    weights = load_file(model_dir / "model.safetensors")
    for name, others in (("classifier.weight", 0), ("classifier.bias", -20)):
        negative, positive = weights[name]
        weights[name] = torch.stack([negative - positive, *[torch.full_like(negative, others)] * 5])
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder
