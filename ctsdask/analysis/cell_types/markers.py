"""Reading a reference's markers, and nothing else, from a cohort."""

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.annotation import FIRST_EXON, TSS200, promoter_probes
from ctsdask.engine.blocks import read_rows
from ctsdask.model.arrays import Float32, Positions
from ctsdask.model.cohort import beta_of, check_beta
from ctsdask.model.cpgs import locate


def marker_values(
    cohort: xr.Dataset, tables: list[pd.DataFrame], by_gene: bool, kept: Positions | None
) -> list[np.ndarray]:
    """For each table, whose index is its markers: sample × marker, NaN where the cohort lacks one."""
    markers = tables[0].index.append([table.index for table in tables[1:]]).unique()
    values = _gene_values(cohort, markers, kept) if by_gene else _cpg_values(cohort, markers, kept)
    return [values[markers.get_indexer(table.index)].T for table in tables]


def _cpg_values(cohort: xr.Dataset, cpgs: pd.Index, kept: Positions | None) -> Float32:
    values = read_rows(beta_of(cohort), locate(cohort, cpgs, kept))
    check_beta(values)
    return values


def _gene_values(cohort: xr.Dataset, genes: pd.Index, kept: Positions | None) -> np.ndarray:
    """EpiSCORE's promoter methylation: the mean of a gene's TSS200 probes, else of its first-exon probes."""
    probes = promoter_probes()
    probes = probes[probes["gene"].isin(genes)]
    values = pd.DataFrame(_cpg_values(cohort, probes.index, kept), index=probes.index, dtype=float)
    nearest, further = (
        values[probes["region"] == region].groupby(probes["gene"]).mean().reindex(genes).to_numpy()
        for region in (TSS200, FIRST_EXON)
    )
    # Chosen for the cohort, so that a gene means the same region in every sample.
    return np.where(np.isnan(nearest).all(axis=1, keepdims=True), further, nearest)
