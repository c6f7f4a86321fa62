import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ctsdask as cts
from ctsdask.catalog.examples import blood_controls
from ctsdask.methods.pooling import blocks, reading

SEVEN = pd.DataFrame(
    {
        "cohort": list("abcdefg"),
        "estimate": [0.42, 0.11, 0.95, -0.2, 0.63, 0.3, 1.3],
        "se": [0.2, 0.15, 0.4, 0.3, 0.25, 0.1, 0.35],
        "region": list("xxyxyxy"),
    }
)


def celldmc(seed, **options):
    cohort = cts.simulate(300, 60, seed=seed, dmct_share=0.1).assign_attrs(cohort=f"c{seed}")
    return cohort, cts.celldmc(cohort, fractions=cohort[["fraction"]], **{"phenotype": "diagnosis"} | options)


@pytest.fixture(scope="module")
def results():
    return [celldmc(seed)[1] for seed in range(3)]


def assert_same(one, other):
    for name in ("estimate", "se", "p", "fdr", "tau2", "k", "n"):
        xr.testing.assert_allclose(one[name].reset_coords(drop=True), other[name].reset_coords(drop=True), atol=0)


@pytest.fixture(scope="module")
def blood(data, tmp_path_factory):
    matrix, sheet = blood_controls()
    cohort = cts.ingest(matrix, samples=sheet, to=tmp_path_factory.mktemp("blood") / "blood.zarr")
    return cts.ewas(cohort, phenotype="age", covariates="sex", age_model="linear", by="study", classic=True)


def test_the_blood_cohorts_match_r(blood, data):
    expected = pd.read_csv(data / "expected/ewas_blood_by_cohort.csv", index_col=["cohort", "cpg"])
    ours = cts.to_table(blood).set_index(["cohort", "cpg"])
    assert len(ours) == len(expected)
    np.testing.assert_allclose(ours.loc[expected.index, expected.columns], expected, rtol=1e-4)


@pytest.mark.parametrize("model", ["fixed", "dl", "reml"])
def test_their_meta_analysis_matches_metafor(blood, data, model):
    expected = pd.read_csv(data / "expected/meta_blood.csv", index_col=["model", "cpg"]).loc[
        model.replace("fixed", "fe")
    ]
    for source in (blood, data / "expected/ewas_blood_by_cohort.csv"):
        ours = cts.to_table(cts.meta(source, model=model, classic=True)).set_index("cpg").loc[expected.index]
        for name, column in expected.items():  # metafor's iterations stop a hair above a τ² of 0
            np.testing.assert_allclose(ours[name], column, rtol=1e-4, atol={"tau2": 1e-15, "i2": 1e-9}.get(name, 0))


@pytest.mark.parametrize("cohorts", [5, 30])
def test_the_default_keeps_its_level_with_cohorts_of_30(cohorts):
    cohort = cts.simulate(4000, 30 * cohorts, dmct_share=0, seed=cohorts)
    cohort = cohort.assign_coords(study=("sample", np.arange(30 * cohorts) // 30))
    effects = cts.celldmc(cohort, phenotype="diagnosis", fractions=cohort[["fraction"]], covariates="sex", by="study")
    pooled = cts.meta(effects)
    assert 0.035 < (pooled["p"] < 0.05).mean() <= stats.binom.ppf(0.95, pooled["p"].size, 0.05) / pooled["p"].size
    assert (pooled["p"] < 0.001).sum() <= stats.binom.ppf(0.95, pooled["p"].size, 0.001)
    assert not (pooled["fdr"] < 0.05).any()
    assert abs(pooled["inflation"] - 1).max() < 0.2
    assert (cts.meta(effects, model="fixed", classic=True)["p"] < 0.05).mean() > 0.06


def test_a_planted_effect_is_recovered():
    cohorts = [celldmc(seed)[0].drop_vars("sex") for seed in range(3)]
    results = [cts.celldmc(each, fractions=each[["fraction"]], phenotype="diagnosis") for each in cohorts]
    truth, pooled = cohorts[0]["disease_effect"], cts.meta(results)
    assert (pooled["estimate"] / truth.where(truth != 0)).median() == pytest.approx(1, abs=0.05)
    assert (pooled["fdr"].values[truth != 0] < 0.05).mean() > 0.9
    np.testing.assert_allclose(pooled["fdr"], stats.false_discovery_control(pooled["p"], axis=0))
    assert (pooled["n"] == 180).all()


def test_leaving_one_out_and_subgroups_match_metafor():
    # leave1out(rma(...)); and rma within each region, then rma(method = "FE") of the two
    pooled = cts.meta(SEVEN, leave_one_out=True, subgroups="Region", classic=True)
    expected = [0.4555266756, 0.5120461895, 0.3814213458, 0.5106491766, 0.4144310796, 0.4837280169, 0.3011236645]
    np.testing.assert_allclose(pooled["without_estimate"], expected, rtol=1e-8)
    whole = pooled.sel(subgroup="all")
    assert [whole[name] for name in ("loo_low", "loo_high", "loo_p")] == pytest.approx(
        [0.3011236645, 0.5120461895, 0.02902704627]
    )
    np.testing.assert_allclose(pooled["estimate"], [0.4352609637, 0.2368354042, 0.9027810295], rtol=1e-8)
    assert [pooled["subgroup_q"], pooled["subgroup_p"]] == pytest.approx([8.357097701, 0.003841836952])
    assert list(cts.to_table(pooled)["direction"]) == ["+++-+++", "++-+", "+++"]
    by_name = cts.meta(SEVEN, subgroups=dict(zip(SEVEN["cohort"], SEVEN["region"], strict=True)), classic=True)
    assert_same(by_name, pooled)


def test_cohorts_may_have_other_cpgs_in_any_order(results, monkeypatch):
    random = np.random.default_rng(0)
    parts = [each.isel(cpg=random.permutation(300)[:200], cell_type=random.permutation(3)) for each in results]
    masked = [part.reindex_like(results[0]) for part in parts]
    expected = cts.meta(masked).sel(cpg=sorted(set().union(*(part.indexes["cpg"] for part in parts))))
    monkeypatch.setattr(reading, "_BLOCK_VALUES", 200)
    monkeypatch.setattr(blocks, "_KEPT_VALUES", 0)
    pooled = cts.meta([parts[0], parts[1].chunk(cpg=37), parts[2]]).sel(cell_type=expected.indexes["cell_type"])
    assert pooled["direction"].chunks
    assert_same(pooled, expected)
    assert set(np.unique(pooled["k"])) == {1, 2, 3}
    assert (pooled["direction"] == expected["direction"]).all()
    assert (pooled["direction"].compute().str.count(r"\?") == 3 - pooled["k"]).all()
    assert (cts.meta(parts, min_cohorts=3)["p"].notnull() == (expected["k"] == 3)).all()


def test_stores_summaries_tables_and_a_cluster_give_the_same(results, tmp_path, cluster, monkeypatch):
    monkeypatch.setattr(blocks, "_KEPT_VALUES", 0)
    expected = cts.meta(results)
    stores, summaries, tables = ([tmp_path / f"c{at}.{end}" for at in range(3)] for end in ("zarr", "parquet", "csv"))
    for seed, effects in enumerate(results):
        cts.ingest(celldmc(seed)[0], to=stores[seed])
        cts.save(effects, stores[seed])
        cts.share(stores[seed], summaries[seed])
        cts.export(effects, tables[seed])
    mixed = [stores[0], summaries[1], tables[2]]
    for given in (stores, summaries, tables, results[::-1]):
        assert_same(cts.meta(given), expected)
    for given in (summaries, [*stores[:2], summaries[2]]):
        xr.testing.assert_allclose(cts.meta(given, scheduler=cluster)["joint_se"], expected["joint_se"])
    pooled = cts.meta(mixed, scheduler=cluster)
    assert_same(pooled, expected)
    json.dumps(pooled.attrs, allow_nan=False)
    reopened = cts.open_result(stores[0], cts.save(pooled, stores[0]))
    pd.testing.assert_frame_equal(cts.to_table(reopened), cts.to_table(cts.meta(tables)))
    np.testing.assert_array_equal(reopened["cohort_se"].sel(cohort="c1"), results[1]["se"])


def test_opposite_contrasts_are_aligned_in_results_and_tables(results):
    turned = celldmc(1, baseline="case")[1]
    expected = cts.meta(results)
    for second in (turned, cts.to_table(turned)):
        pooled = cts.meta([results[0], second, results[2]])
        assert_same(pooled, expected)
        assert list(pooled["reversed"]) == [False, True, False]
    other_way = cts.meta(results, baseline="CASE")
    assert other_way.attrs["contrast"] == "control vs case"
    np.testing.assert_allclose(other_way["estimate"], -expected["estimate"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda each: celldmc(1, phenotype="age")[1], "The phenotype is"),
        (lambda each: cts.to_table(celldmc(1, phenotype="age")[1]), "The contrast is"),
        (lambda each: celldmc(1, merge="other=glial+endothelial_stromal")[1], "The cell types are"),
        (lambda each: each.assign_attrs(level="AD"), "The contrast is"),
        (lambda each: each.isel(cell_type=0, drop=True), "has effects by"),
        (lambda each: celldmc(0, covariates="sex")[1], "same samples"),
        (lambda each: each.assign_coords(cpg="x" + each.indexes["cpg"]), "nothing to pool"),
        (lambda each: each.isel(cpg=[0, 0, 1]), "more than once"),
    ],
)
def test_effects_that_are_not_comparable_are_refused(results, change, message):
    with pytest.raises(cts.InputError, match=message):
        cts.meta([results[0], change(results[1])])


def test_a_pooled_result_is_not_pooled_with_its_own_cohorts(results):
    two = cts.meta(results[:2], model="fixed", classic=True)
    with pytest.raises(cts.InputError, match="one cohort"):
        cts.meta([two, results[1]])
    again, whole = (cts.meta(given, model="fixed", classic=True) for given in ([two, results[2]], results))
    np.testing.assert_allclose(again["estimate"], whole["estimate"])


def test_clocks_pool_by_name_in_one_unit_or_per_sd():
    def effects(name, clocks, unit, sd):
        values = {"estimate": [2.0, 4.0], "se": [1.0, 1.0], "sd": [sd, sd], "slope": [0.7, 1.1]}
        coords = {"clock": clocks, "unit": ("clock", [unit] * 2), "relative": ("clock", [True] * 2)}
        return xr.Dataset({key: ("clock", value) for key, value in values.items()}, coords, {"cohort": name})

    first, second = effects("a", ["x", "y"], "years", 2.0), effects("b", ["Y", "z"], "years", 4.0)
    pooled = cts.meta([first, second], model="fixed")
    assert pooled["estimate"].to_series().to_dict() == {"x": 2, "y": 3, "z": 4}
    assert list(pooled["slope"].sel(clock="y")) == [1.1, 0.7]
    per_sd = cts.meta([first, second], model="fixed", per_sd=True).sel(clock="y")
    assert per_sd["estimate"] == pytest.approx((2 * 4 + 0.5 * 16) / 20)
    assert per_sd["unit"] == "sd"
    with pytest.raises(cts.InputError, match="unit is 'years' in 'a' but 'weeks'"):
        cts.meta([first, effects("b", ["x", "y"], "weeks", 1.0)])
