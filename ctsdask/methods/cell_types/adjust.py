"""β with the effect of cell composition taken out."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Float32
from ctsdask.core.names import Names
from ctsdask.core.options import Where
from ctsdask.core.provenance import column_fingerprint, fingerprint
from ctsdask.engine.blocks import map_lazily
from ctsdask.engine.scheduler import running
from ctsdask.engine.source import values_token
from ctsdask.inputs.samples import select
from ctsdask.kernels.least_squares import Factored, residuals
from ctsdask.kinds.cohort import beta_of
from ctsdask.methods.cell_types.analyses import Merge
from ctsdask.methods.cell_types.fractions import FractionsLike, resolve_fractions
from ctsdask.models.design import build_design
from ctsdask.models.terms import specify


def adjust(
    cohort: xr.Dataset,
    *,
    fractions: FractionsLike,
    merge: Merge = None,
    covariates: Names = None,
    categorical: Names = None,
    where: Where = None,
    scheduler: Any = None,
    workers: int | None = None,
    quiet: bool = False,
) -> xr.Dataset:
    """The cohort with each CpG's residuals on the cell fractions, plus its mean, as a lazy ``beta``.

    Values can fall a little outside [0, 1], and missing ones stay missing. Samples without fractions or a
    covariate are left out. Age is taken out only if it is among ``covariates``.

    Parameters
    ----------
    cohort
        A cohort, as from ``open_cohort``.
    fractions
        A reference to estimate them with, a saved result, a file, columns of the sheet, or the fractions themselves.
    merge
        Cell types to sum first, as ``"NEW=A+B"``.
    covariates
        Columns of the sample sheet to take out too.
    categorical
        Those of them whose numbers are labels.
    where
        Conditions that choose the samples, such as ``"age>=18"``.
    scheduler, workers, quiet
        Where the work runs, and whether it shows progress and notes; see ``running``.

    Examples
    --------
    >>> cohort = cts.simulate(500, 40)
    >>> cts.adjust(cohort, fractions=cohort["fraction"], covariates="sex")["beta"].shape
    (500, 40)
    """
    with running(scheduler, workers, quiet):
        beta, selection = beta_of(cohort), select(cohort, where)
        sheet, resolved = selection.sheet, resolve_fractions(cohort, fractions, merge)
        terms: Any = {"covariates": covariates, "categorical": categorical}
        model = specify(sheet.iloc[selection.chosen], None, age_model="none", donor="none", **terms)
        columns = build_design(model, sheet, selection.chosen, resolved.table)
    used = [column_fingerprint(sheet[name]) for name in model.required]
    token = fingerprint([values_token(beta), resolved.fingerprint, used, columns.names, columns.samples.tolist()])
    values = map_lazily(partial(_adjusted, columns.factored(len(sheet))), beta, len(columns.samples), token)
    return cohort.drop_vars("beta").isel(sample=columns.samples).assign(beta=(("cpg", "sample"), values))


def _adjusted(design: Factored, block: np.ndarray) -> Float32:
    left, fitted = residuals(block, design)
    chosen = block if design.samples is None else block[:, design.samples]
    left += (np.nansum(chosen, axis=1, dtype=float) / np.maximum(fitted.n, 1))[:, None]
    return left.astype(np.float32)
