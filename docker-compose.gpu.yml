# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
# The host needs NVIDIA driver 580 or later (for CUDA 13) and the NVIDIA Container Toolkit.
x-gpu: &gpu
  build:
    args:
      PIP_EXTRA_INDEX_URL: "" # PyPI's torch for Linux brings CUDA with it
  environment:
    PLUGAT_DEVICE: cuda # not auto: with no GPU, fail at once rather than run on the CPU
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]

services:
  api: *gpu
  worker: *gpu
