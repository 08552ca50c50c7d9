# `docker compose up` needs no editing. Choose the model and the keys with variables, or in a .env file:
# see docs/operating.md.
name: plugat

x-plugat: &plugat
  build:
    context: .
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # the API drains for up to 25
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [default, queue]
  volumes:
    - store:/store
    - models:/models

# A variable with no value here is passed on from the shell, if it is set there.
x-environment: &environment
  PLUGAT_MODEL: ${PLUGAT_MODEL:-distilbert/distilbert-base-uncased-finetuned-sst-2-english}
  PLUGAT_REVISION:
  PLUGAT_LABELS:
  PLUGAT_PRECISION:
  PLUGAT_STORE: /store
  PLUGAT_REDIS_URL: redis://:${PLUGAT_REDIS_PASSWORD:-plugat}@redis:6379/0
  HF_TOKEN:

services:
  api:
    <<: *plugat
    command: [plugat, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      PLUGAT_ADMIN_KEY:
      PLUGAT_PREDICT_KEY:
      PLUGAT_MODERATOR_KEY:
      PLUGAT_HIDE_SCORES:
      PLUGAT_DEFAULT_PLUGIN:
      PLUGAT_PIN_PLUGIN:
      PLUGAT_ALLOW_ANY_VERSION:
      PLUGAT_REVIEW_PASSES:
      PLUGAT_REVIEW_AS_WATCHED:
      PLUGAT_LABEL_MAP:
      PLUGAT_STRICT_CHATS:
      PLUGAT_PROBING:
      PLUGAT_PROBING_MINUTES:
      PLUGAT_PROBING_MB:
      PLUGAT_CAPTURE_DAYS:
      PLUGAT_CAPTURE_MB:
      PLUGAT_VERDICT_DAYS:
      PLUGAT_KEEP_JOBS_DAYS:
    ports: ["${PLUGAT_PUBLISH:-127.0.0.1:8000}:8000"]
    depends_on: [redis] # started, not healthy: predictions do not need it
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready', timeout=4)"]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 10m # the first start downloads the model

  worker:
    <<: *plugat
    command: [plugat, worker, --alive-file, /tmp/alive]
    environment: *environment
    cpu_shares: 128 # against the API's 1024, so that on a busy machine predictions come first
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD-SHELL, "find /tmp/alive -mmin -1 | grep -q ."]
      interval: 15s
      timeout: 5s
      retries: 3
      start_period: 30s

  redis:
    image: redis:7.4-alpine
    user: redis
    command: [redis-server, --port, "6379", --dir, /data, --appendonly, "yes", --appendfsync, always,
              --requirepass, "${PLUGAT_REDIS_PASSWORD:-plugat}"]
    environment:
      REDISCLI_AUTH: ${PLUGAT_REDIS_PASSWORD:-plugat}
    restart: unless-stopped
    cap_drop: [ALL]
    networks: [queue] # and no ports: only the API and the workers reach it
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      retries: 5

networks:
  queue:
    internal: true

volumes:
  store:
  models:
  redis:
