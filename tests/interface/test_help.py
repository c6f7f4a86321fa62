"""Help is instant, because declarations import nothing heavy."""

import subprocess
import sys

SCRIPT = """
import sys, click, ctsdask
from ctsdask.cli import cli

def show(command, words):
    cli([*words, "--help"], prog_name="ctsdask", standalone_mode=False)
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        show(command.get_command(None, name), [*words, name])

show(cli, [])
help(ctsdask.ewas)
print(*sys.modules, file=sys.stderr)
"""


def test_no_help_imports_anything_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", SCRIPT], capture_output=True, encoding="utf-8", check=True
    )
    for usage in ("ctsdask celldmc [OPTIONS] STORE", "ctsdask simulate cohort [OPTIONS]", "ewas(cohort, *, phenotype="):
        assert usage in shown.stdout
    heavy = {"numpy", "xarray", "pandas", "dask", "zarr", "pydantic", "matplotlib", "pyarrow", "polars"}
    assert heavy & set(shown.stderr.split()) == set()
