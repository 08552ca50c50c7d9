"""The guard: deterministic repair of text that was disguised to get past a classifier."""

from plugat.guard.draft import Doubt
from plugat.guard.guard import Guard, Repaired
from plugat.guard.language import LANGUAGES
from plugat.guard.switches import REPAIRS

__all__ = ["LANGUAGES", "REPAIRS", "Doubt", "Guard", "Repaired"]
