"""Machines unlike the developers': a Windows code page, and nowhere to write but the working folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ctsdask as cts

PACKAGE = Path(cts.__file__).parent


def run(*arguments, cwd=PACKAGE.parent, **settings):
    unset = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "CTSDASK_CACHE", "PYTHONPATH")
    env = {key: value for key, value in os.environ.items() if key not in unset} | settings
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, env=env, capture_output=True)


@pytest.mark.parametrize(
    ("arguments", "code", "stream"), [(["--help"], 0, "stdout"), (["info", "β.zarr"], 1, "stderr")]
)
def test_a_pipe_gets_utf8_whatever_the_code_page(arguments, code, stream):
    done = run("-m", "ctsdask", *arguments, PYTHONIOENCODING="cp1252")
    assert done.returncode == code
    assert "β" in getattr(done, stream).decode()


def test_kernels_and_figures_need_no_cache(tmp_path):
    """A file stands where each cache's folder would be, which stops even root."""
    shutil.copytree(PACKAGE, tmp_path / "ctsdask", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(tmp_path.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    (scratch := tmp_path / "tmp").mkdir()
    (tmp_path / "beta.csv").write_text("cpg,a,b\ncg00000029,0.25,0.5\ncg00000108,0.75,1\n")
    script = """
import importlib, pkgutil
import ctsdask as cts
for module in pkgutil.walk_packages(cts.__path__, "ctsdask."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
cohort = cts.ingest("beta.csv", to="s.zarr").assign_coords(age=("sample", [30, 60]))
ages = cts.predict(cohort, clocks=cts.Clock(name="c", cpgs=["cg00000029"], weights=[100]))
cts.plots.dnam_ages(ages).savefig("ages.png")
print(cts.__file__, ages["dnam_age"].values.ravel().round(1))
"""
    done = run("-c", script, cwd=tmp_path, HOME=str(tmp_path / "home"), TMPDIR=str(scratch))
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.decode().strip() == f"{tmp_path / 'ctsdask' / '__init__.py'} [25. 50.]"
    assert not list(scratch.iterdir())
