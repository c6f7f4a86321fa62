"""Horvath's normalisation of a cohort to his gold standard, at the CpGs that some clocks need."""

from functools import cache, partial

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.downloads import fetch
from ctsdask.core.arrays import Float32, Floats, Positions
from ctsdask.core.cpgs import locate
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.core.notes import note
from ctsdask.engine.blocks import batches, map_over_rows
from ctsdask.kernels.beta_mixture import Standard, calibrated, gold_standard
from ctsdask.kinds.cohort import beta_of, make_cohort

_LEAST_SHARE = 0.6
_SAMPLES_A_READ = 2048  # a sample is fitted whole, so wide cohorts are read in strips
_SAMPLES_A_TASK = 32


@cache
def standard_values() -> pd.Series:
    return pd.read_csv(fetch("probeAnnotation21kdatMethUsed.csv"), index_col="Name")["goldstandard2"]


def normalised(cohort: xr.Dataset, cpgs: pd.Index, kept: Positions | None) -> xr.Dataset:
    """A cohort in memory of just ``cpgs``, which are among the standard's. Rows not ``kept`` count as missing."""
    gold, beta = standard_values(), beta_of(cohort)
    rows = locate(cohort, gold.index, kept)
    if (rows >= 0).mean() < _LEAST_SHARE:
        raise InputError(
            f"Horvath's normalisation fits each sample at {len(gold):,} probes, and the cohort has only "
            f"{(rows >= 0).sum():,} of them. Ingest all the probes, or leave out --normalise."
        )
    work = partial(_calibrate, gold_standard(gold.to_numpy()), gold.index.get_indexer(cpgs))
    parts = []
    for strip in batches(beta.shape[1], _SAMPLES_A_READ):
        spans = batches(strip.stop - strip.start, _SAMPLES_A_TASK)
        parts += map_over_rows(work, spans, beta, rows, columns=strip, label="normalise")
    values, samples = np.concatenate(parts).T, cohort.indexes["sample"]
    if (failed := np.isnan(values).all(axis=0)).any():
        note(f"{listing(samples[failed])} cannot be normalised: too few values, or not in a low and a high class.")
    return make_cohort(values, pd.DataFrame(index=cpgs), pd.DataFrame(index=samples), {})


def _calibrate(standard: Standard, wanted: Positions, span: slice, strip: Float32) -> Floats:
    samples = np.ascontiguousarray(strip[:, span].T, dtype=float)
    result = np.full((len(samples), len(wanted)), np.nan)
    for place in np.flatnonzero(np.isfinite(samples).mean(axis=1) >= _LEAST_SHARE):
        result[place] = calibrated(samples[place], standard, wanted)
    return result
