# JupyterHub with Dask Gateway: values for the two charts that Chart.yaml names.
# Replace all that has "example" in it. Secrets are given at installation, never here.

jupyterhub:
  proxy:
    https:
      enabled: true
      hosts: [hub.example.org]
      letsencrypt: { contactEmail: admin@example.org }
  hub:
    config:
      # The chart's own default lets anyone in, with any password.
      JupyterHub: { authenticator_class: github }
      Authenticator: { allow_all: false, allowed_users: [] }
      GitHubOAuthenticator:
        oauth_callback_url: https://hub.example.org/hub/oauth_callback
        allowed_organizations: []
        scope: ["read:org"]
    # The chart makes this service's token, and Gateway reads it from the hub's secret. Dashboards go by its URL.
    services:
      dask-gateway: { url: "http://traefik-dask-gateway", display: false }
    # JupyterHub's default scopes, and the use of Gateway.
    loadRoles:
      user:
        scopes: [self, "access:services!service=dask-gateway"]
      server:
        scopes: ["users:activity!user", "access:servers!server", "access:services!service=dask-gateway"]
  singleuser:
    image: &image { name: registry.example.org/ctsdask, tag: "0.4.0" }
    cmd: jupyterhub-singleuser
    uid: 1000
    allowPrivilegeEscalation: false
    memory: { guarantee: 4G, limit: 16G }
    extraEnv:
      DASK_GATEWAY__ADDRESS: http://traefik-dask-gateway/services/dask-gateway
      DASK_GATEWAY__PROXY_ADDRESS: gateway://traefik-dask-gateway:80
      DASK_GATEWAY__PUBLIC_ADDRESS: /services/dask-gateway/
      DASK_GATEWAY__AUTH__TYPE: jupyterhub
      AWS_ACCESS_KEY_ID:
        valueFrom: { secretKeyRef: { name: ctsdask-storage, key: AWS_ACCESS_KEY_ID } }
      AWS_SECRET_ACCESS_KEY:
        valueFrom: { secretKeyRef: { name: ctsdask-storage, key: AWS_SECRET_ACCESS_KEY } }
      AWS_REGION:
        valueFrom: { secretKeyRef: { name: ctsdask-storage, key: AWS_REGION } }
    networkPolicy:
      # Users' pods reach their schedulers through the Gateway's proxy, and through nothing else.
      egress:
        - to:
            - podSelector:
                matchLabels: { app.kubernetes.io/name: dask-gateway, app.kubernetes.io/component: traefik }
          ports: [{ port: 8000 }]

dask-gateway:
  fullnameOverride: dask-gateway # so that its proxy is traefik-dask-gateway, whatever the release is called
  gateway:
    prefix: /services/dask-gateway
    auth:
      type: jupyterhub
      jupyterhub: { jupyterhubServiceName: dask-gateway }
    backend:
      image: *image
      scheduler:
        cores: { request: 1, limit: 2 }
        memory: { request: 2G, limit: 4G }
        extraPodConfig: &pod
          automountServiceAccountToken: false
          securityContext: { runAsNonRoot: true, runAsUser: 1000 }
        extraContainerConfig:
          securityContext: &container
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      worker:
        cores: { request: 4, limit: 4 }
        memory: { request: 6G, limit: 6G }
        threads: 4
        extraPodConfig: *pod
        extraContainerConfig:
          securityContext: *container
          envFrom: [{ secretRef: { name: ctsdask-storage } }]
    extraConfig:
      ctsdask: |
        # Gateway's defaults are dask-scheduler and dask-worker, which Dask no longer installs.
        c.ClusterConfig.scheduler_cmd = ["dask", "scheduler"]
        c.ClusterConfig.worker_cmd = ["dask", "worker"]
        c.ClusterConfig.idle_timeout = 3600
        c.ClusterConfig.cluster_max_workers = 200
  traefik:
    service: { type: ClusterIP }
