# One image for the scheduler, the workers and JupyterLab, since they must all have the same versions.
# From the repository's root: docker build -f deploy/Dockerfile -t ctsdask .

# Numba uses a compiled kernel only on the very CPU model that it was made for, so each image names a general one.
FROM python:3.12-slim AS cpu-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM python:3.12-slim AS cpu-arm64
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""

FROM cpu-${TARGETARCH} AS installed
COPY pyproject.toml README.md LICENSE NOTICE deploy/requirements.txt /source/
COPY ctsdask /source/ctsdask
RUN pip install --no-cache-dir "/source[cloud]" --requirement /source/requirements.txt \
    && rm -r /source \
    && useradd --create-home --uid 1000 jovyan

# Of this stage only the package's folder is kept, with the kernels compiled into it.
FROM installed AS compiled
COPY . /source
RUN pip install --no-cache-dir pytest hypothesis statsmodels xlsxwriter \
    && python /source/deploy/compile_kernels.py

FROM installed
COPY --from=compiled /usr/local/lib/python3.12/site-packages/ctsdask /usr/local/lib/python3.12/site-packages/ctsdask
# A number, so that Kubernetes can tell that it is not root.
USER 1000
WORKDIR /home/jovyan
CMD ["ctsdask", "--help"]
