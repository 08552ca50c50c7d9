"""The alert rules, run by promtool on made-up traffic."""

import json
import re
import subprocess
from pathlib import Path

from plugat.prediction import Prediction
from plugat_service.config import Retention
from tests.service.harness import hosted, ok, program
from tests.tiny import filter_plugin

RULES = Path(__file__).parents[3] / "helm/plugat/alerts.yml"
QUIET_MINUTES = 90


def series(name, before, after):
    """A counter that grows by `before` each minute, and after the quiet time by `after`."""
    return {
        "series": name,
        "values": f"0+{before}x{QUIET_MINUTES} {before * QUIET_MINUTES + after}+{after}x40",
    }


def traffic(*, texts=(1000, 1000), reviews=(20, 20), spam=(100, 100), untampered=(995, 995), version=1):
    own = f'plugin_id="p@{version}"'
    return [
        series(f"plugat_predictions_total{{{own}}}", *texts),
        series(f"plugat_tamper_count{{{own}}}", *texts),
        series(f'plugat_tamper_bucket{{{own},le="2.0"}}', *untampered),
        series(f"plugat_reviews_total{{{own}}}", *reviews),
        series(f'plugat_labels_total{{{own},label="spam"}}', *spam),
    ]


def planned(rate):
    return {"series": 'plugat_planned_review_rate{plugin_id="p@1"}', "values": f"{rate}x130"}


def case(inputs, *firing):
    """Exactly these alerts fire 25 minutes after the quiet time, and none before it."""
    alerts = 'count by (alertname, signal) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": inputs,
        "promql_expr_test": [
            {"expr": alerts, "eval_time": f"{QUIET_MINUTES}m", "exp_samples": []},
            {
                "expr": alerts,
                "eval_time": f"{QUIET_MINUTES + 25}m",
                "exp_samples": [{"labels": "{" + labels + "}", "value": 1} for labels in firing],
            },
        ],
    }


def test_a_wave_fires_and_more_traffic_or_a_rollout_does_not(tmp_path):
    wave = 'alertname="PlugatEvasionWave",signal='
    new_repair = {"series": 'plugat_repairs_total{plugin_id="p@1",repair="tags"}', "values": "_x90 5+5x40"}
    old = traffic(texts=(1000, 0), reviews=(20, 0), spam=(100, 0), untampered=(995, 0))
    new = traffic(texts=(0, 1000), reviews=(0, 20), spam=(0, 100), untampered=(0, 995), version=2)
    cases = [
        case(traffic(texts=(1000, 5000), reviews=(20, 100), spam=(100, 500), untampered=(995, 4975))),
        case(old + new),
        case(traffic(texts=(10, 10), reviews=(0, 1), spam=(1, 0), untampered=(10, 9))),  # too few to tell
        case(traffic(reviews=(20, 90), untampered=(995, 930)), wave + '"review"', wave + '"tamper"'),
        case([*traffic(), new_repair], wave + '"repair:tags"'),
        case(traffic(spam=(100, 30)), 'alertname="PlugatLabelFell",signal="label:spam"'),
        case(traffic(spam=(100, 0)), 'alertname="PlugatLabelFell",signal="label:spam"'),
        case([*traffic(reviews=(20, 55)), planned(0.02)]),
        case([*traffic(reviews=(20, 55)), planned(0.008)], 'alertname="PlugatHoldsTooMany"'),
        case(
            [series('plugat_verdicts_total{name="p",outcome="overturned"}', 0, 2)],
            'alertname="PlugatVerdictsOverturned"',
        ),
        case([series('plugat_captures_total{outcome="full"}', 0, 1)], 'alertname="PlugatCapturesDropped"'),
        case(
            [{"series": "plugat_waiting_reviews_fill", "values": "0.1x90 0.9x40"}],
            'alertname="PlugatReviewQueueFilling"',
        ),
    ]
    (file := tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))

    for command in (["check", "rules", RULES], ["test", "rules", file]):
        done = subprocess.run([program("promtool"), *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_service_has_every_metric_that_the_rules_read(model_dir, model):
    with hosted(model_dir, retention=Retention(capture_days=1)) as api:
        api.upload("p", filter_plugin(model))
        api.predict("the film was great")
        ok(api.post("/feedback", json={"text": "a", "label": "POSITIVE"}), 201)
        probed = Prediction("a", 1, {}, [], ["a"], 1, ["tags"], False, review=True, reasons=["probing"])
        api.service.traffic.count_answers("p@1", [probed], None)
        exposed = api.get("/metrics").text

    assert set(re.findall(r"plugat_\w+", RULES.read_text())) <= set(re.findall(r"(?m)^\w+", exposed))
    assert 'plugat_tamper_bucket{le="2.0",plugin_id="p@1"}' in exposed
    assert 'plugat_planned_review_rate{plugin_id="p@1"} 0.005' in exposed
    assert 'plugat_labels_total{label="NEGATIVE",plugin_id="p@1"} 0.0' in exposed
    assert 'plugat_review_reasons_total{plugin_id="p@1",reason="span"} 0.0' in exposed
