"""Attack a text classifier, with and without a plugin, and report what gets through."""

from typing import TYPE_CHECKING

from plugat._lazy import lazy_exports
from plugat_attacks.settings import Settings

if TYPE_CHECKING:
    from plugat_attacks.edits.synonyms import Synonyms, load_synonyms
    from plugat_attacks.evaluation.measure import measure
    from plugat_attacks.evaluation.run import evaluate, evaluate_accuracy
    from plugat_attacks.report.accuracy_report import Report
    from plugat_attacks.report.filter_report import FilterReport
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "evaluate": "evaluation.run",
            "evaluate_accuracy": "evaluation.run",
            "measure": "evaluation.measure",
            "FilterReport": "report.filter_report",
            "Report": "report.accuracy_report",
            "Synonyms": "edits.synonyms",
            "load_synonyms": "edits.synonyms",
        },
    )

__all__ = [
    "FilterReport",
    "Report",
    "Settings",
    "Synonyms",
    "evaluate",
    "evaluate_accuracy",
    "load_synonyms",
    "measure",
]
