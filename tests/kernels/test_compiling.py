"""Where compiled kernels are found again. These also hold Numba to the parts of its cache that it does not document."""

import importlib
import os
import sys

import pytest
from numba import config

from ctsdask.kernels import compiling


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Loads a kernel anew, as another process would, and says whether calling it took compiling."""
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "doubling.py").write_text(
        "from ctsdask.kernels.compiling import compiled\n@compiled()\ndef doubled(x):\n    return 2 * x\n"
    )

    def compiles(value=1.5):
        kernel = importlib.import_module("doubling").doubled
        assert kernel(value) == 2 * value
        del sys.modules["doubling"]
        return bool(kernel.stats.cache_misses)

    return compiles


def test_a_kernel_is_compiled_once_for_each_release(call, monkeypatch):
    assert [call(), call()] == [True, False]
    monkeypatch.setattr(compiling, "__version__", "99.0")
    assert [call(), call()] == [True, False]


def test_kernels_in_a_read_only_package_are_used_and_others_go_to_the_users_cache(call, tmp_path, monkeypatch):
    call()
    installed = sorted((tmp_path / "__pycache__").iterdir())
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "own"))
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Permissions would not stop root.
    assert [call(), call(2), call(2)] == [False, True, False]
    assert sorted((tmp_path / "__pycache__").iterdir()) == installed


def test_only_the_first_run_with_a_cache_is_called_so(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert [compiling.is_first_run(), compiling.is_first_run()] == [True, False]
