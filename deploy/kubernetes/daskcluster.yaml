# A cluster for the Dask Kubernetes operator. docs/clusters.md says how to start it. Replace the image.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: ctsdask
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: scheduler
          image: &image registry.example.org/ctsdask:0.4.0
          # The operator's defaults are dask-scheduler and dask-worker, which Dask no longer installs.
          args: [dask, scheduler, --port, "8786", --dashboard-address, ":8787"]
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          readinessProbe:
            httpGet: { port: http-dashboard, path: /health }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext: &container
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
    service:
      type: ClusterIP
      selector: { dask.org/cluster-name: ctsdask, dask.org/component: scheduler }
      ports:
        - { name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm }
        - { name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard }
  worker:
    replicas: 10
    spec:
      automountServiceAccountToken: false
      securityContext: *pod
      containers:
        - name: worker
          image: *image
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 6GiB]
          envFrom: [{ secretRef: { name: ctsdask-storage } }]
          resources:
            requests: { cpu: "4", memory: 6Gi }
            limits: { memory: 6Gi }
          securityContext: *container
---
# Whoever reaches a scheduler can run code on the workers. Only the cluster's own pods, the operator and pods
# labelled as clients may; `kubectl port-forward`, which Kubernetes authenticates, works too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ctsdask
spec:
  podSelector:
    matchLabels: { dask.org/cluster-name: ctsdask }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { dask.org/cluster-name: ctsdask }
        - podSelector:
            matchLabels: { ctsdask/client: "true" }
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: dask-operator }
          podSelector:
            matchLabels: { app.kubernetes.io/name: dask-kubernetes-operator }
