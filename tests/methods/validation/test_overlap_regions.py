import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ctsdask as cts

SIZES = np.tile([1, 1, 2, 3, 6, 12], 600)
REGION = np.repeat(np.arange(len(SIZES)), SIZES)
IDS = [f"cg{number:08d}" for number in range(len(REGION))]
PLACES = {"chromosome": np.full(len(IDS), "1"), "position": REGION * 100_000 + np.arange(len(IDS)) * 50}


def effects(signs):
    """From cohort × region, which is ±1 where all the region's CpGs are hits, 0 where none is, or NaN."""
    estimate = 9 * np.array(signs, float)[:, REGION]
    variables = {"estimate": (("cohort", "cpg"), estimate), "se": (("cohort", "cpg"), np.ones_like(estimate))}
    coords = {name: ("cpg", values) for name, values in PLACES.items()}
    return xr.Dataset(variables, {"cohort": [f"c{at:02}" for at in range(len(signs))], "cpg": IDS, **coords})


def test_a_region_counts_once_for_the_overlap_and_for_its_sign():
    largest, signs = np.flatnonzero(SIZES == 12), np.zeros((3, len(SIZES)))
    signs[0, largest[:30]], signs[1, largest[25:65]], signs[1, largest[25]] = 1, 1, -1
    signs[1, largest[-100:]] = np.nan
    row, *without_hits = cts.to_table(cts.validate(effects(signs))).itertuples()
    assert (row.overlap, row.concordant, row.shared_regions) == (60, 48, 5)
    assert row.p == pytest.approx(stats.hypergeom.sf(4, 500, 40, 30))
    assert row.concordance_p == pytest.approx(stats.binom.sf(3, 5, 0.5))
    assert [each.p for each in without_hits] == [1, 1]


def test_unrelated_hits_in_runs_keep_the_level_where_the_classic_test_does_not():
    signs = np.random.default_rng(0).choice([-1, 0, 1], (30, len(SIZES)), p=[0.05, 0.9, 0.05])
    ours, classic = (cts.validate(effects(signs), classic=each) for each in (False, True))
    assert (ours.attrs["inference"], classic.attrs["inference"]) == ("calibrated", "classic")
    for name in ("p", "concordance_p"):
        assert 0.01 < (ours[name] < 0.05).mean() < 0.07 < 0.15 < (classic[name] < 0.05).mean()


def test_a_manifest_gives_the_positions_and_the_order_of_cohorts_does_not_matter():
    given = effects(np.random.default_rng(1).random((2, len(SIZES))) < [[0.3], [0.02]])
    manifest = pd.DataFrame({"IlmnID": IDS, "CHR": "1", "MAPINFO": PLACES["position"]})
    turned = cts.validate(given.drop_vars(PLACES).isel(cohort=[1, 0]), annotation=manifest)
    assert turned["p"].item() == cts.validate(given)["p"].item()
