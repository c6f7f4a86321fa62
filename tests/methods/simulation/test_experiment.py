import numpy as np
import xarray as xr

import ctsdask as cts


def test_semi_intrinsic_clocks_win_by_far_only_where_the_fraction_rises_with_age():
    rmse = cts.simulate_experiment(runs=1)["rmse"].mean("run")
    ratio = (rmse.sel(kind="intrinsic") / rmse.sel(kind="semi-intrinsic")).to_series()
    assert ratio[["i", "iii"]].between(0.8, 1.15).all()
    assert (ratio[["ii", "iv"]] > 1.5).all()


def test_a_run_is_the_same_on_a_cluster_and_whatever_else_is_run(cluster):
    here = cts.simulate_experiment(runs=2, cpgs=500, scenarios="i,iv")
    there = cts.simulate_experiment(runs=1, cpgs=500, scenarios="IV", scheduler=cluster)
    xr.testing.assert_allclose(there, here.sel(scenario=["iv"], run=[1]), rtol=1e-4)
    assert np.isfinite(there["rmse"]).all()


def test_a_run_without_dmcts_is_missing_and_noted():
    result = cts.simulate_experiment(runs=1, cpgs=100, samples=12, scenarios="i")
    assert np.isnan(result["rmse"]).all()
    assert "1 of the runs lack a clock" in result.provenance["notes"][-1]
