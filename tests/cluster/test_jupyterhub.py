"""A user logs in to JupyterHub, and in a notebook gets a cluster from Dask Gateway and analyses a store on S3."""

import json
import re
import secrets
import uuid
from contextlib import closing

import pytest
import requests
import xarray as xr
import yaml

import ctsdask as cts
from tests.cluster.servers import HOST, ROOT, free_ports, listening, program, started, wait_for

CELL = """
import subprocess
from dask_gateway import Gateway
import ctsdask as cts

cluster = Gateway().new_cluster()
cluster.scale(1)
client = cluster.get_client()
cts.save(cts.ewas(cts.open_cohort(STORE), phenotype="age"), STORE)
print("tasks:", sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))
terminal = subprocess.run(["ctsdask", "verify", STORE, "--scheduler", f"gateway:{cluster.name}"], capture_output=True)
print(terminal.stdout.decode(), terminal.stderr.decode())
"""


def settings(values):
    return "".join(f"c.{name} = {value!r}\n" for name, value in values.items())


@pytest.fixture
def hub(needs, s3_server, tmp_path):
    needs("configurable-http-proxy", packages=["jupyterhub", "jupyter_server", "ipykernel", "dask_gateway_server"])
    public, api, proxy_api, gateway, gateway_api = (f"{HOST}:{port}" for port in free_ports(5))
    password, token = secrets.token_hex(16), secrets.token_hex(16)
    # The addresses, the roles and the commands that start a cluster are those that the Helm values ship.
    text = re.sub(r"//traefik-dask-gateway(:80)?", f"//{gateway}", (ROOT / "deploy/helm/values.yaml").read_text())
    values = yaml.safe_load(text)
    of_hub, of_gateway = values["jupyterhub"]["hub"], values["dask-gateway"]["gateway"]
    user_env = {
        **s3_server.env,
        **{name: value for name, value in values["jupyterhub"]["singleuser"]["extraEnv"].items() if "GATEWAY" in name},
        "PATH": program("ctsdask").rpartition("/")[0] + ":/usr/bin:/bin",
    }
    hub_settings = {
        "JupyterHub.bind_url": f"http://{public}",
        "JupyterHub.hub_bind_url": f"http://{api}",
        "ConfigurableHTTPProxy.api_url": f"http://{proxy_api}",
        "ConfigurableHTTPProxy.command": [program("configurable-http-proxy")],
        "JupyterHub.authenticator_class": "shared-password",
        "SharedPasswordAuthenticator.user_password": password,
        "Authenticator.allowed_users": {"analyst"},
        "JupyterHub.spawner_class": "simple",
        "SimpleLocalProcessSpawner.home_dir_template": f"{tmp_path}/{{username}}",
        "Spawner.cmd": [program("jupyterhub-singleuser"), "--allow-root"],
        "Spawner.ip": HOST,
        "Spawner.http_timeout": 120,
        "Spawner.environment": user_env,
        "JupyterHub.services": [{"name": "dask-gateway", "api_token": token, **of_hub["services"]["dask-gateway"]}],
        "JupyterHub.load_roles": [{"name": name, **role} for name, role in of_hub["loadRoles"].items()],
    }
    gateway_settings = {
        "DaskGateway.address": gateway_api,
        "Proxy.address": gateway,
        "Proxy.prefix": of_gateway["prefix"],
        "DaskGateway.backend_class": "dask_gateway_server.backends.local.UnsafeLocalBackend",
        "DaskGateway.authenticator_class": "dask_gateway_server.auth.JupyterHubAuthenticator",
        "JupyterHubAuthenticator.jupyterhub_api_token": token,
        "JupyterHubAuthenticator.jupyterhub_api_url": f"http://{api}/hub/api",
        "JupyterHubAuthenticator.jupyterhub_service_name": of_gateway["auth"]["jupyterhub"]["jupyterhubServiceName"],
        "LocalBackend.clusters_directory": str(tmp_path),
        "ClusterConfig.environment": s3_server.read_only,
    }
    shipped = of_gateway["extraConfig"]["ctsdask"]
    on_loopback = f"c.ClusterConfig.worker_cmd += ['--host', {HOST!r}]\n"
    (tmp_path / "jupyterhub_config.py").write_text(settings(hub_settings))
    (tmp_path / "dask_gateway_config.py").write_text(settings(gateway_settings) + shipped + on_loopback)
    with (
        started([program("jupyterhub")], tmp_path / "hub.log") as first,
        started([program("dask-gateway-server")], tmp_path / "gateway.log", {"PATH": user_env["PATH"]}) as second,
    ):
        wait_for(lambda: requests.get(f"http://{public}/services/dask-gateway/api/health").ok, "the hub and Gateway")
        yield public, password
        assert listening(first) | listening(second) == {HOST}


def log_in(session, address, password):
    session.get(f"http://{address}/hub/login")
    form = {"username": "analyst", "password": password, "_xsrf": session.cookies["_xsrf"]}
    return session.post(f"http://{address}/hub/login", data=form)


def run_cell(session, address, code):
    """The messages that a notebook would get."""
    from websocket import create_connection

    server = f"{address}/user/analyst"
    wait_for(lambda: session.get(f"http://{server}/").url.startswith(f"http://{server}"), "the user's server")
    # A page that needs a login leads a browser through the hub's OAuth, and back with the server's cookie.
    session.get(f"http://{server}/files/absent", headers={"Sec-Fetch-Mode": "navigate"})
    session.get(f"http://{server}/")
    headers = {"X-XSRFToken": session.cookies.get("_xsrf", path="/user/analyst/")}
    kernel = session.post(f"http://{server}/api/kernels", headers=headers).json()["id"]
    cookie = "; ".join(f"{each.name}={each.value}" for each in session.cookies if each.path == "/user/analyst/")
    url = f"ws://{server}/api/kernels/{kernel}/channels"
    with closing(create_connection(url, 150, cookie=cookie, header=headers)) as channel:
        header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3", "session": "test"}
        content = {"code": code, "silent": False}
        channel.send(json.dumps({"header": header, "parent_header": {}, "metadata": {}, "content": content}))
        while True:
            message = json.loads(channel.recv())
            if message["parent_header"].get("msg_id") == header["msg_id"]:
                if message["content"].get("execution_state") == "idle":
                    return
                yield message["msg_type"], message["content"]


def test_a_user_logs_in_gets_a_cluster_and_analyses_on_it(hub, s3, stored):
    address, password = hub
    cohort = stored(store := f"{s3}/a.zarr")
    with requests.Session() as session:
        assert session.get(f"http://{address}/services/dask-gateway/api/v1/clusters/").status_code == 401
        assert log_in(session, address, "not the password").status_code == 403
        assert log_in(session, address, password).ok
        messages = list(run_cell(session, address, f"STORE = {store!r}\n{CELL}"))
    assert [content for kind, content in messages if kind == "error"] == []
    printed = "".join(content["text"] for kind, content in messages if kind == "stream")
    shown = "".join(content["data"].get("text/html", "") for kind, content in messages if "display_data" in kind)
    assert "tasks: 1" in printed  # the whole analysis
    assert "Traceback" not in printed
    assert "is sound" in printed
    assert "<progress" in shown
    assert '<a href="/services/dask-gateway/clusters/' in shown
    xr.testing.assert_allclose(cts.open_result(store, "ewas-age").compute(), cts.ewas(cohort, phenotype="age"))
