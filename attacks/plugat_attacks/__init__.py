"""Attack a text classifier, with and without a plugin, and report what gets through."""

from typing import TYPE_CHECKING

from plugat._lazy import lazy_exports
from plugat_attacks.settings import Settings

if TYPE_CHECKING:
    from plugat_attacks.evaluation import evaluate
    from plugat_attacks.report import Report
    from plugat_attacks.synonyms import Synonyms, load_synonyms
else:
    __getattr__ = lazy_exports(
        __name__,
        {"evaluate": "evaluation", "Report": "report", "Synonyms": "synonyms", "load_synonyms": "synonyms"},
    )

__all__ = ["Report", "Settings", "Synonyms", "evaluate", "load_synonyms"]
