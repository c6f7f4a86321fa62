# JupyterHub and Dask Gateway, each by its own chart. docs/clusters.md says how to install this one.
apiVersion: v2
name: ctsdask-hub
version: 1.0.0
# The JupyterHub of the chart below. ../requirements.txt pins the same one, and the same Dask Gateway.
appVersion: "5.5.0"
dependencies:
  - name: jupyterhub
    version: 4.4.0
    repository: https://hub.jupyter.org/helm-chart/
  - name: dask-gateway
    version: 2026.3.0
    repository: https://helm.dask.org/
