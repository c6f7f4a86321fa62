import os
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner

import ctsdask as cts
from ctsdask.cli import cli


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """No test reaches the internet or the user's cache: the proxy is a loopback port that refuses."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            patch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "127.0.0.1,localhost")
        patch.setenv("CTSDASK_CACHE", str(tmp_path_factory.mktemp("cache")))
        folder = os.environ.get("CTSDASK_TEST_DATA")
        patch.setenv("CTSDASK_MIRROR", str(Path(folder).resolve() / "mirror") if folder else "")
        yield


@pytest.fixture(scope="session")
def required():
    """Gives back something that a test needs. Without it the test is skipped, or in CI fails."""
    stop = pytest.fail if os.environ.get("CTSDASK_REQUIRE_TEST_DATA") else pytest.skip
    return lambda found, reason: found or stop(reason)


@pytest.fixture(scope="session")
def data(required):
    """The folder of real data and of R's results on it."""
    folder = os.environ.get("CTSDASK_TEST_DATA")
    required(folder and Path(folder).is_dir(), "needs the real data that CTSDASK_TEST_DATA names")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def mirrored(data):
    """Finds a file of the mirror by its name."""
    return lambda name: next((data / "mirror").rglob(name))


@pytest.fixture(scope="session")
def real(mirrored, tmp_path_factory):
    """Gives the cohort in a file of the mirror, ingested once. Tests must not write to its store."""
    cohorts = {}

    def cohort(name, **options):
        if name not in cohorts:
            cohorts[name] = cts.ingest(mirrored(name), to=tmp_path_factory.mktemp("real") / "real.zarr", **options)
        return cohorts[name]

    return cohort


@pytest.fixture(scope="session")
def truth():
    """A small simulated cohort in memory, with its true fractions and effects."""
    return cts.simulate(600, 80, seed=1, dmct_share=0.05).compute()


@pytest.fixture
def store(truth, tmp_path):
    """A new store of that cohort."""
    cts.ingest(truth, to=tmp_path / "cohort.zarr", tissue="brain")
    return tmp_path / "cohort.zarr"


@pytest.fixture(scope="session")
def cluster():
    """The address of a scheduler with two worker processes."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started.scheduler_address


@pytest.fixture
def command():
    """Runs a command line in this process. It must exit with ``code``, and never with a traceback."""

    def run(*arguments, code=0):
        result = CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
