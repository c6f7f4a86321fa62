"""The fixture is a store as format 1 was first released. It is never written again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ctsdask as cts

BETA = (np.arange(40 * 12).reshape(40, 12) ** 2 % 97 / 100).astype(np.float32)
BETA[3, 4] = np.nan
AGE = np.arange(12) * 5.0 + 21


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).with_name("fixtures") / "format1.zarr", tmp_path / "format1.zarr")


def test_the_cohort_opens_whole(released):
    cohort = cts.open_cohort(released)
    np.testing.assert_array_equal(cohort["beta"], BETA)
    np.testing.assert_array_equal(cohort["age"], AGE)
    assert cohort["cpg"].values.tolist() == [f"cg{row:08d}" for row in range(40)]
    assert cohort["sample"].values.tolist() == list("ABCDEFGHIJKL")
    assert cohort["chromosome"].values.tolist() == ["1", "X"] * 20
    assert cohort["sample_cell_type"].isnull().values.tolist() == [False, True] * 6
    assert cohort["sex"].values.tolist() == ["female"] * 6 + ["male"] * 6
    assert (cohort.attrs["cohort"], cohort.attrs["tissue"]) == ("format1", "brain")


def test_its_results_open_whole_and_know_whether_they_are_stale(released):
    results = cts.open_tree(released)["results"]
    assert sorted(results) == ["by-age", "by-sex", "mine"]
    np.testing.assert_allclose(
        results["by-age"]["p"][:3], [stats.linregress(AGE, y).pvalue for y in BETA[:3]], rtol=1e-5
    )
    assert results["by-age"]["n"][3] == 11
    np.testing.assert_allclose(results["mine"]["dnam_age"][:, 0], 2 + 10 * BETA[0], rtol=1e-6)
    assert [bool(result["stale"]) for result in cts.info(released)["results"]] == [False, True, False]


def test_its_results_are_exported_and_reported(released, tmp_path):
    for name, rows in {"by-age": 40, "by-sex": 40, "mine": 12}.items():
        cts.export(cts.open_result(released, name), tmp_path / f"{name}.csv")
        assert len(pd.read_csv(tmp_path / f"{name}.csv")) == rows
    cts.write_report(released, tmp_path / "report.html", check=False)
    page = (tmp_path / "report.html").read_text()
    assert 'id="analysis-by-age"' in page
    assert 'id="analysis-mine"' in page
    assert "<strong>by-sex</strong>: It is stale" in page


def test_it_takes_new_results(released):
    cts.save(cts.ewas(cts.open_cohort(released), phenotype="sex", age_model="none"), released, name="by-sex")
    assert cts.info(released)["results"][1]["sequence"] == 2
    assert not cts.open_result(released, "by-sex").attrs["saved"]["stale"]
