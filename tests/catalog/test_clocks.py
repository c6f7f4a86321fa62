import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.catalog.clocks import clock_names
from ctsdask.catalog.downloads import fetch, registry
from ctsdask.kinds.clock_steps import Standardise
from ctsdask.methods.clocks.ages import predicted
from tests.catalog.fixtures.peer_ages import made_up_beta

NAMES = [name for name in clock_names() if name not in ("epitoc2", "stemtoc")]  # test_published_scores.py has those


@pytest.fixture(scope="module")
def complete():
    beta = made_up_beta(cpg for name in NAMES for cpg in cts.load_clock(name).cpgs)
    return xr.Dataset({"beta": xr.DataArray(beta, dims=("cpg", "sample"))})


def test_every_bundled_clock_agrees_with_omniage(complete):
    theirs = pd.read_csv(Path(__file__).with_name("fixtures") / "peer_ages.csv", index_col=0)
    ours = predicted(cts.predict(complete, clocks="all", sorted=True)).to_pandas()[NAMES]
    assert sorted(theirs) == NAMES
    assert len(NAMES) >= 20
    np.testing.assert_allclose(ours, theirs[NAMES], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_a_bundled_clock_is_credited_and_can_fill_any_cpg(name):
    clock = cts.load_clock(name.upper())
    assert "doi:" in clock.citation
    assert all([clock.terms, clock.source, clock.array])
    assert isinstance(clock.input, Standardise) or all(0 <= value <= 1 for value in clock.fill)


def test_typical_blood_has_telomeres_of_a_possible_length():
    """biolearn has the intercept's sign the other way, which gives −8 kilobases."""
    clock = cts.load_clock("dnamtl")
    assert 6 < clock.intercept + np.dot(clock.weights, clock.fill) < 9


def test_with_all_a_clock_that_cannot_be_scored_does_not_stop_the_others(complete):
    cohort = complete.sel(cpg=cts.load_clock("pedbe").cpgs).assign_coords(age=("sample", np.linspace(30, 80, 12)))
    ages = cts.predict(cohort.assign_attrs(tissue="whole blood"), clocks="all", sorted=True)
    assert list(ages["dnam_age"].to_pandas().dropna(axis=1)) == ["pedbe"]
    assert ((ages["reason"] != "") == predicted(ages).isnull()).all()
    assert "whole array" in ages["reason"].sel(clock="zhang2019").values[0]
    notes = " ".join(ages.attrs["provenance"]["notes"])
    assert "pedbe was made for buccal" in notes
    assert "pedbe was trained on ages 0 to 20; 12 of 12 lie outside" in notes


def test_the_catalog_lists_clocks_and_references(command):
    assert "episcore-liver" in command("catalog").output
    listed = json.loads(command("catalog", "--json").output)
    assert listed["clocks"]["horvath2013"]["cpgs"] == 353
    assert listed["references"]["blood6"]["bundled"]


def test_the_downloaded_catalog_serves_as_a_mirror(command, data, tmp_path, monkeypatch):
    command("catalog", "--download", tmp_path / "mirror")
    monkeypatch.setenv("CTSDASK_MIRROR", str(tmp_path / "mirror"))
    assert all(fetch(name).is_relative_to(tmp_path) for name in registry())
