# A scheduler, two workers, an S3 server and JupyterLab on one machine. docs/clusters.md says how to start it.
# There is no default secret: Compose stops until .env, beside this file, gives them.
name: ctsdask

x-confined: &confined
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ctsdask: &ctsdask
  <<: *confined
  image: ctsdask
  pull_policy: never

x-storage: &storage
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_EC2_METADATA_DISABLED: "true"

services:
  s3:
    <<: *confined
    image: chrislusf/seaweedfs:4.18
    user: "1000:1000"
    # Only the S3 port checks keys, so the server's other parts stay inside the container.
    command:
      - server
      - -s3
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment: *storage # Its one account has these keys, and makes a bucket by writing to it.
    volumes: ["objects:/data"]
    networks: [cluster]

  # Whoever reaches a scheduler can run code on the workers, so it has no port on the host.
  scheduler:
    <<: *ctsdask
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [dask, scheduler, --port, "8786", --dashboard-address, ":8787"]
    networks: [cluster]

  worker:
    <<: *ctsdask
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "2", --memory-limit, 3GiB]
    environment: *storage
    deploy: { replicas: 2 }
    depends_on: [scheduler, s3]
    networks: [cluster]

  lab:
    <<: *ctsdask
    command: [jupyter, lab, --ip, 0.0.0.0, --no-browser, --ServerProxy.host_allowlist, scheduler]
    environment:
      <<: *storage
      JUPYTER_TOKEN: ${JUPYTER_TOKEN:?set it in .env}
      DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786
      # The dashboard is served through JupyterLab, behind its token.
      DASK_DISTRIBUTED__DASHBOARD__LINK: "/proxy/scheduler:8787/status"
    ports: ["127.0.0.1:8888:8888"]
    volumes: ["home:/home/jovyan"]
    depends_on: [scheduler, s3]
    networks: [cluster, outside]

networks:
  cluster: { internal: true }
  outside: {}

volumes:
  objects: {}
  home: {}
