{{- define "plugat.name" -}}
{{- ternary .Release.Name (printf "%s-plugat" .Release.Name) (contains "plugat" .Release.Name) | trunc 56 | trimSuffix "-" -}}
{{- end }}

{{- define "plugat.makesPredictKey" -}}
{{- $isGiven := and (not .Values.existingSecret) .Values.secrets.PLUGAT_PREDICT_KEY }}
{{- if not (or .Values.openPredictions $isGiven) }}true{{ end }}
{{- end }}

{{/* The templates below take (dict "root" $ "part" "api"), or "worker". */}}

{{- define "plugat.selector" -}}
app.kubernetes.io/name: plugat
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "plugat.metadata" -}}
name: {{ include "plugat.name" .root }}-{{ .part }}
labels:
  {{- include "plugat.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* A Deployment, up to the fields in which the two containers differ. "secrets" names those that it gets. */}}
{{- define "plugat.deployment" -}}
{{- $values := .root.Values }}
{{- $own := get $values .part }}
{{- if not (hasPrefix "s3://" $values.store) }}{{ fail "Set store to s3://BUCKET/PREFIX." }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plugat.metadata" . | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "plugat.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "plugat.selector" . | nindent 8 }}
      annotations:
        checksum/secrets: {{ toJson $values.secrets | sha256sum | quote }}
        {{- range $name, $value := $own.podAnnotations }}
        {{ $name | quote }}: {{ toString $value | quote }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "plugat.name" .root }}
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set variables such as PLUGAT_PORT
      terminationGracePeriodSeconds: {{ .graceSeconds }}
      imagePullSecrets: {{ toJson $values.image.pullSecrets }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "plugat.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: models
          {{- with $values.modelCache.existingClaim }}
          persistentVolumeClaim: {claimName: {{ quote . }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
      containers:
        - name: {{ .part }}
          image: {{ printf "%s:%s" (required "Set image.repository." $values.image.repository) (toString (default .root.Chart.AppVersion $values.image.tag)) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: models, mountPath: /models}
          {{- $resources := deepCopy $own.resources }}
          {{- $env := dict "HOME" "/tmp" "PLUGAT_STORE" $values.store "PLUGAT_MODEL" (required "Set model." $values.model) }}
          {{- if $own.gpus }}
          {{- $resources = mergeOverwrite $resources (dict "limits" (dict "nvidia.com/gpu" $own.gpus)) }}
          {{- $_ := set $env "PLUGAT_DEVICE" "cuda" }}
          {{- end }}
          resources: {{ toJson $resources }}
          env:
            {{- $env = mergeOverwrite $env $values.env $own.env }}
            {{- range $name, $value := $env }}
            {{- if not (kindIs "invalid" $value) }}
            {{- /* toJson, since toString would write a large number as 1e+06. */}}
            - {name: {{ quote $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
            {{- end }}
            {{- end }}
            {{- if and (dig "requests" "cpu" "" $resources) (not (hasKey $env "OMP_NUM_THREADS")) }}
            - name: OMP_NUM_THREADS # or with no CPU limit, each pod would use every core of its node
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
            {{- end }}
            {{- range .secrets }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ default (include "plugat.name" $.root) $values.existingSecret | quote }}
                  key: {{ . }}
                  optional: {{ not (has . (list "PLUGAT_ADMIN_KEY" "PLUGAT_REDIS_URL")) }}
            {{- end }}
{{- end }}

{{/* A HorizontalPodAutoscaler, up to its metrics. */}}
{{- define "plugat.autoscaler" -}}
{{- $own := get .root.Values .part -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "plugat.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "plugat.name" .root }}-{{ .part }}}
  minReplicas: {{ $own.autoscaling.minReplicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
{{- end }}
