import tarfile
from pathlib import Path

import pytest

import ctsdask as cts
from ctsdask.kinds.cohort import sample_sheet

COHORT = """
[cohorts.{0}]
path = "{0}.parquet"
samples = "{0}.csv"
role = "{1}"
"""
ANALYSES = """
[analyses.fractions]
run = "deconvolve"
reference = "types.csv"

[analyses.disease]
run = "celldmc"
phenotype = "diagnosis"
fractions = "fractions"

[analyses.pooled-disease]
run = "meta"
of = "disease"
"""
CLOCK = """
[analyses.clock]
run = "train"
cohorts = "training"
features = "dmc"
folds = 3

[analyses.older]
run = "associate"
clocks = "clock"
phenotype = "diagnosis"
"""


@pytest.fixture
def planned(tmp_path):
    """Writes the files of simulated cohorts, and a plan for them."""

    def write(*names, more="", clock=False):
        for name in names:
            if not (tmp_path / f"{name}.parquet").exists():
                cohort = cts.simulate(600, 60, seed=ord(name[0]), dmct_share=0.05)
                cohort = cohort.assign_coords(chromosome=("cpg", ["1", "2"] * 300), position=("cpg", range(600)))
                cts.export(cohort, tmp_path / f"{name}.parquet")
                sample_sheet(cohort).to_csv(tmp_path / f"{name}.csv")
                cts.true_reference(cohort).to_csv(tmp_path / "types.csv")
        cohorts = [COHORT.format(name, "validation" if place else "training") for place, name in enumerate(names)]
        (tmp_path / "study.toml").write_text("".join([*cohorts, more, ANALYSES, CLOCK * clock]))
        return tmp_path / "study.toml"

    return write


@pytest.fixture
def unpacked(tmp_path):
    """Gives a folder with the files of a frozen fixture."""

    def unpack(name):
        with tarfile.open(Path(__file__).with_name("fixtures") / name) as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path

    return unpack


@pytest.fixture(autouse=True)
def without_figures(request, monkeypatch):
    """Drawing takes longer than all the rest."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("ctsdask.report.html_page._FIGURE_BYTES", 0)
