# The executor, with all that video work needs on a GPU. From the repository's root:
#
#     docker build -f examples/Dockerfile -t video-executor --provenance=false \
#         --output type=image,oci-mediatypes=false .
#     docker run --rm --gpus all video-executor
#
# Those two options give it Docker's manifest: Mesos cannot pull an OCI one.
# No CUDA base image is needed: the wheels bring the runtime, and the host brings the driver.
FROM python:3.12-slim

COPY setup.cfg setup.py pyproject.toml README.md LICENSE /src/
COPY licenses /src/licenses
COPY framework /src/framework
COPY executor /src/executor
RUN pip install --no-cache-dir '/src[gpu]' && rm -r /src

# Mesos mounts the driver only for an image that asks: by this variable since 1.8, by the label
# before. The same variable in an app's `env` does nothing.
ENV NVIDIA_VISIBLE_DEVICES=all
LABEL com.nvidia.volumes.needed=nvidia_driver
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64

# NVIDIA's container runtime leaves out the decoder's libraries without `video`.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video

CMD ["framework", "doctor"]
