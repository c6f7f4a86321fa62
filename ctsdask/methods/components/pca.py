"""The work of ``pca``."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.fingerprints import cohort_inputs, kept_fingerprint, variant
from ctsdask.inputs.probes import kept_rows
from ctsdask.inputs.samples import select
from ctsdask.inputs.values import values_of
from ctsdask.kernels.components import Rows, centred, isolation
from ctsdask.kinds.description import Description
from ctsdask.kinds.scores import scores_of
from ctsdask.methods.cell_types.fractions import optional_fractions
from ctsdask.models.components import Spectrum, associations, spectrum

_LEAST_SAMPLES = 3
_NO_VARIANCE = 1e-6  # of the first component's; float32 cannot tell less from 0
_NO_COVERAGE = 1e-4
_NO_SPREAD = 1e-6  # the sd of β that rounding its mean can leave
# Outliers are judged in the first few components, so that asking for more does not change who is one.
_JUDGED_IN, _MOST_NEIGHBOURS = 5, 5
_FAR_RATIO, _FAR_SDS = 1.5, 5


def find_components(cohort: xr.Dataset, options: Options) -> xr.Dataset:
    beta, selection = values_of(cohort, options.values), select(cohort, options.where)
    sheet, chosen = selection.sheet, selection.chosen
    if len(chosen) < _LEAST_SAMPLES:
        raise InputError(f"Principal components need {_LEAST_SAMPLES} samples or more, not {len(chosen)}.")
    fractions, rows = optional_fractions(cohort, options.fractions, options.merge), kept_rows(cohort, options.exclude)
    cpgs = len(beta) if rows is None else len(rows)
    centre = partial(_centred, None if len(chosen) == len(sheet) else chosen)
    count = min(max(options.components, _JUDGED_IN), len(chosen) - 1, cpgs)
    found = spectrum(centre, beta, rows, len(chosen), count, label="pca")
    if found.squares.mean() < cpgs * _NO_SPREAD**2:
        raise InputError(f"No CpG varies among these {len(chosen):,} samples, so there are no components.")

    count = min(options.components, int((found.values > _NO_VARIANCE * found.values[0]).sum()))
    names, seen = [f"PC{number + 1}" for number in range(count)], found.coverage > _NO_COVERAGE
    if count < options.components:
        note(f"These samples and CpGs have only {counted(count, 'component')}.")
    if not found.exact[:count].all():
        first = names[int(np.argmin(found.exact))]
        note(f"From {first} on, the components are approximate: their variances are too alike to tell them apart.")
    if not seen.all():
        note(f"No scores for {listing(sheet.index[chosen[~seen]])}, in which all values are missing.")
    scores = np.where(seen[:, None], found.vectors * np.sqrt(found.values), np.nan)
    apart, far = _outliers(scores[:, :_JUDGED_IN], found, seen)
    scores = scores[:, :count]

    columns = sheet if fractions is None else sheet.drop(columns=fractions.columns)
    if fractions is not None:
        columns = pd.concat([columns, fractions.table.add_suffix(" fraction").set_axis(sheet.index)], axis=1)
    tests = associations(scores[seen], columns.iloc[chosen[seen]])
    r2, p = np.reshape(list(tests.values()), (len(tests), 2, count)).swapaxes(0, 1)
    variables = {
        "pc_score": (("sample", "component"), scores),
        "variance_share": ("component", found.values[:count] / found.squares.sum()),
        "r2": (("sheet_column", "component"), r2),
        "p": (("sheet_column", "component"), p),
        "isolation": ("sample", apart),
        "outlier": ("sample", far),
        "coverage": ("sample", found.coverage),
    }
    rest = {"components": options.components, "where": selection.where, "kept_cpgs": kept_fingerprint(cohort, rows)}
    rest["values"] = options.values
    given = {} if fractions is None else {"fractions": fractions.label, "merge": fractions.merge}
    inputs = cohort_inputs(cohort, sheet, sheet.columns) | (fractions.inputs() if fractions else {})
    inputs["awaited"] = [""]  # Any column that arrives later is to be tested too.
    name_options = rest | {"subset": variant(cohort), "fractions": fractions and fractions.name_options()}
    about = Description(
        name=default_name(["pca", fractions.label if fractions else None], name_options),
        provenance=provenance("pca", rest | given | {"cpgs": cpgs}, inputs),
        values="m" if options.values == "m" else None,
        where=selection.where,
        samples=int(seen.sum()),
    )
    coords: dict[Any, Any] = {"component": names, "sheet_column": np.array(list(tests), dtype=object)}
    samples = cohort.isel(sample=chosen).drop_vars([*variables, *coords], errors="ignore")
    return scores_of(samples, about, variables, coords)


def _centred(samples: Positions | None, block: np.ndarray) -> Rows:
    return centred(block if samples is None else block.take(samples, axis=1))


def _outliers(scores: Floats, found: Spectrum, seen: Mask) -> tuple[Floats, Mask]:
    """Each sample's isolation over the median one's, and whether that is far out."""
    neighbour = int(np.clip(seen.sum() // 10, 1, _MOST_NEIGHBOURS))
    apart = np.full(len(seen), np.nan)
    apart[seen] = isolation(scores[seen], found.squares[seen], neighbour)
    apart /= max(np.nanmedian(apart), 1e-300)
    sd = 1.4826 * np.nanmedian(np.abs(apart - 1))
    return apart, apart > max(_FAR_RATIO, 1 + _FAR_SDS * sd)
