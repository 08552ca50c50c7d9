"""The guard: deterministic repair of text that was disguised to get past a classifier."""

from plugat.guard.guard import REPAIRS, Guard, Repaired

__all__ = ["REPAIRS", "Guard", "Repaired"]
