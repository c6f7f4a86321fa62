import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from benchmarks.power import studies
from benchmarks.power.calls import Hits, our_calls, signs
from ctsdask.report.hits import hit_table


def dmc(cohort, **options):
    return cts.celldmc(cohort, **{"phenotype": "age", "fractions": cohort["fraction"]} | options)


@pytest.fixture(scope="module")
def cohort():
    return cts.simulate(2000, 200, seed=3, dmct_share=0.05).compute()


@pytest.fixture(scope="module")
def effects(cohort):
    return dmc(cohort)


@pytest.mark.parametrize(
    ("draw", "gain"),
    [(studies.blood, 2.5), (lambda rng: studies.blood(rng, studies.one_type), 1.5), (studies.sorted_cells, 1.5)],
)
def test_it_finds_more_than_celldmc_and_few_are_false(data, draw, gain):
    study = draw(np.random.default_rng(5))
    hits = {method: Hits() for method in ("default", "pinpoint")}
    calls, _ = our_calls(study)
    for method, each in hits.items():
        each.add(calls[method], study.truth)
    assert hits["pinpoint"].true_a_run >= gain * hits["default"].true_a_run
    assert hits["pinpoint"].fdp <= 0.06


def test_permuted_labels_on_real_blood_seldom_give_a_hit(data):
    nulls = (studies.arthritis(np.random.default_rng(seed), share=0) for seed in range(20))
    assert sum(signs(cts.pinpoint(study.effects(classic=False))).any() for study in nulls) <= 1


def test_calls_of_one_type_alone_are_right(cohort, effects):
    changes = cohort["age_effect"] != 0
    sure = cts.pinpoint(effects)["specific"] > 0.9
    assert sure.sum() >= 50
    assert (sure & changes & (changes.sum("cell_type") == 1)).sum() >= 0.9 * sure.sum()


def test_pooled_cohorts_and_their_summary_files_are_pinpointed(tmp_path):
    cohorts = [cts.simulate(2000, 90, seed=seed, age_effect=0.002, dmct_share=0.05) for seed in range(3)]
    for number, each in enumerate(cohorts):
        cts.share(dmc(each), tmp_path / f"{number}.parquet")
    pooled = cts.meta(sorted(tmp_path.iterdir()))
    hits = {name: Hits() for name in ("meta", "pinpoint")}
    hits["meta"].add(signs(pooled.isel(subgroup=0, missing_dims="ignore")), cohorts[0]["age_effect"].values)
    hits["pinpoint"].add(signs(cts.pinpoint(pooled)), cohorts[0]["age_effect"].values)
    assert hits["pinpoint"].true_a_run > hits["meta"].true_a_run > 30
    assert hits["pinpoint"].fdp < 0.08


def test_each_group_and_term_is_as_if_alone(cohort):
    smoking = np.random.default_rng(0).choice(["never", "former", "current"], 200)
    effects = dmc(cohort.assign_coords(smoking=("sample", smoking)), phenotype="smoking", by="sex")
    whole = cts.pinpoint(effects)
    one = {"cohort": whole["cohort"].values[1], "term": "former"}
    assert whole["lfsr"].dims == ("cohort", "cpg", "cell_type", "term")
    np.testing.assert_allclose(whole["lfsr"].sel(one), cts.pinpoint(effects.sel(one))["lfsr"].squeeze(), atol=1e-6)


def test_the_surest_hits_are_listed_by_their_effect_over_its_sd(effects):
    hits = hit_table(cts.pinpoint(effects))
    surest = hits[hits["lfsr"] == hits["lfsr"].min()]
    assert len(surest) > 10
    assert (surest["estimate"].abs() / surest["se"]).is_monotonic_decreasing


def test_a_cpg_without_a_test_has_no_result(cohort):
    gappy = cohort.copy(deep=True)
    gappy["beta"][7] = np.nan
    assert np.flatnonzero(cts.pinpoint(dmc(gappy))["fdr"].isnull().any("cell_type")).tolist() == [7]


def test_a_cluster_gives_the_same(effects, cluster):
    xr.testing.assert_allclose(cts.pinpoint(effects, scheduler=cluster).compute(), cts.pinpoint(effects), atol=1e-6)


def test_the_command_saves_a_result_that_others_take_for_its_hits(cohort, command, tmp_path):
    store, out = tmp_path / "a.zarr", tmp_path / "types.csv"
    stored = cts.ingest(cohort, to=store)
    cts.save(cts.ewas(stored, phenotype="age"), store)
    cts.save(cts.celldmc(stored, phenotype="age", fractions=cohort["fraction"]), store, name="dmc")
    more = ["--patterns", tmp_path / "patterns.csv", "--plot", tmp_path / "patterns.png"]
    assert "just one type changes" in command("pinpoint", store, "--out", out, "--name", "types", *more).output
    table, saved = pd.read_csv(out), cts.open_result(store, "types")
    assert list(table)[:7] == ["cpg", "cell_type", "estimate", "se", "lfsr", "fdr", "specific"]
    assert pd.read_csv(tmp_path / "patterns.csv")["found"].sum() == (saved["fdr"] < 0.05).any("cell_type").sum()

    planted = {"planted": cohort["cpg"][cohort["age_effect"][:, 0] != 0].values.tolist()}
    enriched = cts.enrich(store, result="types", sets=planted, classic=True)
    assert enriched["hits"].values.ravel().tolist() == (saved["fdr"] < 0.05).sum("cpg").values.tolist()
    assert cts.validate(saved, cohorts=cts.simulate(2000, 100, seed=4, dmct_share=0.05))["agrees"].all()
    assert "pair" in cts.validate(saved, classic=True).dims
    for refused in (
        ["meta", out, store, "--result", "dmc"],
        ["share", store, "types", "--out", out.with_suffix(".parquet")],
    ):
        assert "run pinpoint last" in command(*refused, code=1).output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda effects: effects.drop_vars("correlation"), "Run celldmc again"),
        (lambda effects: effects.isel(cell_type=[0, 1]), "Some cell types were dropped"),
        (lambda effects: effects.isel(cpg=slice(50)), "it takes 100 to learn from"),
        (lambda effects: effects.isel(cell_type=0, drop=True), "not by CpG and cell type"),
    ],
)
def test_what_it_cannot_learn_from_is_refused(effects, change, message):
    with pytest.raises(cts.InputError, match=message):
        cts.pinpoint(change(effects))
