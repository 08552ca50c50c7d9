# One image for the API and the workers. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t plugat .
FROM python:3.11-slim-bookworm AS build

# This index has torch without CUDA, which is gigabytes smaller. Set it to nothing for a GPU.
ARG PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu
# Such as [textattack], with the brackets.
ARG EXTRAS=
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY plugins plugins
COPY attacks attacks
COPY trainer trainer
COPY service service
COPY cli cli
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv /opt/plugat && /opt/plugat/bin/pip install ".${EXTRAS}"

FROM python:3.11-slim-bookworm

# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home plugat && install -d -o plugat -g plugat -m 700 /store /models
COPY --from=build /opt/plugat /opt/plugat
ENV PATH=/opt/plugat/bin:$PATH HF_HOME=/models HF_HUB_DISABLE_PROGRESS_BARS=1
USER 10001
WORKDIR /home/plugat
EXPOSE 8000
# --port is given because Kubernetes sets PLUGAT_PORT to a URL wherever a Service is named plugat.
CMD ["plugat", "serve", "--host", "0.0.0.0", "--port", "8000", "--store", "/store"]
