{{- $secrets := without (keys .Values.secrets | sortAlpha) "PLUGAT_ADMIN_KEY" "PLUGAT_PREDICT_KEY" "PLUGAT_MODERATOR_KEY" }}
{{- $part := dict "root" $ "part" "worker" "secrets" $secrets "graceSeconds" 30 }}
{{ include "plugat.deployment" $part }}
          command: [plugat, worker, --alive-file, /tmp/alive]
          readinessProbe: # not a liveness probe: a restart would not help while Redis is down
            exec:
              command: [sh, -c, "find /tmp/alive -mmin -1 | grep -q ."]
            timeoutSeconds: 5
{{- if .Values.worker.autoscaling.enabled }}
---
{{ include "plugat.autoscaler" $part }}
  metrics:
    - type: External
      external:
        metric: {name: {{ quote .Values.worker.autoscaling.metric }}}
        target: {type: AverageValue, averageValue: "1"}
{{- end }}
