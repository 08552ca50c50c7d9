# docs/operating.md explains these.

image:
  repository: "" # required: build docker/Dockerfile, and push it to your registry
  tag: "" # by default, the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

model: "" # required: a hub name, or a folder in the model cache such as /models/mine
store: "" # required: s3://BUCKET/PREFIX

# Variables for the API and the workers, such as PLUGAT_REVISION, AWS_ENDPOINT_URL or AWS_DEFAULT_REGION.
env: {}

# A Secret of your own, with the keys that are listed under `secrets`. Without it, the chart makes one.
existingSecret: ""
secrets:
  PLUGAT_ADMIN_KEY: "" # required
  PLUGAT_REDIS_URL: "" # required
  PLUGAT_PREDICT_KEY: "" # without it, the chart makes one
  PLUGAT_MODERATOR_KEY: ""
  AWS_ACCESS_KEY_ID: "" # leave both out if the service account has a role
  AWS_SECRET_ACCESS_KEY: ""
  HF_TOKEN: ""

# True lets anyone who can reach the service predict, unless you give a PLUGAT_PREDICT_KEY.
openPredictions: false

serviceAccount:
  annotations: {}

# Where models are downloaded to. Without a claim, each new pod downloads its own.
modelCache:
  existingClaim: "" # pods on several nodes need ReadWriteMany

service:
  type: ClusterIP
  port: 80

# A PrometheusRule with the rules of alerts.yml. It needs the Prometheus Operator.
alerts:
  enabled: false
  labels: {} # those that your Prometheus selects rules by

api:
  replicas: 2
  env:
    PLUGAT_KEEP_JOBS_DAYS: 90
    # PLUGAT_DEFAULT_PLUGIN: spam # until it is live, requests are refused and never get the base model
    # PLUGAT_CAPTURE_DAYS: 7 # keep the texts that are sent to review, for moderators
    # PLUGAT_REVIEW_AS_WATCHED: true # or with no moderators, flag them all
    # PLUGAT_PROBING: true
    # PLUGAT_PIN_PLUGIN: true
  leaveSeconds: 5 # how long a pod that is ending still takes requests, while the cluster stops sending them
  drainSeconds: 25 # how long it then waits for those in progress
  maxUnavailable: 1 # its disruption budget
  gpus: 0
  resources:
    requests: {cpu: 2, memory: 2Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 60

worker:
  replicas: 1
  env: {}
  gpus: 0
  resources:
    requests: {cpu: 2, memory: 4Gi}
    limits: {memory: 8Gi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  autoscaling: # one worker for each job that is queued or running
    enabled: false
    minReplicas: 1
    maxReplicas: 4
    metric: plugat_unfinished_jobs # as your external metrics adapter names it
