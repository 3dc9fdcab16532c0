# The image for kuberay.yaml. Build it from the root of the checkout. PyTorch's wheels bring their own CUDA.
FROM python:3.14-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/checkout
COPY pyproject.toml README.md requirements.lock ./
COPY raysearch raysearch
COPY search_spaces search_spaces
RUN pip install --no-cache-dir --constraint requirements.lock ".[pretrained]"

WORKDIR /
# Where GKE mounts the GPU's driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV MLFLOW_DISABLE_TELEMETRY=true RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
