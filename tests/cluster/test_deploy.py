"""The files in deploy/, checked by their own tools as far as that goes without a container engine."""

import json
import os
import re
import secrets
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import requests
import yaml

import ctsdask as cts
from tests.cluster import servers
from tests.cluster.servers import HOST, ROOT, program

DEPLOY = ROOT / "deploy"
SECRETS = ("S3_ACCESS_KEY", "S3_SECRET_KEY", "JUPYTER_TOKEN")


def run(name, *arguments, **env):
    command = [program(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **env})


def assert_is_a_dask_command(words):
    """Dask itself parses the options, without starting anything."""
    from distributed.cli import dask_scheduler, dask_worker

    assert words[0] == "dask"
    {"scheduler": dask_scheduler, "worker": dask_worker}[words[1]].main.make_context("dask", list(words[2:]))


def test_the_dockerfile_is_valid_copies_what_exists_and_ends_as_a_user(needs):
    needs("dockerfile-utils")
    linted = run("dockerfile-utils", "lint", DEPLOY / "Dockerfile")
    assert (linted.returncode, linted.stdout.strip()) == (0, "")
    text = (DEPLOY / "Dockerfile").read_text()
    sent = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    copied = {name for line in re.findall(r"(?m)^COPY (?!--from)(.+) \S+$", text) for name in line.split()} - {"."}
    assert copied >= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["license-files"])
    for name in copied:
        assert (ROOT / name).exists()
        assert f"!{name}" in sent
    assert re.findall(r"(?m)^USER (.+)", text) == ["1000"]


def test_the_image_has_the_versions_of_the_charts():
    chart = yaml.safe_load((DEPLOY / "helm/Chart.yaml").read_text())
    charts = {each["name"]: each["version"] for each in chart["dependencies"]}
    pinned = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (DEPLOY / "requirements.txt").read_text()))
    assert pinned == {"jupyterhub": chart["appVersion"], "dask-gateway": charts["dask-gateway"]}
    assert set(yaml.safe_load((DEPLOY / "helm/values.yaml").read_text())) == set(charts)


def composed(**env):
    arguments = ["--env-file", os.devnull, "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return run("docker-compose", *arguments, **{**dict.fromkeys(SECRETS, "given"), **env})


def test_compose_wants_every_secret_and_opens_only_jupyterlab_on_loopback(needs):
    needs("docker-compose")
    for name in SECRETS:
        assert f"{name} is missing a value" in composed(**{name: ""}).stderr
    project = json.loads(composed().stdout)
    services = project["services"]
    assert [(name, port["host_ip"]) for name in services for port in services[name].get("ports", [])] == [("lab", HOST)]
    assert project["networks"]["cluster"]["internal"]
    assert all(service.get("user", "1000").startswith("1000") for service in services.values())
    for name in ("scheduler", "worker"):
        assert list(services[name]["networks"]) == ["cluster"]
        assert_is_a_dask_command(services[name]["command"])


def test_composes_s3_server_takes_its_keys_and_no_others(needs, tmp_path, setenv):
    needs("docker-compose", "weed", packages=["obstore", "botocore"])
    keys = {"S3_ACCESS_KEY": secrets.token_hex(10), "S3_SECRET_KEY": secrets.token_hex(20)}
    service = json.loads(composed(**keys).stdout)["services"]["s3"]
    port, ports = servers.weed_ports()
    env = {**service["environment"], "AWS_ENDPOINT_URL": f"http://{HOST}:{port}", "AWS_CONFIG_FILE": os.devnull}
    words = [word.replace("0.0.0.0", HOST).replace("=/data", f"={tmp_path}") for word in service["command"]]
    with servers.started([program("weed"), *words, *ports], tmp_path / "weed.log", env) as process:
        servers.wait_for(lambda: servers.put(env, "cohorts/first"), "SeaweedFS to make a bucket as it is written to")
        assert servers.listening(process) == {HOST}
        setenv(env)
        with pytest.raises(cts.StoreError, match="There is no store"):
            cts.open_cohort("s3://cohorts/a.zarr")
        setenv({"AWS_SECRET_ACCESS_KEY": "another"})
        with pytest.raises(cts.StoreError, match="access is denied"):
            cts.open_cohort("s3://cohorts/a.zarr")
        assert requests.get(f"http://{HOST}:{port}/cohorts").status_code == 403


def test_helm_reads_the_values_and_they_let_nobody_in_by_default(needs, tmp_path):
    """The charts themselves cannot be had offline, so Helm renders the values through one that only prints them."""
    needs("helm", packages=["dask_gateway_server"])
    from dask_gateway_server.backends.kubernetes import KubeClusterConfig
    from traitlets.config import Config

    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: echo, version: 0.1.0}")
    (tmp_path / "templates/values.yaml").write_text("{{ toYaml .Values }}")
    rendered = run("helm", "template", tmp_path, "--values", DEPLOY / "helm/values.yaml")
    assert rendered.returncode == 0, rendered.stderr
    values = yaml.safe_load(rendered.stdout)
    assert not re.search(r"(?i)password|apiToken|client_secret", rendered.stdout)
    hub, gateway = values["jupyterhub"], values["dask-gateway"]["gateway"]
    assert hub["hub"]["config"]["JupyterHub"]["authenticator_class"] != "dummy"
    assert hub["hub"]["config"]["Authenticator"] == {"allow_all": False, "allowed_users": []}
    assert hub["singleuser"]["image"] == gateway["backend"]["image"]
    assert (gateway["auth"]["type"], values["dask-gateway"]["traefik"]["service"]["type"]) == (
        "jupyterhub",
        "ClusterIP",
    )
    proxy, env = f"traefik-{values['dask-gateway']['fullnameOverride']}", hub["singleuser"]["extraEnv"]
    assert hub["hub"]["services"]["dask-gateway"]["url"] == f"http://{proxy}"
    assert env["DASK_GATEWAY__ADDRESS"] == f"http://{proxy}{gateway['prefix']}"
    assert env["DASK_GATEWAY__PROXY_ADDRESS"] == f"gateway://{proxy}:80"
    exec(gateway["extraConfig"]["ctsdask"], {"c": (config := Config())})
    assert set(config.ClusterConfig) <= set(KubeClusterConfig.class_trait_names(config=True))
    cluster = KubeClusterConfig(config=config)
    assert (cluster.scheduler_cmd, cluster.worker_cmd) == (["dask", "scheduler"], ["dask", "worker"])


def closed(schema):
    """Kubernetes drops a field that a schema does not list; here that is an error."""
    if isinstance(schema, dict):
        strict = schema.get("type") == "object" and "properties" in schema
        return {**({"additionalProperties": False} if strict else {}), **{k: closed(v) for k, v in schema.items()}}
    return schema


def test_the_daskcluster_fits_the_operators_schema_and_is_closed_to_other_pods(needs):
    needs("helm", packages=["jsonschema", "kubernetes_validate"])
    import jsonschema
    import kubernetes_validate

    chart = next((servers.HOME / "python").glob("dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator"))
    definitions = yaml.safe_load_all(run("helm", "show", "crds", chart).stdout)
    definition = next(each for each in definitions if each and each["spec"]["names"]["kind"] == "DaskCluster")
    cluster, policy = yaml.safe_load_all((DEPLOY / "kubernetes/daskcluster.yaml").read_text())
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    jsonschema.validate(cluster["spec"], closed(schema))
    kubernetes_validate.validate(policy, kubernetes_validate.utils.latest_version(), strict=True)
    assert cluster["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    assert policy["spec"]["podSelector"]["matchLabels"] == {"dask.org/cluster-name": cluster["metadata"]["name"]}
    for part in cluster["spec"].values():
        assert part["spec"]["securityContext"]["runAsNonRoot"]
        assert_is_a_dask_command(part["spec"]["containers"][0]["args"])


def test_the_slurm_example_runs_a_plan_over_tls(needs, store, tmp_path):
    """Stand-ins for sbatch and scancel run dask-jobqueue's job script on this machine."""
    needs(packages=["dask_jobqueue", "cryptography"])
    stand_ins = {
        "sbatch": f'sed "/dask_worker/s/$/ --host {HOST}/" "$1" > job.sh\nsetsid bash job.sh > job.log 2>&1 &\necho $!',
        "scancel": 'kill -- "-$1" || true',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "study.toml").write_text(
        f'[cohorts.a]\npath = "{store}"\n[analyses.age]\nrun = "ewas"\nphenotype = "age"\n'
    )
    options = ["--jobs", "1", "--cores", "1", "--queue", "short", "--host", HOST]
    done = subprocess.run(
        [sys.executable, DEPLOY / "slurm.py", "study.toml", *options],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    job = Path(tmp_path, "job.sh").read_text()
    assert all(words in job for words in ("#SBATCH -p short", f"tls://{HOST}:", "--tls-key"))
    assert list(tmp_path.rglob("report.html"))
