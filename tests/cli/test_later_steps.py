"""Analyses of results, as they follow each other in a terminal."""

import re

import numpy as np
import pytest

import ctsdask as cts


@pytest.fixture
def store(tmp_path):
    truth = cts.simulate(300, 80, dmct_share=0.1)
    truth = truth.assign_coords(chromosome=("cpg", ["1"] * 300), position=("cpg", range(100, 30_100, 100)))
    cohort = cts.ingest(truth, to=tmp_path / "a.zarr")
    cts.save(cts.deconvolve(cohort, reference=cts.true_reference(truth)), tmp_path / "a.zarr", name="cells")
    return tmp_path / "a.zarr"


def celldmc(command, store, *more):
    command("celldmc", store, "--phenotype", "age", "--fractions", "cells", "--name", "types", *more)


def stale(store):
    return {result["name"] for result in cts.info(store)["results"] if result["stale"]}


def test_a_centre_with_only_summary_files_pools_into_a_new_store_and_goes_on(command, tmp_path):
    effects = {}
    for seed in range(2):
        cohort = cts.simulate(300, 80, seed=seed, dmct_share=0.1)
        effects[seed] = cts.celldmc(cohort, phenotype="age", fractions=cohort[["fraction"]])
        cts.share(effects[seed], tmp_path / f"{seed}.parquet")
    pooled = tmp_path / "pooled.zarr"
    command("meta", tmp_path / "0.parquet", tmp_path / "1.parquet", "--to", pooled)
    command("pinpoint", pooled, "--name", "found")
    expected = cts.pinpoint(cts.meta(effects))["lfsr"].values
    assert cts.open_result(pooled, "found")["lfsr"].values == pytest.approx(expected, abs=1e-4)
    assert "found" in command("report", pooled, "--out", tmp_path / "report.html").stdout
    assert "not a ctsdask store" in command("meta", *tmp_path.glob("*.parquet"), "--to", tmp_path, code=1).stderr


def test_what_was_made_from_a_result_is_stale_once_that_or_its_columns_change(command, store, tmp_path):
    def later_steps():
        command("pinpoint", store, "--name", "found")
        command("regions", store, "--result", "types", "--name", "runs")
        command("enrich", store, "--result", "found", "--sets", tmp_path / "set.txt", "--name", "sets")
        assert not stale(store)

    (tmp_path / "set.txt").write_text("\n".join(cts.open_cohort(store).indexes["cpg"][:50]))
    celldmc(command, store)
    later_steps()
    celldmc(command, store)
    assert not stale(store), "the same test again changes nothing"
    celldmc(command, store, "--covariates", "sex")
    assert stale(store) == {"found", "runs", "sets"}
    later_steps()
    (tmp_path / "ages.csv").write_text(f"sample,age\n{cts.open_cohort(store).indexes['sample'][0]},20\n")
    command("samples", store, tmp_path / "ages.csv")
    assert stale(store) == {"types", "found", "runs", "sets"}


def test_a_cell_type_without_hits_does_not_count_against_the_sets_of_the_others(command, store, tmp_path):
    effects = cts.celldmc(cts.open_cohort(store), phenotype="age", fractions="cells")
    effects["fdr"] = effects["fdr"].where(effects["cell_type"] == "neuronal", 1.0)
    cts.save(effects, store, name="types")
    hits = effects.indexes["cpg"][(effects["fdr"] < 0.05).any("cell_type").values]
    name = "a very long name " * 5 + "(BP, GO:0000001)"
    (tmp_path / "sets.gmt").write_text("\t".join([name, "", *hits[:3], *effects.indexes["cpg"][:20]]))
    enrich = ("enrich", store, "--result", "types", "--sets", tmp_path / "sets.gmt")
    whole, alone = (command(*enrich, *more).stdout.splitlines() for more in ([], ["--cell-type", "neuronal"]))
    assert (whole[0], whole[-2]) == (alone[0], alone[-2])
    assert "… (BP, GO:0000001)" in whole[-2]
    nothing = command(*enrich, "--cell-type", "glial").stdout
    assert nothing.startswith("There is nothing to enrich: types has no hits.")


def test_a_clock_trained_on_some_of_a_cohort_is_judged_in_the_rest(command, store, tmp_path):
    clock = tmp_path / "own.json"
    command("train", store, "--features", "dmc", "--where", "sex=female", "--folds", 3, "--out", clock)
    shown = command("predict", store, "--clocks", clock, "--name", "ages").stdout
    ages = cts.open_result(store, "ages").sel(clock="own")
    men = ages.sel(sample=ages["sex"] == "male")
    r = np.corrcoef(men["dnam_age"], men["age"])[0, 1]
    assert shown.startswith(f"Correlation with age, in a, outside the training samples: {r:.2f} for own.")
    assert re.search(rf"own +{men.sizes['sample']} .* {r:.3f} .* its other samples", shown)


def test_info_shows_codes_and_fractions_as_they_were_meant(command, tmp_path):
    more = {"ill": ("sample", [0.0, 1, 1, np.nan]), "share": ("sample", [-1e-17, 0.1, 0.2, 0.5])}
    cts.ingest(cts.simulate(50, 4).assign_coords(more), to=tmp_path / "b.zarr")
    shown = command("info", tmp_path / "b.zarr").stdout
    assert "1 (2), 0 (1)" in shown
    assert " 0 to 0.5" in shown


@pytest.mark.parametrize("more", [(), ("--by", "sex")])
def test_a_command_prints_its_strongest_hits(command, store, more):
    shown = command("celldmc", store, "--phenotype", "age", "--fractions", "cells", "--name", "types", *more).stdout
    best = cts.to_table(cts.open_result(store, "types")).query("fdr < 0.05").nsmallest(5, "p")
    labels = best[["cpg", *["cohort"] * bool(more), "cell_type"]].to_numpy().tolist()
    rows = [line.split()[: len(labels[0])] for line in shown.splitlines() if line.startswith("cg")]
    assert rows == labels
