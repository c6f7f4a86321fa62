from importlib import import_module
from unittest.mock import Mock

import pandas as pd
import pytest
from scipy import stats

import ctsdask as cts
from ctsdask.kernels import pooling, shared_regions
from ctsdask.study.rehearsal import rehearse


def test_the_demo_finds_what_it_planted_offline_and_can_be_run_again(command, tmp_path, monkeypatch):
    monkeypatch.setattr("ctsdask.catalog.downloads.registry", lambda: pytest.fail("a download"))
    command("demo", "--to", tmp_path / "demo")
    shown = command("demo", "--to", tmp_path / "demo").stdout
    assert "35 steps: 35 up to date" in shown
    rows = [line.split() for line in shown.splitlines() if line.startswith(("age ", "disease "))]
    assert len(rows) == 9
    for _, step, _, planted, found, alone, others, ratio in rows:
        assert int(found) > 0.75 * int(planted)
        # At an FDR of 0.05, the false hits are about Poisson.
        assert int(others) <= stats.poisson.ppf(0.995, int(found) * 0.05 / 0.95)
        assert step != "pooled-disease" or int(found) > int(alone)
        assert float(ratio) == pytest.approx(1, abs=0.05)
    in_rarest = {step: int(found) for _, step, kind, _, found, *_ in rows if kind == "endothelial_stromal"}
    assert in_rarest["pinpointed"] > in_rarest["pooled-disease"]
    pooled = cts.open_study(tmp_path / "demo/output").result("pooled-acceleration").sel(subgroup="all")
    assert 0 < pooled["ci_low"] < 3 < pooled["ci_high"]
    report = (tmp_path / "demo/output/report.html").read_text()
    assert all(words in report for words in ("with a prior fitted", "confidence distribution", "counted once"))
    assert "It lacks some" not in report
    assert ">problem<" not in report
    assert "holds other files" in command("demo", "--to", tmp_path, code=1).stderr


def test_the_rehearsal_reaches_the_kernels_of_pooling_pinpointing_and_enrichment(monkeypatch):
    """It runs in a process whose failure nobody would see."""
    posterior = import_module("ctsdask.kernels.pinpoint.posterior")
    kernels = [Mock(wraps=pooling._pool), Mock(wraps=shared_regions._count), Mock(wraps=posterior._add_up)]
    monkeypatch.setattr(pooling, "_pool", kernels[0])
    monkeypatch.setattr(shared_regions, "_count", kernels[1])
    monkeypatch.setattr(posterior, "_add_up", kernels[2])
    rehearse()
    assert all(kernel.called for kernel in kernels)


def test_the_brain_demo_reaches_the_stable_correlation_with_age_and_what_is_known_of_ageing(command, data, tmp_path):
    command("demo", "brain", "--to", tmp_path / "demo")
    ages = pd.read_csv(tmp_path / "demo/output/tables/ages.murphy.csv", index_col="sample").query("clock == 'neu-in'")
    assert (
        ages["dnam_age"].corr(cts.open_cohort(tmp_path / "demo/output/cohorts/murphy.zarr")["age"].to_series()) >= 0.95
    )
    study = cts.open_study(tmp_path / "demo/output")
    assert {"TRIM59", "FKBP5"} <= set(study.result("regions", "murphy")["genes"].values)
    bivalent = study.result("pathways", "murphy")["fdr"].sel(set="TssBiv", direction="hyper")
    assert (bivalent.sel(cell_type=["glial", "neuronal"]) < 0.05).all()
    assert cts.to_table(study.result("in-sorted-neurons"))["agrees"].all()
    assert "Not drawn" not in (tmp_path / "demo/output/report.html").read_text()


def test_the_blood_demo_pools_twelve_real_cohorts_and_explains_most_hits_of_arthritis_by_the_cell_mix(
    command, data, tmp_path
):
    command("demo", "blood", "--to", tmp_path / "demo")
    study = cts.open_study(tmp_path / "demo/output")
    elovl2 = study.result("pooled-cpgs").sel(cpg="cg16867657")
    assert (elovl2["k"], elovl2["ci_low"] > 0) == (12, True)
    composition = study.result("pooled-composition")
    assert composition["estimate"].sel(cell_type="CD8T") < 0 < composition["ci_low"].sel(cell_type="Mono")
    unadjusted, adjusted = (
        (study.result(step, "arthritis")["fdr"] < 0.05).sum() for step in ("unadjusted", "adjusted")
    )
    assert unadjusted > 5 * adjusted
    assert study.result("pooled-sex")["k"].values.tolist() == [8, 8, 8], "no held-out batch counts as trained on"
    report = (tmp_path / "demo/output/report.html").read_text()
    assert "4 cohorts, 1,228 samples" in report, "those of three cohorts are the same 1,128"
    assert "problems in arthritis" not in report, "how its reference was read is no problem"
    assert all(f"was regressed on disease ({step})." in report for step in ("unadjusted", "adjusted"))
