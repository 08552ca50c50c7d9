"""A training job's report as one page that needs nothing else."""

from collections.abc import Mapping
from typing import Any

import jinja2

from plugat_attacks.report.markup import visible
from plugat_trainer.recipe import Recipe
from plugat_trainer.tables import notes, tables


def render(report: Mapping[str, Any]) -> str:
    # It has the head and the style of an evaluation's report.
    packages = {"plugat_service.jobs": "templates", "plugat_attacks.report": "templates"}
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(*each) for each in packages.items()])
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["visible"] = visible
    metrics, defaults = report["metrics"], Recipe().to_dict()
    return environment.get_template("training.html").render(
        report,
        tables=tables(metrics),
        notes=list(notes(metrics)),
        options={name: value for name, value in report["recipe"].items() if value != defaults.get(name)},
    )
