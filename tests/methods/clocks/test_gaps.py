"""CpGs that a cohort lacks altogether."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.catalog import typical
from ctsdask.core.errors import DownloadError
from tools.missing_cpgs import guess_errors, real_cohorts, removal_errors

NEURONS = cts.load_clock("neu-sin")
WEIGHTS = pd.Series(NEURONS.weights, NEURONS.cpgs)
BLOOD = pd.Series(NEURONS.fill, NEURONS.cpgs)
BRAIN = (BLOOD + np.where(BLOOD < 0.5, 0.3, -0.3)).rename("brain")
LARGE, SMALL = WEIGHTS.abs().nlargest(5).index, WEIGHTS.abs().nsmallest(5).index


def cohort_of(means, without=(), **attrs):
    """Three samples around ``means``."""
    beta = means.drop(list(without))
    values = beta.to_numpy()[:, None] + [-0.01, 0, 0.01]
    return xr.Dataset({"beta": (("cpg", "sample"), values)}, {"cpg": beta.index, "sample": list("abc")}, attrs)


def middle(cohort, clock=NEURONS, **options):
    """The age and the reason of the sample that is at the means."""
    result = cts.predict(cohort, clocks=clock, **options).isel(clock=0, sample=1)
    return result["dnam_age"].item(), result["reason"].item()


def true_age(means):
    return pytest.approx(NEURONS.intercept + WEIGHTS @ means)


@pytest.fixture
def published(monkeypatch):
    """Of the published brain cohorts, the first is near BRAIN and the others further."""
    means = {file: BRAIN + 0.05 * at for at, file in enumerate(typical.COHORTS["brain"].values())}
    monkeypatch.setattr(typical, "cohort_means", means.get)


@pytest.fixture
def unreachable(monkeypatch):
    asked = []

    def fail(file):
        asked.append(file)
        raise DownloadError(f"Cannot get {file}.")

    monkeypatch.setattr(typical, "cohort_means", fail)
    return asked


@pytest.mark.parametrize("tissue", [None, "Prefrontal cortex", "BA9"])
def test_a_brain_clock_is_filled_from_brain(tissue, published):
    assert middle(cohort_of(BRAIN, LARGE, tissue=tissue)) == (true_age(BRAIN), "")


def test_the_nearest_cohort_of_the_tissue_fills(published):
    assert middle(cohort_of(BRAIN + 0.05, LARGE))[0] == true_age(BRAIN + 0.05)


def test_each_tissue_of_a_cohort_is_filled_from_its_own(published):
    parts = [cohort_of(means, LARGE) for means in (BRAIN, BLOOD)]
    cohort = xr.concat(parts, "sample").assign_coords(
        sample=list("abcdef"), tissue=("sample", ["cortex"] * 3 + ["whole blood"] * 3)
    )
    ages = cts.predict(cohort, clocks=NEURONS)["dnam_age"].values[:, 0]
    assert list(ages[[1, 4]]) == [true_age(BRAIN), true_age(BLOOD)]


@pytest.mark.parametrize(("tissue", "means"), [("colon", BRAIN), ("cerebellum", 1 - BRAIN), ("blood", BRAIN)])
def test_with_no_fit_value_a_large_gap_gives_no_age_and_the_reason(tissue, means, published):
    age, reason = middle(cohort_of(means, LARGE, tissue=tissue))
    assert np.isnan(age)
    assert "lacks 5 CpGs" in reason
    assert tissue in reason
    assert "--missing fill-any" in reason


def test_with_no_fit_value_a_small_gap_or_fill_any_gives_an_age(published):
    for gap, options in ((SMALL, {}), (LARGE, {"missing": "fill-any"})):
        filled = BRAIN.mask(BRAIN.index.isin(gap), BLOOD)
        assert middle(cohort_of(BRAIN, gap, tissue="colon"), **options) == (true_age(filled), "")


def test_without_a_network_only_a_large_gap_in_brain_costs_the_age(unreachable):
    assert middle(cohort_of(BRAIN)) == (true_age(BRAIN), "")
    assert middle(cohort_of(BLOOD, LARGE, tissue="blood")) == (true_age(BLOOD), "")
    assert not unreachable
    assert middle(cohort_of(BRAIN, SMALL))[1] == ""
    result = cts.predict(cohort_of(BRAIN, LARGE), clocks=NEURONS)
    assert result["dnam_age"].isnull().all()
    assert "values in brain could not be downloaded" in result["reason"].values[0, 0]
    assert "Cannot get MurphyGSE88890.rda" in result.attrs["provenance"]["notes"][0]


def test_a_users_table_is_filled_from_the_samples_tissue(published, tmp_path):
    weights = pd.concat([pd.Series({"intercept": NEURONS.intercept}), WEIGHTS])
    weights.rename("weight").iloc[:-1].to_csv(path := tmp_path / "mine.csv", index_label="cpg")
    last = WEIGHTS.index[-1]
    for means, tissue, tolerance in ((BRAIN, "brain", 1e-6), (BLOOD, "blood", 0.5), (BLOOD, None, 0.5)):
        expected = NEURONS.intercept + WEIGHTS.drop(last) @ means.drop(last)
        assert middle(cohort_of(means, LARGE, tissue=tissue), path)[0] == pytest.approx(expected, abs=tolerance)
    assert "column 'tissue'" in middle(cohort_of(BRAIN, LARGE), path)[1]


def test_a_clocks_own_values_always_fill(unreachable):
    trained = NEURONS.model_copy(update={"fill": BRAIN.tolist(), "fill_tissue": None})
    assert middle(cohort_of(BRAIN, LARGE, tissue="brain"), trained) == (true_age(BRAIN), "")
    assert not unreachable


@pytest.mark.parametrize(
    ("fields", "weight", "given"),
    [
        ({}, 3.9, True),
        ({}, 4.1, False),
        ({"output": [{"step": "log_linear"}]}, 0.18, True),
        ({"output": [{"step": "log_linear"}]}, 0.2, False),
        ({"unit": "weeks"}, 2.1, False),
        ({"unit": "months"}, 0.1, False),
    ],
)
def test_the_limit_is_in_the_clocks_unit_after_its_transform(fields, weight, given):
    """Nothing is known of the second CpG, so it is at most 0.5 from 0.5."""
    clock = cts.Clock(name="mine", cpgs=["cg01", "cg02"], weights=[50, weight], **fields)
    assert np.isfinite(middle(cohort_of(pd.Series({"cg01": 0.5})), clock)[0]) == given


def test_real_cortex_is_no_longer_aged_by_bloods_values(real):
    """Murphy lacks 54 of the clock's CpGs, so its own means cannot fill them."""
    murphy = real("MurphyGSE88890.rda")
    from_blood = NEURONS.model_copy(update={"name": "blood", "fill_tissue": None})
    bias = (cts.predict(murphy, clocks=[NEURONS, from_blood])["dnam_age"] - murphy["age"]).mean("sample").values
    assert abs(bias[0]) < 3 < 6 < bias[1]


@pytest.fixture(scope="module")
def cohorts(data):
    return real_cohorts(data)


def test_other_cohorts_of_the_tissue_fill_better_than_blood_and_far_better_than_zero(cohorts):
    errors = removal_errors(cohorts, draws=30)
    tongs = errors.loc[["neu-sin", "glia-sin", "hep", "liver"]]
    assert (tongs["fill-any"] < tongs["blood"]).all(), errors.to_string()
    assert (errors["fill-any"] < errors["drop"]).all(), errors.to_string()


def test_an_age_that_rests_on_guesses_is_seldom_shifted_by_over_two_years(cohorts):
    shifts = guess_errors(cohorts, draws=10)
    assert shifts.notna().mean() > 0.2
    assert (shifts.dropna().abs() > 2).mean() < 0.025
