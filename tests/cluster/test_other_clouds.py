"""Azure against Microsoft's emulator, and Google Cloud Storage's XML API against SeaweedFS, which speaks it too."""

import base64
import hmac
import json
import secrets
from email.utils import formatdate

import pytest
import requests
import xarray as xr

import ctsdask as cts
from ctsdask.files.location import Location
from tests.cluster import servers
from tests.cluster.servers import BUCKET, HOST


@pytest.fixture
def azure(needs, tmp_path, setenv):
    needs("azurite-blob", packages=["obstore", "botocore"])
    (port,), key = servers.free_ports(1), secrets.token_bytes(32)
    endpoint, text_key = f"http://{HOST}:{port}/lab", base64.b64encode(key).decode()

    def make_container():
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        lines = ["PUT", *[""] * 11, *map(":".join, headers.items()), f"/lab/lab/{BUCKET}", "restype:container"]
        signature = base64.b64encode(hmac.digest(key, "\n".join(lines).encode(), "sha256")).decode()
        headers["Authorization"] = f"SharedKey lab:{signature}"
        return requests.put(f"{endpoint}/{BUCKET}?restype=container", headers=headers).ok

    command = [servers.program("azurite-blob"), "--blobHost", HOST, "--blobPort", port, "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck"]
    with servers.started(command, tmp_path / "azurite.log", {"AZURITE_ACCOUNTS": f"lab:{text_key}"}):
        servers.wait_for(make_container, "Azurite")
        setenv({"AZURE_STORAGE_ACCOUNT_NAME": "lab", "AZURE_STORAGE_ACCOUNT_KEY": text_key})
        setenv({"AZURE_STORAGE_ENDPOINT": endpoint})
        yield f"az://{BUCKET}/a.zarr"


@pytest.fixture
def google(s3, s3_server, setenv):
    """SeaweedFS knows no Google tokens, so a front signs each request for it. The account is a dummy."""
    with servers.signing_front(s3_server.env) as url:
        account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "dummy")
        setenv({"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps({**account, "gcs_base_url": url, "disable_oauth": True})})
        yield f"gs{s3.removeprefix('s3')}/a.zarr"


@pytest.mark.parametrize("cloud", ["azure", "google"])
def test_a_store_is_made_analysed_verified_and_removed(cloud, request, stored, wide):
    store = request.getfixturevalue(cloud)
    cohort = stored(store)
    cts.save(cts.ewas(cohort, phenotype="age"), store)
    xr.testing.assert_allclose(cts.open_result(store, "ewas-age").compute(), cts.ewas(wide, phenotype="age"))
    xr.testing.assert_allclose(cts.predict(cohort, clocks="hannum"), cts.predict(wide, clocks="hannum"))
    assert cts.verify(store)["results"] == 1
    cts.remove(store)
    assert Location.of(store).entries() == {}
