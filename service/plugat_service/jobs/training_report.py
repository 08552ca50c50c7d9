"""A training job's report as one page that needs nothing else."""

from collections.abc import Mapping
from typing import Any

import jinja2

from plugat_attacks.report.markup import visible

_PAGE = """\
{% macro show(value) -%}
  {% if value is mapping -%}
    <table>{% for key, item in value.items() %}
      <tr><th scope="row">{{ key | replace("_", " ") }}<td>{{ show(item) }}{% endfor %}
    </table>
  {%- elif value is float %}{{ "%.4g" | format(value) }}
  {%- elif value is none %}–
  {%- elif value is iterable and value is not string -%}
    {% for item in value %}{{ show(item) }}{{ ", " if not loop.last and item is not mapping }}{% endfor %}
  {%- else %}{{ value }}{% endif %}
{%- endmacro -%}
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Training of {{ plugin_id }}</title>
<style>
  body { font: 16px/1.5 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto; padding: 0 1rem }
  table { border-collapse: collapse }
  th, td { text-align: left; vertical-align: top; padding: .15rem 1rem .15rem 0; overflow-wrap: anywhere }
  th { font-weight: 500; color: #555; overflow-wrap: normal }
  svg { width: 100%; border: 1px solid #ccc }
  .failed { padding: .75rem 1rem; background: #fde8e8; color: #8b1010 }
</style>
<h1>Training of {{ plugin_id }}</h1>
<p>For {{ base.name }}. Parts: {{ parts | join(", ") or "none" }}.
Finished on {{ date }}.
{% for role, name in files.items() %}{{ role | replace("_", " ") | capitalize }}: {{ name }}. {% endfor %}</p>
{% if failed %}
<p class="failed">It failed its gate, so it goes live only by force. {{ metrics.failures | join(" ") }}</p>
{% endif %}
{% if must_pass_failing %}
<h2>Must-pass rows that it gets wrong</h2>
<table>
  <tr><th>Text<th>Should be<th>Gets
  {% for row in must_pass_failing %}
  <tr><td dir="auto">{{ "No longer kept" if row.text is none else row.text | visible }}
    {{ (row.text_pair or "") | visible }}<td>{{ show(row.expected) }}<td>{{ show(row.given) }}
  {% endfor %}
</table>
{% endif %}
{% for trick in metrics.tricks %}
<h2>Trick {{ loop.index }}, {{ "learned from the evasions" if trick.is_new else "kept from before" }}</h2>
<ul>{% for change in trick.changes %}<li>{{ change }}{% endfor %}</ul>
<table>
  <tr><th>Held-out rows that wear it<th>Texts<th>Base<th>Plugin<th>Undisguised
  {% for name, rates in [("Caught", trick.caught), ("Honest texts flagged", trick.flagged)] if rates %}
  <tr><th scope="row">{{ name }}<td>{{ rates.texts }}
    {% for key in ("before", "after", "undisguised") %}<td>{{ "{:.1%}".format(rates[key]) }}{% endfor %}
  {% endfor %}
</table>
{% endfor %}
<h2>Measured on held-out examples</h2>
{{ show(metrics) }}
{% if losses | length > 1 %}{% set top = losses | map("last") | max %}
<h2>Loss</h2>
<p>From 0 to {{ show(top) }}, over the whole training.</p>
<svg viewBox="0 0 600 200" role="img" aria-label="The loss curve">
  <polyline fill="none" stroke="#1f5fbf" stroke-width="2" points="
    {% for x, loss in losses %}{{ (600 * x) | round(1) }},{{ (198 - 196 * loss / (top or 1)) | round(1) }}
    {% endfor %}"/>
</svg>
{% endif %}
<h2>Decision rule</h2>
{{ show({"temperature": temperature, "thresholds": thresholds or none, "harmful labels": watch or none}) }}
<h2>Recipe</h2>
{{ show(recipe) }}
"""


def render(report: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(autoescape=True)
    environment.filters["visible"] = visible
    return environment.from_string(_PAGE).render(report)
