"""Machines unlike the developers': a Windows code page, and nowhere to write but the working folder."""

import os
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
