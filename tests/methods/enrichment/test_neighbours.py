import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ctsdask as cts
from benchmarks.calibration.neighbours import SCENARIOS
from ctsdask.catalog.arrays import ARRAYS
from ctsdask.core.errors import DownloadError

SIZES = np.tile([1, 1, 2, 3, 6, 12], 600)
REGION = np.repeat(np.arange(len(SIZES)), SIZES)
IDS = pd.Index([f"cg{number:08d}" for number in np.random.default_rng(0).permutation(len(REGION))])
MANIFEST = pd.DataFrame({"IlmnID": IDS, "CHR": "1", "MAPINFO": REGION * 100_000 + np.arange(len(IDS)) * 50})


def whole(regions):
    return IDS[np.isin(REGION, regions)]


def enrich(query, **options):
    return cts.enrich(query, **{"background": IDS, "annotation": MANIFEST} | options)


@pytest.mark.parametrize("test", ["fisher", "binomial"])
def test_cpgs_without_neighbours_get_the_classic_p(test):
    random, apart = np.random.default_rng(1), MANIFEST.assign(MAPINFO=np.arange(1, len(IDS) + 1) * 50_000)
    query = random.choice(IDS, 2000, replace=False)
    sets = {size: [*query[: size // 20], *random.choice(IDS, size)] for size in (3, 40, 500, 9000)}
    ours, classic = (enrich(query, sets=sets, test=test, annotation=apart, classic=each) for each in (False, True))
    np.testing.assert_allclose(ours["p"], classic["p"], rtol=1e-9)
    np.testing.assert_allclose(ours["expected_regions"], classic["expected"])
    assert (ours.attrs["inference"], classic.attrs["inference"]) == ("calibrated", "classic")


def test_whole_regions_are_tested_as_if_each_were_one_cpg_among_those_of_its_size(store):
    largest = np.flatnonzero(SIZES == 12)
    result = enrich(whole(largest[:30]), sets={"run": whole(largest[25:65]), "one": whole(largest[:1])})
    assert list(result["overlap"]) == [60, 12]
    assert list(result["shared_regions"]) == [5, 1]
    np.testing.assert_allclose(result["expected_regions"], [30 * 40 / 600, 30 / 600])
    np.testing.assert_allclose(result["p"], stats.hypergeom.sf([4, 0], 600, [40, 1], 30))
    json.dumps(result.attrs, allow_nan=False)
    pd.testing.assert_frame_equal(cts.to_table(cts.open_result(store, cts.save(result, store))), cts.to_table(result))


@pytest.mark.parametrize(("regions", "kept"), [(0.05, 1.0), (0.3, 0.5), (1.0, 0.3)])
def test_patchy_and_dense_hits_keep_the_level_and_the_expectation(regions, kept):
    random = np.random.default_rng(2)

    def draw():
        return IDS[(random.random(len(SIZES)) < regions)[REGION] & (random.random(len(IDS)) < kept)]

    sets = cts.read_sets({number: draw() for number in range(200)})
    results = xr.concat([enrich(draw(), sets=sets) for _ in range(10)], "query")
    assert 0.005 < (results["p"] < 0.05).mean() < 0.06
    assert results["shared_regions"].sum() / results["expected_regions"].sum() == pytest.approx(1, abs=0.03)


def test_regions_widen_with_the_runs_of_hits_in_each_query():
    spaced = MANIFEST.assign(MAPINFO=REGION * 200_000 + np.arange(len(IDS)) * 3000)
    hit = np.column_stack([REGION % 61 == 0, np.random.default_rng(0).random(len(IDS)) < 0.02, REGION < 0])
    fdr = np.where(hit, 0.01, 0.5)
    fdr[::7, 1] = np.nan
    effects = xr.Dataset(
        dict.fromkeys(("estimate", "se", "fdr"), (("cpg", "cell_type"), fdr)),
        {"cpg": IDS, "cell_type": ["runs", "scattered", "none"]},
    )
    result = cts.enrich(effects, sets={"a": whole([305])}, annotation=spaced).squeeze("set")
    assert list(result["region_gap"]) == [4000, 1000, 1000]
    assert (result["shared_regions"][0], result["p"][2]) == (1, 1)
    alone = cts.enrich(
        effects.isel(cpg=slice(None, None, -1)), sets={"a": whole([305])}, annotation=spaced, cell_type="runs"
    )
    assert alone["p"].item() == result["p"][0]


def test_one_region_near_a_marker_is_no_finding_but_several_are():
    largest = np.flatnonzero(SIZES == 12)
    markers = pd.DataFrame({"x": 0.1, "y": 0.9}, pd.Index([whole(each)[0] for each in largest[:20]], name="cpg"))
    one, several = (whole(largest[start : start + 10]) for start in (19, 15))
    assert enrich(one, near=markers, classic=True)["p"] < 0.002
    assert enrich(one, near=markers)["p"].item() == pytest.approx(stats.hypergeom.sf(0, 600, 20, 10))
    assert enrich(several, near=markers)["p"].item() == pytest.approx(stats.hypergeom.sf(4, 600, 20, 10))


def test_positions_come_with_the_result_or_the_background(tmp_path):
    query, sets = whole(range(5, 300, 7)), {"a": whole(range(5, 900, 3))}
    expected = enrich(query, sets=sets)["p"].item()
    MANIFEST.to_csv(tmp_path / "manifest.csv", index=False)
    coords = {"cpg": IDS, "chromosome": ("cpg", ["chr1"] * len(IDS)), "position": ("cpg", MANIFEST["MAPINFO"])}
    effects = xr.Dataset(dict.fromkeys(("estimate", "se", "fdr"), ("cpg", np.where(IDS.isin(query), 0.01, 1))), coords)
    for given, background in ((effects, None), (query, effects), (query, tmp_path / "manifest.csv")):
        assert cts.enrich(given, sets=sets, background=background)["p"].item() == pytest.approx(expected)


def test_cpgs_without_a_position_are_left_out_of_p_alone(caplog):
    query, known = whole(range(5, 3600, 7)), REGION < 1800
    sets = {"both": whole(range(5, 3600, 21)), "unplaced": whole(range(1804, 3600, 7))}
    result = enrich(query, sets=sets, annotation=MANIFEST[known])
    assert result["p"][0] == enrich(query, sets=sets, background=IDS[known])["p"][0]
    assert np.isnan(result["p"][1])
    assert (result["overlap"] == enrich(query, sets=sets, classic=True)["overlap"]).all()
    assert "p leaves out 7,500 of the background's 15,000 CpGs" in caplog.text
    with pytest.raises(cts.InputError, match="Only 10 of the background's"):
        enrich(query, sets=sets, annotation=MANIFEST[:10])


def test_without_positions_the_test_is_the_classic_one_and_says_so(monkeypatch):
    def offline(array):
        raise DownloadError("There is no connection.")

    options = {"sets": {"a": IDS[:50]}, "annotation": None}
    few = pd.DataFrame({"chromosome": "1", "position": range(10)}, IDS[:10])
    for positions, reason in ((offline, "not at hand"), (lambda array: few, "Only 10 of")):
        monkeypatch.setattr("ctsdask.inputs.annotation._likely_arrays", lambda ids: [ARRAYS["450k"]])
        monkeypatch.setattr("ctsdask.inputs.annotation.array_probes", positions)
        result = enrich(IDS[40:90], **options)
        assert result.attrs["inference"] == result.attrs["provenance"]["parameters"]["inference"] == "classic"
        assert reason in json.dumps(result.attrs)
        assert result["p"] == enrich(IDS[40:90], **options, classic=True)["p"]


def test_runs_of_real_probes_enrich_no_random_genes_where_the_classic_test_finds_dozens(data):
    ours, classic = SCENARIOS[0].tallies(runs=3)
    assert (ours.false_hits, ours.power) == (0, 1)
    assert classic.false_hits > 30
