import runpy
from pathlib import Path


def test_the_reference_is_up_to_date():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "reference.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["reference"](), "run: python -m tools.reference"
