{{- $api := .Values.api }}
{{- $part := dict "root" $ "part" "api" "secrets" (keys .Values.secrets | sortAlpha) "graceSeconds" (add $api.leaveSeconds $api.drainSeconds 15) }}
{{ include "plugat.deployment" $part }}
          command: [plugat, serve, --host, 0.0.0.0, --port, "8000"]
          args: [--leave-s, {{ quote $api.leaveSeconds }}, --drain-s, {{ quote $api.drainSeconds }}]
          {{- if include "plugat.makesPredictKey" . }}
          envFrom: # a key in existingSecret takes its place, since `env` wins over this
            - secretRef: {name: {{ include "plugat.name" . }}-predict-key}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe: # the port opens once the model has been downloaded and loaded
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  {{- include "plugat.metadata" $part | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "plugat.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "plugat.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: {{ $api.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow # a pod that waits for a plugin must not hold up a node's drain
  selector:
    matchLabels:
      {{- include "plugat.selector" $part | nindent 6 }}
{{- if $api.autoscaling.enabled }}
---
{{ include "plugat.autoscaler" $part }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $api.autoscaling.cpuPercent }}}
{{- end }}
