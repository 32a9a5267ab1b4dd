# Any Debian base with Python 3.14 and its venv module will do.
ARG BASE=python:3.14.8-slim-bookworm

FROM ${BASE} AS base
# Machine code for a generic CPU is compiled into the image, so no node compiles at start.
# /dev/shm is writable even when the root is not.
ENV PATH=/opt/mlattice/bin:$PATH \
    NUMBA_CPU_NAME=generic \
    MLATTICE_HOST=0.0.0.0 \
    TMPDIR=/dev/shm

FROM base AS build
ENV TMPDIR=/tmp
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY deploy/*.py deploy/
COPY app app
COPY training training
COPY models models
RUN python3 -m venv /opt/mlattice \
    && python deploy/serving_requirements.py > serving.txt \
    && pip install --no-cache-dir --constraint constraints.txt --requirement serving.txt \
    && pip install --no-cache-dir --no-deps . \
    && python -I -c "from mlattice import Predictor; Predictor.load().warm_up()" \
    && chmod -R a+rX /opt/mlattice

FROM build AS train
# LightGBM needs OpenMP. Training compiles a little more, into a folder that it can write.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends "libgomp1=12.*" \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir --constraint constraints.txt ".[train]"
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
WORKDIR /lab
ENTRYPOINT ["mlattice-train"]

FROM base AS serve
COPY --from=build /opt/mlattice /opt/mlattice
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import httpx, os; httpx.get(f\"http://127.0.0.1:{os.getenv('MLATTICE_PORT') or 8000}/health\", trust_env=False).raise_for_status()"]
ENTRYPOINT ["mlattice"]
CMD ["serve"]
