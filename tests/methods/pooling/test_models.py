"""Several levels, interactions, scales and Cox models, through summary files, tables and ``meta``."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from statsmodels.stats.multitest import multipletests

import ctsdask as cts


@pytest.fixture(scope="module")
def cohorts():
    made = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        sheet = {"smoking": np.resize(["never", "former", "current"], 150), "group": np.repeat(["case", "control"], 75)}
        sheet |= {"side": random.choice(["left", "right"], 150)}
        sheet |= {"years": random.exponential(5, 150), "died": random.integers(2, size=150)}
        cohort = cts.simulate(200, 150, seed=seed).assign_attrs(cohort=f"c{seed}")
        made.append(cohort.assign_coords({name: ("sample", values) for name, values in sheet.items()}))
    return made


def celldmc(cohort, **options):
    return cts.celldmc(cohort, phenotype="smoking", fractions=cohort[["fraction"]], **options)


def shared(results, folder):
    files = [folder / f"site{at}.parquet" for at in range(len(results))]
    for result, file in zip(results, files, strict=True):
        cts.share(result, file)
    return files


def written(results, folder):
    files = [folder / f"c{at}.csv" for at in range(len(results))]
    for result, file in zip(results, files, strict=True):
        cts.export(result, file)
    return files


@pytest.mark.parametrize("options", [{}, {"interaction": "side"}])
def test_each_term_pools_as_it_would_alone_from_results_files_and_tables(cohorts, tmp_path, options):
    results = [cts.ewas(cohort, phenotype="smoking", **options) for cohort in cohorts]
    pooled = cts.meta(results)
    assert pooled.attrs["terms"] == results[0].attrs["terms"]
    for term in pooled.indexes["term"]:
        alone = cts.meta([result.sel(term=term, drop=True) for result in results])
        xr.testing.assert_allclose(pooled[["p", "fdr"]].sel(term=term, drop=True), alone[["p", "fdr"]])
    simes = [multipletests(p, method="fdr_bh")[1].min() for p in pooled["p"].values]
    np.testing.assert_allclose(pooled["joint_p"], simes)
    for given in (shared(results, tmp_path), [results[0], *written(results, tmp_path)[1:]]):
        again = cts.meta(given)
        np.testing.assert_allclose(again["p"], pooled["p"], rtol=1e-3)
        assert again.attrs["terms"] == pooled.attrs["terms"]


def test_the_cell_types_of_each_term_pool_together_from_summary_files(cohorts, tmp_path):
    results = [celldmc(cohort) for cohort in cohorts]
    pooled, names = cts.meta(shared(results, tmp_path)), ["joint_estimate", "joint_se", "correlation"]
    xr.testing.assert_allclose(pooled, cts.meta(results))
    alone = cts.meta([result.sel(term="former") for result in results])
    xr.testing.assert_allclose(pooled[names].sel(term=["former"]), alone[names])
    assert pooled["joint_p"].dims == ("cpg",)


@pytest.mark.parametrize("baseline", ["never", "current"])
def test_a_cohort_with_two_of_the_levels_gives_one_term(cohorts, baseline):
    two = celldmc(cohorts[0], where="smoking!=former", baseline=baseline)
    pooled = cts.meta([two, *map(celldmc, cohorts[1:])])
    assert pooled["k"].max(["cpg", "cell_type"]).to_series().to_dict() == {"current": 3, "former": 2}
    given = pooled["cohort_estimate"].sel(term="current", cohort="c0")
    np.testing.assert_allclose(given, two["estimate"] * (1 if baseline == "never" else -1))
    assert pooled["joint_estimate"].notnull().all()
    assert pooled.attrs["contrast"] == "each level vs never"


def test_other_baselines_and_models_are_refused_whatever_is_allowed(cohorts):
    def pool(one, other):
        cts.meta([cts.ewas(cohorts[0], **one), cts.ewas(cohorts[1], **other)], allow="phenotype")

    smoking, group = {"phenotype": "smoking"}, {"phenotype": "group"}
    with pytest.raises(cts.InputError, match="against one --baseline"):
        pool(smoking, smoking | {"baseline": "former"})
    with pytest.raises(cts.InputError, match="against one --baseline"):
        pool(smoking, smoking | {"where": "smoking!=never"})
    with pytest.raises(cts.InputError, match="Code it alike"):
        pool(group, group | {"interaction": "side"})
    with pytest.raises(cts.InputError, match="Code them alike"):
        pool(smoking, {"phenotype": "age"})


def test_an_interaction_with_one_factor_reversed_is_aligned(cohorts):
    one, other, reversed_ = (
        cts.ewas(cohorts[at], phenotype="group", interaction="side", baseline=baseline)
        for at, baseline in ((0, "control"), (1, "control"), (1, "case"))
    )
    np.testing.assert_allclose(cts.meta([one, reversed_])["estimate"], cts.meta([one, other])["estimate"], atol=1e-9)


def test_scales_are_never_mixed_and_a_table_can_be_told_its_own(cohorts, tmp_path):
    on_m, on_beta = ([cts.ewas(each, phenotype="age", values=values) for each in cohorts] for values in ("m", "beta"))
    files, foreign = shared(on_m, tmp_path), cts.to_table(on_m[2])[["cpg", "estimate", "se"]]
    assert cts.meta(files).attrs["values"] == "m"
    for other in (on_beta[2], written(on_beta, tmp_path)[2]):
        with pytest.raises(cts.InputError, match="on M-values in 'c0' but on β in 'c2'"):
            cts.meta([files[0], other])
    with pytest.raises(cts.InputError, match="add --values m"):
        cts.meta([files[0], foreign])
    assert cts.meta([files[0], foreign], values="m").attrs["values"] == "m"
    for table, values in ((foreign, "m"), (foreign.assign(Scale="M-values"), None)):
        with pytest.raises(cts.InputError, match="on M-values in 'table'"):
            cts.meta([on_beta[0], table], values=values)


def test_cox_models_pool_as_log_hazard_ratios_and_never_with_linear_ones(cohorts, tmp_path):
    clock = cts.Clock(name="mine", cpgs=list(cohorts[0].indexes["cpg"][:20]), weights=np.full(20, 5.0), intercept=0)
    results = [cts.associate(cohort, clocks=clock, time="years", event="died") for cohort in cohorts]
    estimate, se, sd = (np.ravel([result[name] for result in results]) for name in ("estimate", "se", "sd"))
    for per_sd, name, unit in ((False, "hazard_ratio", 1), (True, "hazard_ratio_per_sd", sd)):
        pooled = cts.meta(shared(results, tmp_path), model="fixed", classic=True, per_sd=per_sd)
        assert pooled[name].item() == pytest.approx(np.exp(np.average(estimate * unit, weights=(se * unit) ** -2.0)))
        assert pooled.attrs["time"] == "years"
    cox, linear = cts.ewas(cohorts[0], time="years", event="died"), cts.ewas(cohorts[1], phenotype="age")
    for given in (cox, cts.to_table(cox)):
        with pytest.raises(cts.InputError, match=r"a Cox model.* but 'a linear model'"):
            cts.meta([given, linear], allow="phenotype")


@pytest.mark.parametrize(
    "options",
    [{"phenotype": "rare"}, {"phenotype": "group", "interaction": "few"}],
)
def test_a_rare_level_or_pair_of_levels_is_not_shared(cohorts, tmp_path, options):
    at = np.arange(150)
    sheet = {"rare": np.where(at < 3, "c", np.where(at % 2, "a", "b"))}
    sheet |= {"few": np.where((at < 3) | (at > 110), "x", "y")}
    result = cts.ewas(cohorts[0].assign_coords({name: ("sample", each) for name, each in sheet.items()}), **options)
    with pytest.raises(cts.InputError, match="only 3 people"):
        cts.share(result, tmp_path / "site.parquet")


def test_a_cpg_with_few_events_left_is_sent_blank(cohorts, tmp_path):
    beta = cohorts[0]["beta"].compute()
    beta[0, np.flatnonzero(cohorts[0]["died"])[4:]] = np.nan
    cts.share(cts.ewas(cohorts[0].assign(beta=beta), time="years", event="died"), tmp_path / "site.parquet")
    sent = pd.read_parquet(tmp_path / "site.parquet").set_index("cpg")
    assert sent.iloc[0].isna().all()
    assert sent.iloc[1:].notna().all(axis=None)


def test_latent_factors_are_counted_in_a_summary_and_noted_where_cohorts_differ(cohorts, tmp_path, caplog):
    results = [cts.ewas(cohorts[0], phenotype="age", latent=2), cts.ewas(cohorts[1], phenotype="age")]
    assert cts.share(results[0], tmp_path / "one.parquet")["about"]["latent"] == {"": 2}
    cts.meta(shared(results, tmp_path))
    assert "latent factors" in caplog.text
