"""The real data that the scenarios are drawn from."""

import os
import sys
from pathlib import Path


def real_file(name: str) -> Path:
    """A file anywhere in the folder of test data."""
    folder = os.environ.get("CTSDASK_TEST_DATA")
    found = next(Path(folder).rglob(name), None) if folder else None
    if found is None:
        sys.exit(f"This scenario needs {name}, in the folder that CTSDASK_TEST_DATA names.")
    return found
