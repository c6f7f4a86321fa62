# One image for the scheduler, the workers and JupyterLab, since they must all have the same versions.
# From the repository's root: docker build -f deploy/Dockerfile -t ctsdask .
FROM python:3.12-slim

# Bokeh draws the dashboard. Keep jupyterhub at the major version of the hub itself.
ARG EXTRAS="bokeh jupyterlab jupyter-server-proxy jupyterhub dask-gateway"
COPY pyproject.toml README.md LICENSE /source/
COPY ctsdask /source/ctsdask
RUN pip install --no-cache-dir "/source[cloud]" ${EXTRAS} \
    && rm -r /source \
    && useradd --create-home --uid 1000 jovyan

# A number, so that Kubernetes can tell that it is not root.
USER 1000
WORKDIR /home/jovyan
ENV NUMBA_CACHE_DIR=/tmp/numba
CMD ["ctsdask", "--help"]
