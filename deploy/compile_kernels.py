"""Compile the kernels into the installed package, so that no user and no new worker waits for that.

    python deploy/compile_kernels.py

Numba compiles a kernel for the types that it is called with. So this runs the demo, and then the tests of the folders
that have kernels or call them; a new kernel is covered by its own tests.
"""

import importlib
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from numba.extending import is_jitted

import ctsdask

ROOT = Path(__file__).resolve().parents[1]
TESTS = ("kernels", "models", "methods", "readers")


def uncompiled() -> list[str]:
    """The kernels of which the package has no compiled form."""
    lacking = []
    for found in pkgutil.walk_packages(ctsdask.__path__, "ctsdask."):
        if found.name != "ctsdask.__main__":
            module = importlib.import_module(found.name)
            file = Path(module.__file__)
            for name, kernel in vars(module).items():
                own = is_jitted(kernel) and kernel.__module__ == found.name
                if own and not any(file.parent.glob(f"__pycache__/{file.stem}.{name}-*.nbc")):
                    lacking.append(f"{found.name}.{name}")
    return lacking


def main() -> None:
    with TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "ctsdask", "demo", "--quiet"], cwd=scratch, check=True)
        # Away from the checkout, the tests import the installed package.
        for name in ("tests", "benchmarks", "tools"):
            shutil.copytree(ROOT / name, Path(scratch, name))
        shutil.copy(ROOT / "pyproject.toml", scratch)
        # They are only work for the kernels here, so one that fails stops nothing.
        options = ["-q", "--tb=no", "-r", "fE", "--continue-on-collection-errors"]
        subprocess.run([sys.executable, "-m", "pytest", *options, *(f"tests/{name}" for name in TESTS)], cwd=scratch)
    if lacking := uncompiled():
        print(f"No test calls these, so they will be compiled when first used: {', '.join(lacking)}")
    else:
        print("Every kernel is compiled.")


if __name__ == "__main__":
    main()
