"""Loading a base model from a folder or the hub."""

from plugat.pretrained.fallback import load_network, load_tokenizer
from plugat.pretrained.model import load_backend

__all__ = ["load_backend", "load_network", "load_tokenizer"]
