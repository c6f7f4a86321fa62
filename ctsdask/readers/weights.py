"""A user's table of CpGs and their weights in a clock."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, counted, listing, plain_header
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.cells import typed
from ctsdask.readers.probes import PROBE_CELL, has_probes, plain_cpg_ids
from ctsdask.readers.tables import read_cells

_INTERCEPT = r"\W*(intercept|const(ant)?)\W*"
# Against names in lower case without punctuation. The second kind of weight counts only where the first is lacking.
_WEIGHTS = (r".*(weight|coef).*", r"(estimate|effect|beta).*|s\d+|lambda(min|1se)")
_NO_WEIGHT = r"(se|sd|std|abs|mean|median).*|.*(?<!1)(se|sd|error|pval|pvalue|mean|median)"
_FILL = r"fill|(ref|training)?(mean|median|cent(er|re))(beta|bycpg)?"
_SD = r"(ref|training)?(sd|std|stdev|scale)(beta|bycpg)?"
_MODEL = r"(clock|model|predictor|trait|score)(name)?"
_REMEDY = "Correct it, or delete it if it is no part of the clock."
_LAYOUT = "It needs a column of CpG ids and one called 'weight'; a row called 'intercept' is optional."


@dataclass(frozen=True)
class Weights:
    weights: pd.Series
    """By CpG, none of them 0, and named as their column is."""
    intercept: float | None
    fill: pd.Series | None
    """Each CpG's typical β, or NaN."""
    sd: pd.Series | None
    """Where the table has it beside ``fill``, as tables of weights on z-scores do."""


def read_weights(
    path: FilePath, column: str | None = None, is_known: Callable[[pd.Series], object] = lambda weights: False
) -> Weights:
    """``column`` has the weights. Without it, of several that could, the one that ``is_known`` is taken."""
    cells = read_cells(path, holds=has_probes)
    if cells.columns.str.fullmatch(f"{PROBE_CELL}|{_INTERCEPT}", case=False).any():  # the header is the first row
        cells = pd.DataFrame([cells.columns, *cells.to_numpy()]).rename(columns=lambda place: f"column {place + 1}")
    table = typed(cells)
    id_columns = [name for name in table if table[name].astype(str).str.fullmatch(PROBE_CELL, case=False).any()]
    if not id_columns:
        raise InputError(f"{path} is not a clock: it has no CpG ids. {_LAYOUT}")
    numbers = table.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all").astype(float)

    def ids_for(weight: str) -> pd.Series:
        """Where tables stand side by side, the ids are the nearest on the left."""
        before = [name for name in table.columns[: table.columns.get_loc(weight)] if name in id_columns]
        return table[(before or id_columns)[-1]].astype(str)

    candidates = _weight_columns(numbers, path)
    if column is not None:
        weight = choose(column, numbers.columns, "column of numbers")
    else:
        known = [name for name in candidates if is_known(_by_cpg(numbers[name], ids_for(name)))]
        if len(candidates) > 1 and len(known) != 1:
            raise InputError(
                f"Cannot tell which column of {path} has the weights: {listing(candidates, 8)}. "
                f"Say which, such as '{path}#weights={candidates[0]}'."
            )
        weight = (known or candidates)[0]

    ids = ids_for(weight)
    # In a table of several clocks, a blank means that the CpG is not in this one.
    blank = table[weight].isna() & (ids.isna() | (len(candidates) > 1 and ids.str.fullmatch(PROBE_CELL, case=False)))
    ids, numbers = ids[~blank].fillna(""), numbers[~blank]
    _check_rows(ids, numbers[weight], path)
    _check_one_model(table[~blank], path)
    is_intercept = ids.str.fullmatch(_INTERCEPT, case=False)
    rows = numbers[~is_intercept].set_axis(plain_cpg_ids(ids[~is_intercept]))
    rows = rows[rows[weight] != 0]
    if rows.empty or rows.index.has_duplicates:
        fault = "all weights are 0" if rows.empty else f"{listing(rows.index[rows.index.duplicated()])} come twice"
        raise InputError(f"In {path}, {fault}. Give each of the clock's CpGs once, with its weight.")

    others = rows.drop(columns=weight) if len(id_columns) == 1 else pd.DataFrame()
    fill = _only([name for name in _named(others, _FILL) if others[name].dropna().between(0, 1).all()])
    sd = _only(_named(others, _SD)) if fill else None
    unused = [name for name in table if name not in (ids.name, weight, fill, sd)]
    _note_reading(path, weight, fill, unused, len(table) - len(rows) - int(is_intercept.sum()))
    intercept = float(numbers[weight][is_intercept].iloc[0]) if is_intercept.any() else None
    return Weights(rows[weight], intercept, rows[fill] if fill else None, rows[sd] if sd else None)


def _named(table: pd.DataFrame, pattern: str) -> list[str]:
    return [name for name in table if re.fullmatch(pattern, plain_header(name))]


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _weight_columns(numbers: pd.DataFrame, path: FilePath) -> list[str]:
    """Those that could hold the weights."""
    unlikely = _named(numbers, _NO_WEIGHT)
    for pattern in _WEIGHTS:
        if found := [name for name in _named(numbers, pattern) if name not in unlikely]:
            return found
    if found := [name for name in numbers if name not in _named(numbers, f"{_FILL}|{_SD}")]:
        return found
    raise InputError(f"{path} is not a clock: it has no column of weights. {_LAYOUT}")


def _by_cpg(weights: pd.Series, ids: pd.Series) -> pd.Series:
    used = ids.str.fullmatch(PROBE_CELL, case=False) & weights.notna() & (weights != 0)
    return weights[used].set_axis(plain_cpg_ids(ids[used]))


def _check_rows(ids: pd.Series, weights: pd.Series, path: FilePath) -> None:
    is_intercept = ids.str.fullmatch(_INTERCEPT, case=False)
    for faulty, fault in (
        (~(is_intercept | ids.str.fullmatch(PROBE_CELL, case=False)), "is neither a CpG nor the intercept"),
        (~np.isfinite(weights), f"has no number under {weights.name!r}"),
        (is_intercept & (is_intercept.cumsum() > 1), "comes twice"),
    ):
        if faulty.any():
            raise InputError(f"In {path}, the row {ids[faulty].iloc[0]!r} {fault}. {_REMEDY}")


def _check_one_model(table: pd.DataFrame, path: FilePath) -> None:
    for name in _named(table, _MODEL):
        models = table[name].dropna()
        if table[name].dtype.kind != "f" and 1 < models.nunique() < len(models):
            raise InputError(
                f"{path} holds several clocks: its column {name!r} has {listing(models.unique())}. "
                "Save the rows of each as a table of its own."
            )


def _note_reading(path: FilePath, weight: str, fill: str | None, unused: list[str], weightless: int) -> None:
    parts = [f"{fill!r} fills missing CpGs"] if fill else []
    parts += [f"{listing(unused, 40)} {'is' if len(unused) == 1 else 'are'} not used"] if unused else []
    parts += [f"{counted(weightless, 'row')} without a weight, or with 0, left out"] if weightless else []
    if parts or not re.fullmatch(_WEIGHTS[0], plain_header(weight)):
        note(f"In {path}, {'; '.join([f'the weights are {weight!r}', *parts])}.")
