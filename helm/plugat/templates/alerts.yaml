{{- if .Values.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "plugat.name" . }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
