apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "plugat.name" . }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if not .Values.existingSecret }}
{{- range list "PLUGAT_ADMIN_KEY" "PLUGAT_REDIS_URL" }}
{{- $_ := required (printf "Set secrets.%s, or existingSecret." .) (get $.Values.secrets .) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "plugat.name" . }}
data:
  {{- range $name, $value := .Values.secrets }}
  {{- if $value }}
  {{- if not (kindIs "string" $value) }}{{ fail (printf "Put secrets.%s in quotes." $name) }}{{ end }}
  {{ $name }}: {{ b64enc $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
{{- if include "plugat.makesPredictKey" . }}
{{- $name := printf "%s-predict-key" (include "plugat.name" .) }}
{{- /* An upgrade keeps the key that the cluster has. */}}
{{- $kept := dig "data" "PLUGAT_PREDICT_KEY" "" (lookup "v1" "Secret" .Release.Namespace $name) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  PLUGAT_PREDICT_KEY: {{ default (randAlphaNum 48 | b64enc) $kept | quote }}
{{- end }}
