apiVersion: v2
name: plugat
description: plugat's API and workers, on an outside S3 and Redis.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
