# From the repository's root: docker build --file deploy/Dockerfile --tag icewake:0.1.0 .
ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS wheel
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY shared shared
COPY workers workers
COPY coordinator coordinator
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

# No virtual environment: KubeRay may start Ray from a login shell, which resets PATH.
FROM ${PYTHON_IMAGE}
# This lock has the extras flower, kafka, nats and postgres too.
COPY deploy/requirements.lock /
RUN pip install --no-cache-dir --require-hashes --only-binary :all: --requirement /requirements.lock
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir --no-deps /wheel/*.whl && pip check
COPY deploy/icewake-raylet /usr/local/bin/
RUN useradd --uid 10001 --user-group --create-home icewake

# It writes only to its home and to /tmp.
ENV HOME=/home/icewake \
    ICEWAKE_HOME=/home/icewake/.icewake \
    TMPDIR=/tmp \
    PYTHONUNBUFFERED=1
# Ray demands its token, sends no usage report (one would go to a closed port), and asks no cloud service for TPUs.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1/ \
    RAY_OVERRIDE_RESOURCES='{"TPU":0}'
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /home/icewake
EXPOSE 8480
CMD ["icewake", "serve", "--host=0.0.0.0"]
