import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
# Imported only where the user already runs them, or by way of an extra of a dependency.
BROUGHT = {"IPython", "dask_gateway", "distributed"}


def imported(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_a_dependency_on_every_platform():
    """What a dependency happens to bring on Linux may be missing elsewhere."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    required = map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["cloud"]])
    declared = {canonicalize_name(each.name) for each in required if not each.marker}
    provided = {
        module
        for module, packages in packages_distributions().items()
        if declared.intersection(map(canonicalize_name, packages))
    }
    allowed = provided | BROUGHT | sys.stdlib_module_names | {"ctsdask"}
    files = list((ROOT / "ctsdask").rglob("*.py"))
    assert "numpy" in {module for file in files for module in imported(file)}
    assert not [f"{file.name}: {module}" for file in files for module in imported(file) if module not in allowed]
