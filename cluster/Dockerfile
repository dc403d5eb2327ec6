# From the repository's root:  docker build -f cluster/Dockerfile -t depthgen .
FROM python:3.12-slim-bookworm

# The EGL loader, and Mesa for machines with no NVIDIA card. KubeRay's health checks need wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libegl1 libopengl0 libegl-mesa0 libgl1-mesa-dri libxext6 wget \
    && rm -rf /var/lib/apt/lists/*

# NVIDIA's container runtime mounts its EGL library only for the graphics capability, and does not
# always mount the file that names it.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics
RUN printf '%s\n' '{"file_format_version": "1.0.0", "ICD": {"library_path": "libEGL_nvidia.so.0"}}' \
    > /usr/share/glvnd/egl_vendor.d/10_nvidia.json

# GKE has no such runtime, and mounts the host's driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    __EGL_VENDOR_LIBRARY_DIRS=/usr/share/glvnd/egl_vendor.d:/usr/local/nvidia/share/glvnd/egl_vendor.d

# Ray asks for the cluster's token, and reports nothing to its makers.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

WORKDIR /opt/depthgen
COPY pyproject.toml README.md LICENSE NOTICE ./
COPY depthgen depthgen
COPY recognition recognition
COPY cluster/worker_requirements.py cluster/
# This image renders, verifies and publishes. It has no torch, so `recognition` does not run in it.
RUN python cluster/worker_requirements.py > requirements.txt \
    && pip install --no-cache-dir -r requirements.txt "ray==2.61.0" \
    && pip install --no-cache-dir --no-deps "anny==0.6.2" . \
    && useradd --create-home --uid 1000 depthgen

USER 1000
WORKDIR /home/depthgen
CMD ["depthgen", "doctor"]
