import shutil
from pathlib import Path

import pytest

import ctsdask as cts
from ctsdask.kinds.description import describe


@pytest.fixture(scope="module")
def cohort(truth):
    sheet = {"site": ("sample", ["a"] * 30 + ["b"] * 50), "smoker": ("sample", ["yes", "no"] * 40)}
    return truth.assign_coords(sheet)


@pytest.fixture(scope="module")
def fractions(cohort):
    return cohort[["fraction"]].drop_attrs()


def test_a_test_is_described(cohort, fractions):
    about = describe(cts.celldmc(cohort, phenotype="smoker", baseline="no", fractions=fractions, covariates="site"))
    assert (about.kind, about.function, about.outcome, about.method) == ("effects", "celldmc", "beta", "calibrated")
    assert about.contrast_in() == ("yes", "no")
    assert about.adjusted_for == ["site", "sex", "age", "cell fractions"]
    assert set(about.dims) == {"cpg", "cell_type", "other_type"}
    assert (about.samples, about.pooled) == (80, False)


def test_a_slice_is_described_as_what_is_left(cohort):
    effects = cts.ewas(cohort, phenotype="age", by="site")
    assert describe(effects).samples == 80
    assert describe(effects.sel(cohort=["b"])).samples == 50
    about = describe(effects.sel(cohort="a"))
    assert (about.samples, about.chosen, set(about.dims)) == (30, ("cohort",), {"cohort", "cpg"})
    assert describe(cts.meta(effects)[["p"]]).pooled


def test_a_dataset_without_attributes_is_known_by_its_variables(cohort, fractions):
    assert [describe(each).kind for each in (cohort, fractions, fractions[[]])] == ["cohort", "fractions", "other"]


def test_writing_a_description_loses_nothing(cohort, fractions):
    tested = cts.associate(cohort, phenotype="age", fractions=fractions, by="site")
    for result in (tested, cts.meta(tested), cts.merge_types(fractions, "brain=neuronal+glial")):
        assert describe(result).to_attrs().items() >= result.attrs.items()


def test_results_of_the_first_release_were_classic(tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "store/fixtures/format1.zarr", tmp_path / "old.zarr")
    found = [describe(cts.open_result(store, result["name"])) for result in cts.info(store)["results"]]
    assert {about.method for about in found if about.kind == "effects"} == {"classic"}
    assert "other" not in {about.kind for about in found}
