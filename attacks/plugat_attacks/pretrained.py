"""Loading the `transformers` models that attacks lean on."""

from typing import Any

from plugat.errors import ModelError

MASKED_LM = "google-bert/bert-base-uncased"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def load_pretrained(auto_class: str, name: str, *, device: str) -> tuple[Any, Any]:
    """A tokenizer and a frozen float32 model. A repository's own code is never run."""
    from plugat.device import choose_device
    from plugat.pretrained import load_network, load_tokenizer

    model, lacking = load_network(name, None, auto_class=auto_class)
    tokenizer = load_tokenizer(name, None)
    missing = [key for key in lacking if auto_class != "AutoModel" or "pooler" not in key]
    if missing:
        raise ModelError(f"{name} was not trained for this: it has no weights for {missing[0]}.")
    return tokenizer, model.to(choose_device(device)).eval().requires_grad_(False)


def max_tokens(tokenizer: Any, model: Any) -> int:
    """A tokenizer with no stated limit reports a huge one; RoBERTa's positions start at 2."""
    positions = getattr(model.config, "max_position_embeddings", 512)
    stated = tokenizer.model_max_length
    return int(stated if stated <= positions else positions - 2)
