# Prometheus rules that show an evasion wave begin. docs/operating.md explains them.
# Load this file with `rule_files`, or set the chart's `alerts.enabled` for the Prometheus Operator.
groups:
  - name: plugat
    rules:
      # Each rate is summed over a name's versions and replicas, so that a rollout keeps its history.
      - record: plugat:texts:rate10m
        expr: |
          sum by (namespace, name) (
            label_replace(rate(plugat_predictions_total[10m]), "name", "$1", "plugin_id", "([^@]+).*")
          )
      - record: plugat:signal:rate10m
        expr: |
          sum by (namespace, name, signal) (label_replace(
              label_replace(rate(plugat_reviews_total[10m]), "signal", "review", "", "")
            or label_replace(
              rate(plugat_tamper_count[10m]) - ignoring (le) rate(plugat_tamper_bucket{le="2.0"}[10m]),
              "signal", "tamper", "", "")
            or label_replace(rate(plugat_review_reasons_total{reason="probing"}[10m]), "signal", "probing", "", "")
            or label_replace(rate(plugat_repairs_total[10m]), "signal", "repair:$1", "repair", "(.*)")
            or label_replace(rate(plugat_labels_total[10m]), "signal", "label:$1", "label", "(.*)"),
            "name", "$1", "plugin_id", "([^@]+).*"
          ))
      - record: plugat:signal:share10m
        expr: plugat:signal:rate10m / on (namespace, name) group_left () (plugat:texts:rate10m > 0)
      # The day that ended an hour ago. A signal that it lacks, such as a new kind of repair, had a share of 0.
      - record: plugat:signal:usual_share
        expr: |
          (sum_over_time(plugat:signal:rate10m[1d] offset 1h) or 0 * plugat:signal:rate10m)
          / on (namespace, name) group_left () (sum_over_time(plugat:texts:rate10m[1d] offset 1h) > 0)

      - alert: PlugatEvasionWave
        expr: |
          plugat:signal:share10m{signal!~"label:.*"} > 3 * plugat:signal:usual_share + 0.002
          and 600 * plugat:signal:rate10m >= 20
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }}: {{ $labels.signal }} is at {{ $value | humanizePercentage }} of texts, over three times the usual share."
          description: Look at the newest texts under Review, give verdicts, and train the next version.

      # This needs no history, so it also shows a plugin that has held too much from its first day.
      - alert: PlugatHoldsTooMany
        expr: |
          sum by (namespace, plugin_id) (rate(plugat_reviews_total[1h]))
            / sum by (namespace, plugin_id) (rate(plugat_predictions_total[1h]))
            > 3 * max by (namespace, plugin_id) (plugat_planned_review_rate)
          and sum by (namespace, plugin_id) (increase(plugat_reviews_total[1h])) >= 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin_id }} holds {{ $value | humanizePercentage }} of texts, over three times the share that it was trained for."
          description: Look at the texts under Review. If they are honest, train on an export of this traffic.

      - alert: PlugatLabelFell
        expr: |
          plugat:signal:share10m{signal=~"label:.*"} < 0.5 * plugat:signal:usual_share
          and 600 * plugat:signal:usual_share * on (namespace, name) group_left () plugat:texts:rate10m >= 40
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }}: {{ $labels.signal }} is at {{ $value | humanizePercentage }} of texts, under half the usual share."
          description: If it is a harmful label, a disguise that leaves no trace may be getting through.

      - alert: PlugatVerdictsOverturned
        expr: |
          sum by (namespace, name) (increase(plugat_verdicts_total{outcome="overturned"}[1h])) >= 20
          unless sum by (namespace, name) (rate(plugat_verdicts_total{outcome="overturned"}[1h]))
            <= 5 * sum by (namespace, name) (rate(plugat_verdicts_total{outcome="overturned"}[7d] offset 1h))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }}: people overturned {{ $value | printf \"%.0f\" }} labels in an hour, over five times the usual number."
          description: Train the next version from their verdicts.

      - alert: PlugatReviewQueueFilling
        expr: max by (namespace) (plugat_waiting_reviews_fill) > 0.7
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The texts that wait for a verdict take {{ $value | humanizePercentage }} of their room."
          description: New texts are dropped when it is full, or at 75% if they name no caller. Review some, erase them, or raise --capture-mb.

      - alert: PlugatCapturesDropped
        expr: sum by (namespace, outcome) (rate(plugat_captures_total{outcome=~"overloaded|full|failed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Texts for moderators are being dropped ({{ $labels.outcome }})."
          description: Predictions are not affected. With `failed`, check the store.
