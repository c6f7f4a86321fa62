"""The rows of a cohort that a reference needs, and its markers' values from those rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.annotation import FIRST_EXON, TSS200, promoter_probes
from ctsdask.catalog.references import Reference
from ctsdask.core.arrays import Float32, Positions
from ctsdask.core.cpgs import locate
from ctsdask.kinds.cohort import check_beta


@dataclass(frozen=True)
class Markers:
    ids: pd.Index
    """CpGs, or genes."""
    rows: Positions
    """Of the cohort; −1 where it lacks one."""
    promoters: pd.DataFrame | None
    """For genes: the ``gene`` and ``region`` of each row."""

    @classmethod
    def of(cls, cohort: xr.Dataset, reference: Reference, kept: Positions | None) -> "Markers":
        ids = reference.markers
        if not reference.by_gene:
            return cls(ids, locate(cohort, ids, kept), None)
        probes = promoter_probes()
        probes = probes[probes["gene"].isin(ids)]
        return cls(ids, locate(cohort, probes.index, kept), probes.reset_index(drop=True))

    def values(self, rows: Float32) -> np.ndarray:
        """β as marker × sample. A gene's is the mean of its TSS200 probes, else its first exon's, as in EpiSCORE."""
        check_beta(rows)
        if self.promoters is None:
            return rows
        table, gene = pd.DataFrame(rows, dtype=float), self.promoters["gene"]
        nearest, further = (
            table[self.promoters["region"] == region].groupby(gene).mean().reindex(self.ids).to_numpy()
            for region in (TSS200, FIRST_EXON)
        )
        # Chosen for the cohort, so that a gene means the same region in every sample.
        return np.where(np.isnan(nearest).all(axis=1, keepdims=True), further, nearest)
