import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ctsdask as cts
from benchmarks.calibration.genome import SCENARIOS
from ctsdask.kernels.windows import MOST_CPGS, best_windows, clusters
from ctsdask.methods.regions import correlations

CPGS, SIZE = 600, 6
IDS = [f"cg{number:08d}" for number in range(CPGS)]
ALONG = np.random.default_rng(0).permutation(CPGS)
"""Each CpG's place in the order of the genome, which is not that of the ids."""
POSITION = ALONG // SIZE * 10_000 + ALONG % SIZE * 100 + 1
UP, DOWN = (ALONG >= 13) & (ALONG < 17), (ALONG >= 60) & (ALONG < 66)


def cohort(seed=0, samples=90, effect=0.016):
    random = np.random.default_rng(seed)
    sheet = {"group": np.resize(["case", "control"], samples), "site": np.resize(["a", "b", "c"], samples)}
    shared = random.normal(0, 0.008, (CPGS // SIZE, samples))[ALONG // SIZE]
    beta = (
        0.5
        + shared
        + random.normal(0, 0.012, (CPGS, samples))
        + effect * np.outer(UP - 1.0 * DOWN, sheet["group"] == "case")
    )
    coords = {"cpg": IDS, "sample": [f"{seed}-{number}" for number in range(samples)]}
    coords |= {
        "chromosome": ("cpg", ["7"] * CPGS),
        "position": ("cpg", POSITION),
        "gene": ("cpg", np.where(UP, "A;B", "C")),
    }
    data = xr.Dataset({"beta": (("cpg", "sample"), beta.astype(np.float32))}, coords, {"cohort": f"c{seed}"})
    return data.assign_coords({name: ("sample", values) for name, values in sheet.items()})


def table(data, **options):
    effects = cts.ewas(data, phenotype="group", baseline="control", **options)
    return cts.to_table(cts.regions(effects, correlations=data))


def test_planted_regions_are_found_with_their_ends_and_the_error_of_their_mean():
    data = cohort()
    found = table(data).sort_values("start")
    assert found[["start", "end", "cpgs", "genes"]].to_numpy().tolist() == [
        [20101, 20401, 4, "A;B"],
        [100001, 100501, 6, "C"],
    ]
    case = (data["group"] == "case").values
    for planted, (_, row) in zip((UP, DOWN), found.iterrows(), strict=True):
        beta = data["beta"].values[planted]
        mean = np.average(beta, axis=0, weights=(beta[:, case].var(axis=1) + beta[:, ~case].var(axis=1)) ** -0.5)
        fit = stats.linregress(case, mean)
        assert (row["estimate"], row["se"]) == pytest.approx((fit.slope, fit.stderr), rel=0.02)


def test_a_clusters_p_is_the_weighted_harmonic_mean_of_its_windows():
    z, correlation = np.array([2.5, 0.3, 2.2, 3.0, -0.5]), 0.3 + 0.7 * np.eye(5)
    evidence = 0
    for start, stop in zip(*np.triu_indices(6, 2), strict=True):
        if (z[start:stop] > 1.96).sum() >= 2:
            score = z[start:stop].sum() / np.sqrt(correlation[start:stop, start:stop].sum())
            evidence += 1 / (4 * (6 - stop + start)) / (2 * stats.norm.sf(score))
    best = best_windows(z[None], correlation[None])
    assert (best.p[0], best.start[0], best.stop[0]) == pytest.approx((1 / evidence, 0, 4))
    assert best_windows(np.array([[9.0, 0.5, 1.0]])).p == 1, "one CpG is no region"


def test_clusters_end_at_gaps_and_long_ones_are_cut():
    first, size = clusters(np.array([1, 501, 1002, 5000, 5001, 5002]), 500)
    assert (first.tolist(), size.tolist()) == ([0, 3], [2, 3])
    size = clusters(np.arange(1000), 500)[1]
    assert (size.sum(), size.max() <= MOST_CPGS) == (1000, True)


def test_reading_only_promising_clusters_changes_nothing_and_nor_do_order_or_pieces(monkeypatch):
    data = cohort(effect=0.009)
    data["beta"].values[::7, ::9] = np.nan
    effects, found = cts.ewas(data, phenotype="group", baseline="control"), table(data)
    every = cts.to_table(cts.regions(effects, correlations=data, fdr=1))
    assert 0 < len(found) < len(every)
    pd.testing.assert_frame_equal(every[every["fdr"] < 0.05], found)
    monkeypatch.setattr(correlations, "_VALUES_READ", 4000)
    monkeypatch.setattr(correlations, "_VALUES_IN_A_TASK", 2000)
    turned = data.isel(cpg=slice(None, None, -1), sample=slice(None, None, -1)).chunk(cpg=250)
    pd.testing.assert_frame_equal(cts.to_table(cts.regions(effects, correlations=turned, fdr=1)), every)


def test_each_group_and_each_term_has_its_own_regions():
    data = cohort(samples=180, effect=0.03)
    groups, alone = table(data, by="site"), table(data, where="site=b")
    columns = ["start", "estimate", "se", "p"]
    np.testing.assert_allclose(groups[groups["cohort"] == "b"][columns], alone[columns], rtol=1e-5)
    levels = np.where(data["group"] == "case", "case", np.resize(["control"] * 2 + ["other"] * 2, 180))
    terms = table(data.assign_coords(group=("sample", levels)))
    assert terms["term"].tolist() == ["case", "case"]


def test_a_pooled_result_needs_a_cohort_and_takes_any():
    cohorts = [cohort(seed, 40, 0.013) for seed in range(4)]
    pooled = cts.meta([cts.ewas(each, phenotype="group", baseline="control") for each in cohorts[:3]])
    with pytest.raises(cts.InputError, match="Give --correlations"):
        cts.regions(pooled)
    for given in (cohorts[:3], cohorts[3].drop_vars("group").isel(cpg=slice(5, None))):
        assert sorted(cts.regions(pooled, correlations=given)["start"].values // 10_000) == [2, 10]


def test_the_command_saves_writes_and_draws_with_regions_or_without(command, tmp_path):
    for effect, count in ((0.016, 2), (0, 0)):
        store = tmp_path / f"{count}.zarr"
        cts.ingest(cohort(effect=effect), to=store)
        command("ewas", store, "--phenotype", "group")
        files = {name: tmp_path / f"{name}{count}.csv" for name in ("out", "sites")}
        more = ["--out", files["out"], "--sites", files["sites"], "--plot", tmp_path / f"{count}.svg"]
        assert f"has {count} regions" in command("regions", store, *more).output
        saved = cts.open_result(store, "regions-ewas-group")
        assert (len(pd.read_csv(files["out"])), len(pd.read_csv(files["sites"]))) == (count, count * SIZE)
        assert saved.sizes["region"] == count
        json.dumps(saved.attrs, allow_nan=False)
    assert "within 50 bp" in command("regions", store, "--gap", 50, code=1).output


def test_a_plan_takes_the_correlations_from_the_cohorts_of_each_result(tmp_path):
    plan = ""
    for seed in range(2):
        cts.ingest(cohort(seed, effect=0.025), to=tmp_path / f"c{seed}.zarr")
        plan += f'[cohorts.c{seed}]\npath = "c{seed}.zarr"\nwhere = "site=a,b"\n'
    plan += '[analyses.ewas]\nphenotype = "group"\n[analyses.meta]\nof = "ewas"\n'
    plan += '[analyses.regions]\nof = "meta"\n[analyses.own]\nrun = "regions"\nof = "ewas"\n'
    (tmp_path / "plan.toml").write_text(plan)
    study = cts.run_study(tmp_path / "plan.toml", to=tmp_path / "study")
    findings = "\n".join(study.manifest["findings"])
    assert findings.count("has 2 regions") == 3, findings
    assert "residual correlations in c0 and c1" in (tmp_path / "study" / "report.html").read_text()


def test_on_real_chromosomes_weak_regions_are_found_and_few_false_ones(data):
    ours, single = next(each for each in SCENARIOS if each.key == "DR4").tallies(runs=4)
    assert ours.true_hits > 1.5 * single.true_hits
    assert ours.fdp < 0.1


def test_a_latent_factor_is_left_out_of_the_correlations_as_it_was_of_the_test():
    clean, random = cohort(), np.random.default_rng(1)
    clean = clean.assign_coords(donor=("sample", [f"d{each}" for each in random.permutation(90) // 2]))
    factor = np.outer(random.normal(0.04, 0.01, CPGS), random.normal(size=90))
    hidden = clean.assign(beta=clean["beta"] + factor.astype(np.float32))
    expected, found = (each.sort_values("start")["se"] for each in (table(clean), table(hidden, latent=1)))
    np.testing.assert_allclose(found, expected, rtol=0.2)
