"""R's matrices and data frames as DataFrames, with whatever had to be decided about their columns."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from rdata.parser import RObject, RObjectType

from ctsdask.core.names import listing
from ctsdask.readers.r.parser import attributes, classes, parts, strings
from ctsdask.readers.r.vectors import Say, Vector, duration_unit, vector

READINGS = "readings"
"""The key in a DataFrame's ``attrs`` of the sentences that say how it was read, if there are any."""

_AGE = re.compile(r"(?i:(?<![a-z])age(?![a-z]))|(?<![A-Z])Age(?![a-z])|^age(?=[A-Z])")
_UNIT = re.compile(r"(?i)year|month|week|day|hour|(?<![a-z])(y|yrs?|mo|wks?)(?![a-z])")
_OLDEST = 125


def frame(node: RObject) -> pd.DataFrame | None:
    """None for what is no matrix, data frame or Bioconductor DataFrame. Without row names, the index is a range."""
    readings: list[str] = []
    table = _frame(node, readings)
    if table is not None and readings:
        table.attrs[READINGS] = readings
    return table


def labels(node: RObject | None) -> pd.Index | None:
    return pd.Index(names, dtype="str") if (names := strings(node)) else None


def _frame(node: RObject, readings: list[str]) -> pd.DataFrame | None:
    attached, kinds = attributes(node), classes(node)
    if "data.frame" in kinds:
        return _data_frame(parts(node), _row_names(attached.get("row.names")), readings)
    if {"listData", "nrows"} <= set(attached):
        rows = labels(attached.get("rownames"))
        rows = pd.RangeIndex(1, attached["nrows"].value[0] + 1) if rows is None else rows
        return _data_frame(parts(attached["listData"]), rows, readings)
    if "dgeMatrix" in kinds:
        return _matrix(attached["x"], attached["Dim"], attached.get("Dimnames"), readings)
    if "dim" in attached and len(attached["dim"].value) == 2:
        return _matrix(node, attached["dim"], attached.get("dimnames"), readings)
    return None


def _row_names(node: RObject | None) -> pd.Index:
    if node is None or node.info.type == RObjectType.STR:
        return pd.Index(strings(node), dtype="str")
    # Rows that are only numbered are stored as NA and their count.
    return pd.RangeIndex(1, abs(node.value[1]) + 1) if np.ma.is_masked(node.value) else pd.Index(node.value)


def _matrix(node: RObject, shape: RObject, names: RObject | None, readings: list[str]) -> pd.DataFrame | None:
    values = vector(node, lambda words: readings.append(f"The matrix {words}."))
    if values is None:
        return None
    rows, columns = (None, None) if names is None else map(labels, names.value)
    return pd.DataFrame(np.asarray(values).reshape(shape.value, order="F"), rows, columns, copy=False)


def _data_frame(columns: list[tuple[str, RObject]], rows: pd.Index, readings: list[str]) -> pd.DataFrame:
    found = [column for name, node in columns for column in _columns(name, node, len(rows), readings)]
    wide = len(found) > len(rows)  # Then it pays to copy the columns into one array.
    table = pd.DataFrame({at: values for at, (_, values) in enumerate(found)}, pd.RangeIndex(len(rows)), copy=wide)
    return table.set_axis([name for name, _ in found], axis=1).set_axis(rows)


def _columns(name: str, node: RObject, height: int, readings: list[str]) -> Iterator[tuple[str, Vector]]:
    """One column of R's can be a table of several, which are named as ``write.csv`` names them."""

    def say(words: str) -> None:
        readings.append(f"The column {name!r} {words}.")

    if (inner := _frame(node, readings)) is not None and len(inner) == height:
        if inner.shape[1] == 1:  # as from scale()
            yield name, inner.iloc[:, 0].array if inner.dtypes.iloc[0].kind == "O" else inner.iloc[:, 0].to_numpy()
            return
        ends = inner.columns + 1 if isinstance(inner.columns, pd.RangeIndex) else inner.columns
        say(f"is a table, whose columns are there as {listing(f'{name}.{end}' for end in ends)}")
        yield from ((f"{name}.{end}", inner.iloc[:, at].reset_index(drop=True)) for at, end in enumerate(ends))
        return
    values = vector(node, say)
    if values is None and node.info.type == RObjectType.VEC and set(classes(node)) <= {"AsIs", "list"}:
        values = _list_column([part for _, part in parts(node)], say)
    if values is None or len(values) != height:
        say("is left out: it holds R objects, not a number or a word for each row")
    elif unit := duration_unit(node):
        yield from _duration(name, values, unit, say).items()
    else:
        yield name, values


def _list_column(cells: list[RObject], say: Say) -> Vector | None:
    vectors = [np.empty(0) if cell.info.type == RObjectType.NILVALUE else vector(cell, say) for cell in cells]
    if any(values is None for values in vectors):
        return None
    known = [pd.Series(values).dropna() for values in vectors]
    if all(len(values) < 2 for values in known):
        column = pd.Series([values.iloc[0] if len(values) else None for values in known])
        return column.array if column.dtype != object else column.astype("str").array
    say("is a list: the values of each cell are joined by '; '")
    words = ([f"{each:.15g}" if isinstance(each, float) else str(each) for each in values] for values in known)
    return pd.array(["; ".join(cell) or None for cell in words], dtype="str")


def _duration(name: str, values: Vector, unit: str, say: Say) -> dict[str, Vector]:
    """An age gets its unit in its name, where the sample sheet's reader looks for it.

    R keeps the unit 'days' through a division by 365.25, so a name that states a unit overrules it, and an age that
    may be either is offered as both, for the user to choose.
    """
    if _UNIT.search(name):
        return {name: values}
    if not _AGE.search(name):
        say(f"is a duration in {unit}")
        return {name: values}
    if unit not in ("days", "weeks"):
        values, unit = values / {"seconds": 86_400, "minutes": 1440, "hours": 24}[unit], "days"
    if (pd.Series(values) > _OLDEST).any():
        say(f"is a duration, and is called '{name}_{unit}'")
        return {f"{name}_{unit}": values}
    say(
        f"is in {unit} by R's account, which a division by 365.25 does not change, and none is over {_OLDEST}. "
        f"It is there both as '{name}_{unit}' and as '{name}_years'"
    )
    return {f"{name}_{unit}": values, f"{name}_years": values}
