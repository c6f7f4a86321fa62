"""CellDMC: differential methylation within each cell type."""

from typing import Unpack

import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.inputs.probes import Exclude
from ctsdask.methods.cell_types.fractions import FractionsLike
from ctsdask.methods.differential.scan import regress_cpgs
from ctsdask.methods.phenotype_test import ModelOptions


def celldmc(
    cohort: xr.Dataset,
    *,
    phenotype: str,
    fractions: FractionsLike,
    exclude: Exclude = None,
    **options: Unpack[ModelOptions],
) -> xr.Dataset:
    """Test each CpG for an effect of ``phenotype`` in each cell type (Zheng et al. 2018, Nature Methods).

    Each CpG is fitted on the samples that it has: β = Σ μₜ fₜ + Σ γₜ fₜ x + covariates, and each γₜ is tested.
    By default the covariates of people act within each type too, and the standard errors hold under unequal and skewed
    noise; docs/calibration.md has the method.

    Parameters
    ----------
    cohort
        ``beta.m`` of ``EpiDISH::CellDMC``.
    phenotype
        A column of the sheet with numbers or two levels (``pheno.v``).
    fractions
        A reference's name, a saved result's name, a file, a list of the sheet's columns, a DataFrame or the
        result of ``deconvolve`` (``frac.m``). Samples match by id.
    exclude
        ``"sex"`` for the probes on X and Y, files of probe ids, or the ids.
    baseline
        The level to compare with; by default the one that reads as a control, else the first by name.
    covariates, categorical, numeric
        Columns to adjust for (``cov.mod``); and the model's columns whose numbers are labels, or are amounts.
    age_model
        ``"spline"``, ``"linear"`` or ``"none"``. By default age is a covariate whenever it is known and is not
        the phenotype: a spline from 100 samples up, linear below.
    donor
        The column that says which samples come from one person or family; by default one with repeats that is
        called ``donor``, ``subject``, ``pair`` or the like. ``"none"`` treats all samples as independent.
    batches
        The columns of batches, plates and chips, or ``"none"``; by default those that are called so.
    classic
        Use the published method exactly: plain least squares, with no terms but those named and age.
    merge
        Cell types to test as one, as ``"granulocyte=neutrophil+eosinophil"``. They are still adjusted for apart.
    where, by
        Conditions that samples must meet, such as ``"age>=18"``; a column in whose groups to test separately.
    scheduler, workers, quiet
        See ``running``.

    Returns
    -------
    Effects: ``estimate``, ``se``, ``t``, ``df``, ``p`` and ``fdr`` (within each type) by cpg and cell_type;
    ``n``, ``joint_p`` and ``joint_fdr`` by cpg, as is a classic ``df``; ``detectable`` by cell_type. ``by`` adds the
    dimension ``cohort``.
    """
    if fractions is None:
        raise InputError("CellDMC needs cell fractions. Give --fractions, or use ewas for the tissue as a whole.")
    return regress_cpgs("celldmc", cohort, phenotype, fractions, exclude, **options)
