"""EWAS: differential methylation in the tissue as a whole."""

from typing import Unpack

import xarray as xr

from ctsdask.inputs.probes import Exclude
from ctsdask.methods.cell_types.fractions import FractionsLike
from ctsdask.methods.differential.scan import regress_cpgs
from ctsdask.methods.phenotype_test import ModelOptions


def ewas(
    cohort: xr.Dataset,
    *,
    phenotype: str,
    fractions: FractionsLike | None = None,
    exclude: Exclude = None,
    **options: Unpack[ModelOptions],
) -> xr.Dataset:
    """Test each CpG for an effect of ``phenotype``, adjusted for any cell ``fractions`` and covariates.

    Each CpG is fitted on the samples that it has; with ``classic``, as by R's ``lm``. It takes the parameters of
    ``celldmc``.

    Returns
    -------
    Effects: ``estimate``, ``se``, ``t``, ``df``, ``p``, ``fdr`` and ``n`` by cpg, and the number ``detectable``.
    """
    return regress_cpgs("ewas", cohort, phenotype, fractions, exclude, **options)
