"""A user's table of CpGs and their weights in a clock."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsdask.model.errors import InputError
from ctsdask.model.files import FilePath
from ctsdask.model.names import listing, plain_header
from ctsdask.readers.cells import typed
from ctsdask.readers.probes import PROBE, plain_cpg_ids
from ctsdask.readers.tables import read_cells

_PROBE = rf"\s*(?:{PROBE})\s*"
_INTERCEPT = r"\W*(intercept|const(ant)?)\W*"
# In order of preference, against names in lower case without punctuation.
_WEIGHT = (r"weights?", r"coef(f|ficient)?s?(training)?", r"estimate|effect(size)?|s[01]|beta")
_FILL = (r"fill", r"(ref|training)?(mean|median)(beta|bycpg)?")
_LAYOUT = "It needs a column of CpG ids and one called 'weight'; a row called 'intercept' is optional."


@dataclass(frozen=True)
class Weights:
    weights: pd.Series
    """By CpG, none of them 0."""
    intercept: float
    fill: pd.Series
    """NaN where the table gives no typical β."""


def read_weights(path: FilePath) -> Weights:
    cells = read_cells(path)
    if cells.columns.str.fullmatch(f"{_PROBE}|{_INTERCEPT}", case=False).any():  # the header is the first row
        cells = pd.DataFrame([cells.columns, *cells.to_numpy()]).rename(columns=lambda place: f"column {place + 1}")
    table = typed(cells)
    text = table.astype(str)
    counts = text.apply(lambda column: column.str.fullmatch(_PROBE, case=False).sum())
    if not counts.any():
        raise InputError(f"{path} is not a clock: it has no CpG ids. {_LAYOUT}")
    ids = text[counts.idxmax()]
    numbers = table.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    fill = _column(numbers, _FILL)
    others = [name for name in numbers if name != fill]
    weight = _column(numbers, _WEIGHT) or (others[0] if len(others) == 1 else None)
    if weight is None:
        raise InputError(f"Cannot tell which column of {path} has the weights: {listing(table.columns, 8)}. {_LAYOUT}")

    is_intercept = ids.str.fullmatch(_INTERCEPT, case=False)
    for faulty, fault in (
        (~(is_intercept | ids.str.fullmatch(_PROBE, case=False)), "is neither a CpG nor the intercept"),
        (~np.isfinite(numbers[weight]), f"has no number under {weight!r}"),
        (is_intercept & (is_intercept.cumsum() > 1), "comes twice"),
    ):
        if faulty.any():
            raise InputError(f"In {path}, the row {ids[faulty].iloc[0]!r} {fault}. Correct it, or delete it.")
    rows = numbers[~is_intercept].set_axis(plain_cpg_ids(ids[~is_intercept]))
    rows = rows[rows[weight] != 0]
    if rows.empty or rows.index.has_duplicates:
        fault = "all weights are 0" if rows.empty else f"{listing(rows.index[rows.index.duplicated()])} come twice"
        raise InputError(f"In {path}, {fault}. Give each of the clock's CpGs once, with its weight.")
    typical = rows[fill].where(rows[fill].between(0, 1)) if fill else pd.Series(np.nan, rows.index)
    return Weights(rows[weight].astype(float), float(numbers[weight][is_intercept].sum()), typical)


def _column(table: pd.DataFrame, patterns: tuple[str, ...]) -> str | None:
    for pattern in patterns:
        found = [name for name in table if re.fullmatch(pattern, plain_header(str(name)))]
        if found:
            return found[0] if len(found) == 1 else None
    return None
