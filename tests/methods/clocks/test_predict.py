import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import ctsdask as cts
from ctsdask.kinds.clock_steps import Standardise
from ctsdask.store.arrays import StoredArray

BRAIN = "Neu-In,Glia-In,Brain,Neu-Sin,Glia-Sin"


@pytest.fixture
def clock(truth):
    cpgs = truth.indexes["cpg"][5:600:15].tolist()
    weights = np.random.default_rng(0).normal(0, 10, 40).tolist()
    return cts.Clock(name="mine", intercept=50, cpgs=cpgs, weights=weights, fill=[0.25] * 40)


@pytest.fixture
def intrinsic(clock):
    return clock.model_copy(update={"input": Standardise(cell_types=["a", "b", "c"])})


def ages(cohort, clock, **options):
    return cts.predict(cohort, clocks=clock, **options)["dnam_age"].values[:, 0]


@pytest.mark.parametrize(
    ("cohort", "file", "clocks"),
    [
        ("murphy", "MurphyGSE88890.rda", BRAIN),
        ("pai", "PaiGSE112179.rda", BRAIN),
        ("liver", "ExampleData_Liver.rda", "hep"),
    ],
)
def test_tongs_clocks_agree_with_r(cohort, file, clocks, data, real):
    expected = pd.read_csv(data / "expected/clocks_cts.csv").query("cohort == @cohort")
    ours = cts.to_table(cts.predict(real(file), clocks=clocks, missing="drop", sorted=cohort == "pai"))
    both = ours.merge(expected.assign(clock=expected["clock"].str.lower()), on=["sample", "clock"])
    assert len(both) == len(expected)
    np.testing.assert_allclose(both["dnam_age_x"], both["dnam_age_stable"], atol=0.05)


def test_horvaths_clock_agrees_with_his_tutorial(data, real):
    expected = pd.read_csv(data / "expected/clocks_horvath55.csv", index_col="sample")["plain"]
    ours = cts.predict(real("MethylationDataExample55.rda"), clocks="horvath2013")["dnam_age"].to_pandas()
    np.testing.assert_allclose(ours.loc[expected.index, "horvath2013"], expected, atol=1e-3)


def test_filling_removes_the_bias_of_counting_missing_cpgs_as_zero(real):
    murphy = real("MurphyGSE88890.rda")
    bias = {rule: (ages(murphy, "glia-sin", missing=rule) - murphy["age"].values).mean() for rule in ("fill", "drop")}
    assert bias["drop"] == pytest.approx(-8.6, abs=0.1)
    assert abs(bias["fill"]) < 2


def test_gaps_take_the_cohorts_mean_and_absent_cpgs_the_fill_value(truth, clock):
    cohort = truth.drop_sel(cpg=clock.cpgs[0]).copy(deep=True)
    cohort["beta"].loc[clock.cpgs[1]] = np.nan
    cohort["beta"].loc[clock.cpgs[2], truth.indexes["sample"][:5]] = np.nan
    beta = cohort["beta"].to_pandas().reindex(clock.cpgs).astype(float).T
    result = cts.predict(cohort, clocks=clock)
    np.testing.assert_allclose(result["dnam_age"][:, 0], 50 + beta.fillna(beta.mean()).fillna(0.25) @ clock.weights)
    np.testing.assert_allclose(ages(cohort, clock, missing="drop"), 50 + beta.fillna(0) @ clock.weights)
    size = np.abs(clock.weights)
    np.testing.assert_allclose(result["coverage"][:, 0], beta.notna() @ size / size.sum())
    np.testing.assert_allclose(result["cpg_coverage"][:, 0], beta.notna().mean(axis=1))


def test_a_sample_that_lacks_too_much_gets_no_age_and_the_reason(truth, clock):
    cohort = truth.copy(deep=True)
    cohort["beta"][:300, 0] = np.nan
    result = cts.predict(cohort, clocks=clock)
    assert np.isnan(result["dnam_age"][0, 0])
    assert "of the clock's weight" in result["reason"].values[0, 0]
    assert np.isfinite(result["dnam_age"][1:]).all()
    assert np.isfinite(ages(cohort, clock, min_coverage=0.3)).all()


def test_an_intrinsic_clock_standardises_over_the_chosen_samples(truth, intrinsic):
    chosen = truth.isel(sample=(truth["age"] > 40).values)
    beta = chosen["beta"].sel(cpg=intrinsic.cpgs).values.astype(float)
    for options, design in [
        ({"fractions": truth}, chosen["fraction"].values),
        ({"sorted": True}, np.ones(len(beta.T))),
    ]:
        left = np.array([sm.OLS(y, design).fit().resid for y in beta])
        result = cts.predict(truth.chunk(cpg=37), clocks=intrinsic, where="age>40", **options)
        expected = 50 + intrinsic.weights @ (left / left.std(axis=1, ddof=1, keepdims=True))
        np.testing.assert_allclose(result["dnam_age"][:, 0], expected)
        assert result["relative"].item()


def test_ages_keep_the_fractions_that_each_clock_was_standardised_on(truth, store, clock, intrinsic):
    clocks = [clock, intrinsic.model_copy(update={"name": "intrinsic"})]
    cohort = cts.open_cohort(store)
    cts.save(cts.predict(cohort, clocks=clocks, fractions=truth, where="age>40"), store, name="ages")
    result = cts.open_result(store, "ages")
    assert list(result["own_type"].values) == list(truth["cell_type"].values)
    assert result["own_fraction"].sel(clock="mine").isnull().all()
    expected = truth["fraction"].sel(sample=result["sample"])
    np.testing.assert_allclose(result["own_fraction"].sel(clock="intrinsic"), expected, atol=1e-6)
    assert len(table := cts.to_table(result, details=True)) == 2 * result.sizes["sample"]
    assert not table.columns.str.startswith("own_").any()
    assert cts.predict(cohort, clocks=clocks, sorted=True)["own_fraction"].isnull().all()
    assert "own_fraction" not in cts.predict(cohort, clocks=clock)


def test_an_empty_sample_does_not_disturb_the_others_scale(truth, intrinsic):
    cohort = truth.copy(deep=True)
    cohort["beta"][:, :20] = np.nan
    alone = ages(truth.isel(sample=slice(20, None)), intrinsic, fractions=truth)
    np.testing.assert_allclose(ages(cohort, intrinsic, fractions=truth), np.r_[np.full(20, np.nan), alone])


def test_different_tissues_are_standardised_apart(truth, intrinsic):
    cohort = truth.assign_coords(tissue=("sample", ["cortex"] * 45 + ["cerebellum"] * 30 + ["pons"] * 5))
    result = cts.predict(cohort, clocks=intrinsic, sorted=True)
    np.testing.assert_allclose(
        result["dnam_age"][45:75, 0], ages(truth.isel(sample=slice(45, 75)), intrinsic, sorted=True)
    )
    assert "at least 10 samples, not 5" in result["reason"].values[-1, 0]


def test_an_intrinsic_clock_refuses_a_small_cohort(truth, intrinsic):
    with pytest.raises(cts.InputError, match="at least 10 samples, not 6"):
        cts.predict(truth.isel(sample=slice(6)), clocks=intrinsic, fractions=truth)


def test_only_the_clocks_rows_are_read(store, clock, monkeypatch):
    read, take = [], StoredArray.take
    monkeypatch.setattr(StoredArray, "take", lambda self, rows: (read.extend(rows), take(self, rows))[1])
    cts.predict(cts.open_cohort(store), clocks=clock, where="age>30")
    assert sorted(read) == list(range(5, 600, 15))


def test_a_clock_file_gives_the_same_ages_and_a_broken_one_an_error(truth, clock, tmp_path):
    clock.save(tmp_path / "clock.json")
    np.testing.assert_array_equal(ages(truth, tmp_path / "clock.json"), ages(truth, clock))
    text = (tmp_path / "clock.json").read_text()
    for broken, message in [
        (text[:-40], "not a valid clock"),
        (text.replace('"version": 1', '"version": 3'), "Upgrade"),
    ]:
        (tmp_path / "clock.json").write_text(broken)
        with pytest.raises(cts.InputError, match=message):
            cts.load_clock(tmp_path / "clock.json")
