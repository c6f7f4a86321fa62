"""The PC clocks, DunedinPACE, the mitotic clocks and the trait scores."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.catalog.typical import blood_values
from ctsdask.inputs.probes import probe_ids
from ctsdask.methods.clocks import whole_samples
from ctsdask.methods.clocks.ages import predicted
from tests.catalog.fixtures.peer_ages import made_up_beta

PEERS = pd.read_csv(Path(__file__).with_name("fixtures") / "peer_scores.csv", index_col=0).T
LISTED = cts.list_clocks()
PC_CLOCKS = [name for name in LISTED.index if name.startswith("pc-")]


def cohort_of(beta, **sheet):
    coords = {name: ("sample", values) for name, values in sheet.items()}
    return xr.Dataset({"beta": xr.DataArray(beta, dims=("cpg", "sample"))}, coords)


def scores(beta, clocks, **options):
    return predicted(cts.predict(cohort_of(beta), clocks=clocks, **options)).to_pandas()


@pytest.fixture(scope="module")
def pace(data):
    """Made-up β at the probes of DunedinPACE's gold standard."""
    cpgs = cts.load_clock("dunedinpace").input.cpgs
    return made_up_beta(cpgs).loc[cpgs]


def test_the_bundled_scores_agree_with_omniage_and_the_mitotic_clocks_authors():
    names = [name for name in PEERS if LISTED.loc[name, "bundled"]]
    beta = made_up_beta(cpg for name in names for cpg in cts.load_clock(name).cpgs)[PEERS.index]
    result = cts.predict(cohort_of(beta), clocks="epitoc2,stemtoc,McCartney,gadd")
    assert (result.sizes["clock"], "dnam_age" in result) == (2 + 10 + 109, False)
    np.testing.assert_allclose(result["score"].sel(clock=names), PEERS[names], rtol=1e-6)


def test_the_pc_clocks_agree_with_dnamethyage_and_say_their_terms(data):
    beta = made_up_beta(cts.load_clock("pc-hannum").cpgs)[PEERS.index]
    result = cts.predict(cohort_of(beta), clocks=PC_CLOCKS)
    np.testing.assert_allclose(result["dnam_age"], PEERS[PC_CLOCKS], rtol=1e-6)
    assert "GPL-3" in " ".join(result.attrs["provenance"]["notes"])


def test_dunedinpace_agrees_with_its_authors_package_and_has_no_acceleration(pace):
    result = cts.predict(cohort_of(pace[PEERS.index], age=[30, 40, 50, 60]), clocks="dunedinpace")
    np.testing.assert_allclose(result["score"].values[:, 0], PEERS["dunedinpace"], rtol=1e-6)
    assert "research only" in " ".join(result.attrs["provenance"]["notes"])
    with pytest.raises(cts.InputError, match="no acceleration"):
        cts.accel(result)


@pytest.mark.parametrize("samples_a_read", [5, 100])
def test_dunedinpace_fills_from_the_samples_own_group_or_else_its_standard(pace, samples_a_read, monkeypatch):
    monkeypatch.setattr(whole_samples, "_VALUES_A_READ", samples_a_read * len(pace))
    step, tissue = cts.load_clock("dunedinpace").input, np.tile(["blood", "saliva"], 6)
    holed = pace.mask(np.random.default_rng(0).random(pace.shape) < 0.05).iloc[5:-500]
    holed.iloc[7, ::2] = np.nan
    ours = cts.predict(cohort_of(holed, tissue=tissue), clocks="dunedinpace")["score"].to_pandas()
    for own in (holed.iloc[:, ::2], holed.iloc[:, 1::2]):
        means = own.mean(axis=1).reindex(step.cpgs).fillna(pd.Series(step.means, step.cpgs))
        whole = own.reindex(step.cpgs).apply(lambda column, means=means: column.fillna(means))
        np.testing.assert_allclose(ours.loc[own.columns], scores(whole, "dunedinpace"), rtol=1e-9)


def test_dunedinpace_needs_the_probes_that_it_is_normalised_on(pace):
    result = cts.predict(cohort_of(pace.loc[cts.load_clock("dunedinpace").cpgs]), clocks="dunedinpace")
    assert result["score"].isnull().all()
    assert "0% of the probes that it is normalised on" in result["reason"].values[0, 0]


def test_a_mitotic_clock_leaves_out_what_a_sample_lacks():
    toc2, stem = cts.load_clock("epitoc2"), cts.load_clock("stemtoc")
    beta = made_up_beta(toc2.cpgs + stem.cpgs).loc[sorted({*toc2.cpgs, *stem.cpgs})].iloc[10:]
    beta.iloc[::12, 0], beta.iloc[::2, 1], beta.iloc[:, 2] = np.nan, np.nan, np.nan
    terms = beta.reindex(toc2.cpgs).sub(toc2.input.baseline, axis=0).mul(toc2.weights, axis=0)
    expected = pd.DataFrame({"epitoc2": terms.mean(), "stemtoc": beta.reindex(stem.cpgs).quantile(0.95)})
    expected.iloc[1] = np.nan  # It has too few.
    np.testing.assert_allclose(scores(beta, "epitoc2,stemtoc"), expected)


def test_guesses_that_err_in_one_direction_give_no_pc_age(data):
    """Each is only 0.02 off, but a PC clock has thousands, and tissues differ along its components."""
    clock = cts.load_clock("pc-hannum")
    typical = pd.Series(clock.fill, clock.cpgs).clip(0.02, 0.98)
    beta = (typical + 0.02 * np.sign(clock.weights)).to_frame("A").sample(frac=0.85, random_state=0)
    blood, lung = (cts.predict(cohort_of(beta, tissue=[name]), clocks=clock) for name in ("blood", "lung"))
    assert blood["dnam_age"].notnull().all()
    assert "could shift it by" in lung["reason"].item()


def test_all_and_the_listing_need_no_download(monkeypatch, tmp_path, command):
    monkeypatch.setenv("CTSDASK_MIRROR", str(tmp_path))
    result = cts.predict(cohort_of(made_up_beta(cts.load_clock("stemtoc").cpgs)), clocks="all", sorted=True)
    assert LISTED.loc[result.indexes["clock"], "bundled"].all()
    assert result["score"].sel(clock="stemtoc").notnull().all()
    assert all(name in command("catalog").output for name in ("dunedinpace", "gadd-crp"))


def test_each_clock_is_as_listed_and_its_cpgs_are_on_its_array(data):
    arrays = {name: probe_ids(name.replace(" ", ""), "") for name in ("27K", "full 27K")}
    clocks = [cts.load_clock(name) for name in LISTED.index]
    arrays["450K"] = blood_values(list({cpg for clock in clocks for cpg in clock.cpgs})).dropna().index
    probes = {name: set(ids) for name, ids in arrays.items()}
    for clock in clocks:
        assert LISTED.loc[clock.name, ["cpgs", "unit", "is_age"]].tolist() == [
            len(clock.cpgs),
            clock.unit,
            clock.is_age,
        ]
        assert clock.array == next(name for name, ids in probes.items() if ids.issuperset(clock.cpgs)), clock.name
    assert LISTED.index[~LISTED["is_age"]][:4].tolist() == ["dnamtl", "epitoc2", "stemtoc", "dunedinpace"]
