"""meta's null rate and power under heterogeneity, where the classic test fails."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ctsdask as cts
from ctsdask.kernels.tails import median_inflation
from ctsdask.methods.pooling import priors, reading


def cohorts(se, tau, tests=20_000, *, df=np.inf, mean=0.0, dim="cpg", seed=0):
    random, se = np.random.default_rng(seed), np.array(se, float)[:, None]
    df = np.zeros((len(se), tests)) + np.reshape(df, (-1, 1))
    estimate = mean + random.normal(size=df.shape) * np.hypot(se, tau)
    se = se * np.sqrt(random.chisquare(known := np.minimum(df, 1e12)) / known)
    variables = {name: (("cohort", dim), array) for name, array in {"estimate": estimate, "se": se, "df": df}.items()}
    return xr.Dataset(
        variables, {"cohort": [f"c{at}" for at in range(len(se))], dim: [f"cg{at:08d}" for at in range(tests)]}
    )


def too_many(p, level):
    return (p < level).sum() > stats.binom.ppf(0.995, p.size, level)


@pytest.mark.parametrize(("count", "tau"), [(5, 1.0), (3, 2.0)])
def test_many_heterogeneous_tests_keep_their_level_and_power(count, tau):
    true = np.arange(20_000) < 600
    effects = cohorts([1] * count, tau, mean=true * 6 * np.sqrt((1 + tau**2) / count))
    ours, classic = cts.meta(effects), cts.meta(effects, classic=True)
    assert not any(too_many(ours["p"].values[~true], level) for level in (0.05, 1e-3, 1e-4))
    assert too_many(classic["p"].values[~true], 1e-4)
    hits = ours["fdr"].values < 0.05
    assert hits[true].mean() > 0.97
    assert (~true[hits]).mean() < 0.07
    assert (~true[classic["fdr"].values < 0.05]).mean() > 0.2


@pytest.mark.parametrize("df", [np.inf, 20.0, 3.0])
def test_without_heterogeneity_it_is_not_too_cautious(df):
    p = cts.meta(cohorts([0.7, 1, 1, 1.2, 1.5], 0.0, df=df))["p"].values
    assert median_inflation(p) == pytest.approx(1, abs=0.08)
    assert not too_many(p, 1e-3)


def test_two_cohorts_that_agree_find_a_few_strong_effects_among_very_many():
    true = np.arange(300_000) < 10
    hits = cts.meta(cohorts([1, 1], 0.0, 300_000, mean=true * 8 / np.sqrt(2)))["fdr"].values < 0.05
    assert hits[true].sum() >= 8
    assert hits[~true].sum() <= 2


def test_a_tau_that_varies_between_cpgs_and_missing_cohorts_keep_the_level_and_the_coverage():
    random = np.random.default_rng(1)
    effects = cohorts([0.3, 0.8, 1, 1, 2, 2], random.lognormal(-1, 1, 20_000), df=[300, 40, 25, 25, 6, 6])
    effects["estimate"] = effects["estimate"].where(random.random((6, 20_000)) > 0.2)
    assert not too_many(cts.meta(effects)["p"].values, 1e-3)
    shifted = cts.meta(effects.assign(estimate=effects["estimate"] + 3))
    assert ((shifted["ci_low"] < 3) & (shifted["ci_high"] > 3)).mean() == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("se", [[1, 1, 1], [0.15] + [1] * 12])
def test_a_test_that_is_not_of_a_cpg_keeps_its_level_alone(se):
    effects = cohorts(se, 1.0, 10_000, dim="measure")
    ours = cts.meta(effects)
    assert (ours["p"] < 0.05).mean() < 0.065  # With one dominant cohort it is about 0.056.
    assert not too_many(ours["p"].values, 1e-3)
    assert too_many(cts.meta(effects, classic=True)["p"].values, 1e-3)
    assert cts.meta(effects.isel(measure=[7]))["p"].item() == pytest.approx(ours["p"].values[7], rel=1e-6)


@pytest.mark.parametrize("tests", [40, 3000])
def test_error_interval_and_p_agree(tests):
    pooled = cts.meta(cohorts([0.4, 1, 1, 2], 0.7, tests, df=[90, 12, 12, 2.5], mean=np.linspace(-4, 4, tests)))
    np.testing.assert_allclose(pooled["p"], 2 * stats.t.sf(abs(pooled["estimate"] / pooled["se"]), pooled["df"]))
    assert ((pooled["p"] < 0.05) == (pooled["ci_low"] * pooled["ci_high"] > 0)).all()
    assert pooled.attrs["heterogeneity"] == ("each test" if tests == 40 else "all tests")


@pytest.mark.parametrize("tests", [5, 500])
def test_a_subgroup_and_the_rest_without_one_cohort_are_those_cohorts_pooled(tests):
    effects = cohorts([0.5, 1, 1, 1, 2], 1.0, tests, df=30)
    pooled = cts.meta(effects, subgroups=dict(zip(effects.indexes["cohort"], "aaabb", strict=True)), leave_one_out=True)
    for name in ("estimate", "se", "p"):
        np.testing.assert_allclose(pooled[name].sel(subgroup="all"), cts.meta(effects)[name])
        np.testing.assert_allclose(pooled[name].sel(subgroup="a"), cts.meta(effects.isel(cohort=[0, 1, 2]))[name])
        rest = cts.meta(effects.drop_sel(cohort="c1"))
        np.testing.assert_allclose(pooled[f"without_{name}"].sel(cohort="c1"), rest[name])


def test_the_test_of_subgroups_keeps_its_level():
    effects = cohorts([0.5, 1, 1, 1, 2, 1], 1.0, df=30, mean=2.0)
    groups = dict(zip(effects.indexes["cohort"], "aaabbb", strict=True))
    assert not too_many(cts.meta(effects, subgroups=groups)["subgroup_p"].values, 1e-3)
    assert too_many(cts.meta(effects, subgroups=groups, classic=True)["subgroup_p"].values, 1e-3)


def test_blocks_order_and_scheduler_change_nothing(monkeypatch, cluster):
    effects = cohorts([0.5, 1, 1, 2], np.random.default_rng(0).lognormal(-1, 1, 30_000), 30_000, df=25)
    np.testing.assert_allclose(cts.meta(effects, scheduler=cluster)["p"], cts.meta(effects)["p"], rtol=1e-6)
    # The cluster's workers would not see these settings.
    monkeypatch.setattr(priors, "_MOST_VALUES", 40_000)  # The prior is then of a sample.
    expected = cts.meta(effects)
    monkeypatch.setattr(reading, "_BLOCK_VALUES", 2**14)
    shuffled = effects.isel(cohort=[2, 0, 3, 1], cpg=np.random.default_rng(1).permutation(30_000)).chunk(cpg=7001)
    pooled = cts.meta(shuffled)
    for name in ("estimate", "se", "p"):
        np.testing.assert_allclose(pooled[name], expected[name], rtol=1e-6)


def test_each_cell_type_has_its_own_heterogeneity_and_df_may_be_by_cpg_or_by_test():
    types = [cohorts([1, 1, 1], tau, 400, df=7.5, seed=seed) for seed, tau in enumerate((0.0, 3.0))]
    both = xr.concat(types, pd.Index(["calm", "wild"], name="cell_type")).transpose("cpg", "cell_type", "cohort")
    by_test = [both.isel(cohort=[at]) for at in range(3)]
    by_cpg = [each.assign(df=each["df"].isel(cell_type=0, drop=True)) for each in by_test]
    expected = np.column_stack([cts.meta(each)["p"] for each in types])
    for given in (by_test, by_cpg, [by_test[0], by_cpg[1].isel(cell_type=[1, 0]), by_cpg[2]]):
        np.testing.assert_allclose(cts.meta(given)["p"], expected, rtol=1e-6)


def test_the_result_says_its_method_and_a_mix_among_the_inputs_is_noted(caplog):
    effects = cohorts([1, 1, 1], 0.0, 3)
    for classic, method in ((False, "calibrated"), (True, "classic")):
        about = cts.meta(effects, classic=classic).attrs
        assert about["inference"] == about["provenance"]["parameters"]["inference"] == method

    def notes(*attrs):
        caplog.clear()
        cts.meta([effects.isel(cohort=[at]).assign_attrs(each) for at, each in enumerate(attrs)])
        return caplog.text

    old, table = {"outcome": "beta"}, {}
    new = old | {"inference": "calibrated"}
    assert "errors of 'c1' and 'c2' are classic" in notes(new, old, old | {"inference": "classic"})
    assert "classic" not in notes(new, table, new) + notes(old, old, table)
