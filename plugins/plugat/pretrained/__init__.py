"""Loading a base model from a folder or the hub."""

from plugat.pretrained.fallback import loading
from plugat.pretrained.model import Pretrained, load_pretrained, task_of

__all__ = ["Pretrained", "load_pretrained", "loading", "task_of"]
