from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def made():
    """The folder of files that ``make.R`` made."""
    return Path(__file__).parent / "fixtures"
