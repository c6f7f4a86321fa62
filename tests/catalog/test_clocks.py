import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.catalog.downloads import fetch, registry
from ctsdask.model.clock import Standardise
from tests.catalog.fixtures.peer_ages import made_up_beta
from tools.missing_cpgs import removal_errors

NAMES = list(cts.list_clocks().index)


@pytest.fixture(scope="module")
def complete():
    beta = made_up_beta(cpg for name in NAMES for cpg in cts.load_clock(name).cpgs)
    return xr.Dataset({"beta": xr.DataArray(beta, dims=("cpg", "sample"))})


def test_every_bundled_clock_agrees_with_omniage(complete):
    theirs = pd.read_csv(Path(__file__).with_name("fixtures") / "peer_ages.csv", index_col=0)
    ours = cts.predict(complete, clocks="all", sorted=True)["dnam_age"].to_pandas()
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
    assert ((ages["reason"] != "") == ages["dnam_age"].isnull()).all()
    assert "whole array" in ages["reason"].sel(clock="zhang2019").values[0]
    notes = " ".join(ages.attrs["provenance"]["notes"])
    assert "pedbe was made for buccal" in notes
    assert "pedbe was trained on ages 0 to 20; 12 of 12 lie outside" in notes


def test_filling_errs_far_less_than_dropping_on_real_cohorts(data):
    errors = removal_errors(data, draws=100)
    assert len(errors) == sum(not isinstance(cts.load_clock(name).input, Standardise) for name in NAMES)
    assert (errors["fill"] < errors["drop"]).all(), errors.to_string()
    assert (errors["fill"] / errors["drop"]).median() < 0.5


@pytest.mark.parametrize(
    "text",
    [
        "cpg,weight\nintercept,3\n{0},10\n{1},-5\n",
        'My clock\n\n"";"Probe";"Gene";"Coefficient";"SE"\n'
        '1;"{1}_BC11";"A";-5,0;1\n2;"(Intercept)";;3,0;1\n3;"{0}";"B";10;1\n',
        '"","s1"\n"(Intercept)",3\n"{0}",10\n"cg00000108",0\n"{1}",-5\n',
        "{0}\t10\n{1}\t-5\nIntercept\t3\n",
    ],
)
def test_a_table_of_weights_is_a_clock(text, complete, tmp_path):
    cpgs = cts.load_clock("hannum").cpgs[:2]
    (tmp_path / "mine.csv").write_text(text.format(*cpgs))
    ages = cts.predict(complete, clocks=tmp_path / "mine.csv")["dnam_age"].sel(clock="mine")
    np.testing.assert_allclose(ages, 3 + [10, -5] @ complete["beta"].sel(cpg=cpgs).values)
    assert sorted(cts.load_clock(tmp_path / "mine.csv").fill) == pytest.approx(
        sorted(cts.load_clock("hannum").fill[:2]), abs=0.006
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no CpG ids"),
        ("cpg,x,y\ncg01,1,2\ncg02,1,2\n", "which column"),
        ("cpg,weight\ncg01,1\ncg02,big\ncg03,1\n", "'cg02' has no number"),
        ("cpg,weight\ncg01,1\nFemale,2\n", "'Female' is neither"),
        ("cpg,weight\ncg01,1\ncg01,2\n", "'cg01' come twice"),
    ],
)
def test_a_faulty_table_of_weights_is_refused(text, message, tmp_path):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(cts.InputError, match=message):
        cts.load_clock(tmp_path / "mine.csv")


def test_the_catalog_lists_clocks_and_references(command):
    assert "episcore-liver" in command("catalog").output
    listed = json.loads(command("catalog", "--json").output)
    assert listed["clocks"]["horvath2013"]["cpgs"] == 353
    assert listed["references"]["blood6"]["bundled"]


def test_the_downloaded_catalog_serves_as_a_mirror(command, data, tmp_path, monkeypatch):
    command("catalog", "--download", tmp_path / "mirror")
    monkeypatch.setenv("CTSDASK_MIRROR", str(tmp_path / "mirror"))
    assert all(fetch(name).is_relative_to(tmp_path) for name in registry())
