"""Long ids, such as those of chips, that a spreadsheet has rounded to ``2.01869E+11``."""

import re

import numpy as np
import pandas as pd

from ctsdask.readers.cells import as_text
from ctsdask.readers.samples.keys import free_key

_ID_NAME = re.compile(r"(?i:sentrix|slide|chip|barcode|array|plate|batch|(?<![a-z])id(?![a-z]))|[a-z]I[Dd]\b")
_SCIENTIFIC = r"\d(?:[.,]\d+)?[eE]\+?(?:0?9|1\d)"
_MARK = "_rounded"


def rounded_columns(sheet: pd.DataFrame) -> list[str]:
    """The columns of ids that have lost their last digits, so that different ids have become one."""
    return [name for name in sheet if _ID_NAME.search(name) and _rounded(sheet[name]).notna().any()]


def _rounded(column: pd.Series) -> pd.Series:
    """As numbers, the cells that end in an exponent or, once saved again, in zeros."""
    text = as_text(column)
    numbers = text.where(text.str.fullmatch(rf"{_SCIENTIFIC}|\d{{10,}}(?:[.,]0+)?")).str.replace(",", ".").astype(float)
    zeros = numbers % 10_000 == 0
    # Spreadsheets round from 12 digits on, and so leave the 10 of older chips alone.
    long = numbers >= (1e11 if (numbers >= 1e11).any() else 0)
    return numbers.where(zeros & (text.str.fullmatch(_SCIENTIFIC) | zeros[long].all()))


def without_rounded(cells: pd.DataFrame, readings: list[str]) -> pd.DataFrame:
    """Rounded chip ids restored from such as ``201868500150_R01C01``, or else their column renamed."""
    for name in rounded_columns(cells):
        if _MARK in name:
            continue
        rounded, text = _rounded(cells[name]), as_text(cells[name])
        said = f"A spreadsheet has rounded the ids in {name!r} to such as {text[rounded.notna()].iloc[0]}"
        for source, column in [("the sample ids", cells.index.to_series()), *((repr(n), c) for n, c in cells.items())]:
            chips = as_text(column).str.extract(r"(?i)(\d{10,})_R\d\dC\d\d")[0]
            if np.isclose(chips.astype(float), rounded, rtol=0.005)[rounded.notna()].all():
                cells = cells.assign(**{name: text.mask(rounded.notna(), chips)})
                readings.append(f"{said}; they are restored from {source}.")
                break
        else:
            marked = free_key(name + _MARK, cells.columns)
            cells = cells.rename(columns={name: marked})
            readings.append(
                f"{said}, so different ids may have become one. The column is kept as {marked!r}. "
                "To use it, go back to the original file and import that column as text."
            )
    return cells
