import os
import uuid
from importlib.util import find_spec

import numpy as np
import pytest

import ctsdask as cts
from ctsdask.kinds.cohort import coords_table
from ctsdask.store.create import create_store
from tests.cluster import servers


@pytest.fixture(scope="session")
def needs(required):
    def check(*programs, packages=()):
        lacking = [name for name in programs if not servers.program(name)]
        lacking += [name for name in packages if not find_spec(name)]
        required(not lacking, f"needs {', '.join(lacking)}, which .ci/servers installs")

    return check


@pytest.fixture(scope="package", autouse=True)
def no_real_cloud():
    """The user's own accounts are out of reach of these tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="package")
def s3_server(needs, no_real_cloud, tmp_path_factory):
    needs("weed", packages=["obstore", "botocore"])
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as server:
        assert servers.listening(server.process) == {servers.HOST}
        yield server


@pytest.fixture
def setenv(monkeypatch):
    return lambda env: [monkeypatch.setenv(name, value) for name, value in env.items()]


@pytest.fixture
def s3(s3_server, setenv):
    """A URL of this test's own, with the keys to it in the environment."""
    setenv(s3_server.env)
    return f"s3://{servers.BUCKET}/{uuid.uuid4().hex[:8]}"


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path)


@pytest.fixture(scope="package")
def workers(s3_server, tmp_path_factory):
    """A scheduler and two workers, which have keys of their own that can only read."""
    with servers.dask_cluster(tmp_path_factory.mktemp("dask"), 2, s3_server.read_only) as cluster:
        assert set.union(*map(servers.listening, [cluster.scheduler, *cluster.workers])) == {servers.HOST}
        yield cluster


@pytest.fixture(scope="session")
def wide():
    """A cohort in memory whose shards have many chunks."""
    return cts.simulate(5000, 300, missing=0.01, seed=3).compute()


@pytest.fixture
def stored(wide):
    """Writes that cohort to a store of several shards, and opens it."""

    def write(store, shard_rows=2048):
        tables = {"annotation": coords_table(wide, "cpg"), "sheet": coords_table(wide, "sample")}
        create_store(store, [np.asarray(wide["beta"])], shard_rows=shard_rows, **tables)
        return cts.open_cohort(store)

    return write
