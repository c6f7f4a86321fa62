"""The papers' plans, on simulated stores with their cohorts' columns and their references' markers."""

import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.catalog.annotation import TSS200, probe_genes
from ctsdask.catalog.references import load_reference

STORES = Path(__file__).parents[2] / "stores"


def markers(name):
    reference = load_reference(name)
    if reference.by_gene:
        genes = probe_genes().query(f"region == {TSS200}")["gene"].drop_duplicates()
        return reference.profiles.reindex(genes).set_axis(genes.index).dropna()
    tops = [
        pd.DataFrame({parent: split.profiles[list(set(split.children))].mean(axis=1) for parent in reference.profiles})
        for split in reference.splits.values()
    ]
    return pd.concat([reference.profiles, *tops]).groupby(level=0).first()


def simulated(name, entry, seed, profiles):
    roles, clocks = entry.get("role", []), ("horvath2013", "hannum")
    samples = 160 if "training" in roles else 64
    cpgs = [cpg for clock in clocks for cpg in cts.load_clock(clock).cpgs]
    cohort = cts.simulate(cpgs, samples, cell_types=profiles, seed=seed, dmct_share=0.2, age_effect=0.006, noise=0.01)
    random, halves = np.random.default_rng(seed), np.arange(samples) % 2
    columns = {
        "diagnosis": np.where(cohort["diagnosis"] == "control", "control", "NAFLD" if name == "nafld" else "AD"),
        "lobe": np.array(["frontal", "temporal"])[halves],
        "region": np.array(["PFC", "STG"])[halves],
        **{column: random.uniform(0, 6, samples) for column in ("bmi", "braak", "plaques")},
        **({"tissue": np.array(["cerebellum", "blood"])[halves]} if name == "london" else {}),
        **({"cell_type": np.array(["neuron"] * samples)} if "sorted" in roles else {}),
    }
    return cohort[["beta"]].assign_coords({column: ("sample", values) for column, values in columns.items()})


@pytest.mark.parametrize(
    ("plan", "reference", "finding"),
    [
        ("tong-brain", "hibed7", "pooled-acceleration-in-ad: Pooled over 14 cohorts"),
        ("tong-liver", "episcore-liver", "replication: .* in 2 of 2 tests"),
        ("tong-blood", "blood12-450k", r"is \d+% with 12 types"),
        ("el-khoury", "hibed3", "diagnostics: Slope on age, in 9 cohorts"),
    ],
)
def test_a_papers_plan_runs_to_its_report(plan, reference, finding, data, tmp_path):
    text, profiles = (STORES / f"{plan}.toml").read_text(), markers(reference)
    assert "NOT been run on the GEO data" in text
    assert set(re.findall(r"GSE(?!12345)\d+", text)) <= set(
        re.findall(r"GSE\d+", (STORES / "paper_cohorts.csv").read_text())
    )
    (tmp_path / "cohorts").mkdir()
    for seed, (name, entry) in enumerate(tomllib.loads(text)["cohorts"].items()):
        cts.ingest(simulated(name, entry, seed, profiles), to=tmp_path / entry["path"], quiet=True)
    study = cts.run_study(shutil.copy(STORES / f"{plan}.toml", tmp_path), quiet=True)
    assert re.search(finding, "\n".join(study.manifest["findings"]))
