"""What the cells of a table mean: missing, a number however it is written, or text."""

import re

import numpy as np
import pandas as pd

BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", ".")
"""Missing in any column."""
NO_NUMBER = (*BLANKS, "n.a.", "-", "--", "?", "none", "unknown", "missing", "nd", "#num!", "#div/0!", "#value!")
"""Missing among numbers; among words, 'none' can be a level."""

NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"

_SPACES = "[ \u00a0\u202f'’]"
_WIDE = {ord("−"): "-"} | {0xFF0B + at: sign for at, sign in enumerate("+,-./0123456789")}
_GROUPED = {
    ".": rf"[+-]?[1-9]\d{{0,2}}(?:(?:,|{_SPACES})\d{{3}})+(?:\.\d+)?",
    ",": rf"[+-]?[1-9]\d{{0,2}}(?:(?:\.|{_SPACES})\d{{3}})+(?:,\d+)?",
}
# Leading zeros and long runs of digits make a label, which a number would damage.
_LABEL = r"0\d+|\d{10,}"
_ANY_NUMBER = re.compile(rf"(?i)\s*[<−]?\s*(?:{NUMBER}|[+-]?inf(?:inity)?)\s*%?\s*")


def is_number(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell) is not None


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed text, without the apostrophe that guards a spreadsheet's formulas; 7.0 is '7'."""
    if pd.api.types.is_float_dtype(column) or column.dtype == object:
        whole = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in column]
        column = pd.Series(whole, index=column.index, dtype=object)
    text = column.astype("str").str.replace("\u00a0", " ").str.strip()
    return text.str.replace(r"^(?:'([=+\-@])|(\d{10,})\.0+$)", r"\1\2", regex=True)


def without_blanks(text: pd.Series) -> pd.Series:
    return text.mask(text.str.lower().isin(BLANKS))


def whole_numbers(text: pd.Series) -> pd.Series:
    """Cells that can only be whole numbers, such as positions: 1,234, 1.234, 1234.0 and 1.234e3 are all 1234.

    NaN where there is none.
    """
    cells = text.astype("str")
    if (odd := cells.notna() & ~cells.str.fullmatch(r"[0-9]+")).any():
        spelt = cells[odd].str.normalize("NFKC").str.replace(r"[.,]0{1,2}$", "", regex=True)
        grouped = spelt.str.fullmatch(rf"\d{{1,3}}(?:(?:[.,]|{_SPACES})\d{{3}})+")
        spelt = spelt.str.replace(r"\D", "", regex=True).where(grouped, spelt.str.replace(",", "."))
        cells[odd] = pd.to_numeric(spelt, errors="coerce").astype(float).round().astype("str")
    numbers = cells.astype(float)
    return numbers.where(np.isfinite(numbers))


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Columns of numbers as int or float, and the rest as text, with missing values as NaN. Categories are text."""
    texts = {name: as_text(column) for name, column in table.items() if _is_text(column)}
    cells = {name: _number_cells(text) for name, text in texts.items()}
    labels = [name for name in texts if table[name].dtype == "category"]
    readings = {
        name: {mark: None if name in labels else _numbers(cells[name], mark) for mark in ".,"} for name in texts
    }
    # 1,234 can be read in two ways; the columns that can be read in only one say which is meant.
    sure = [[mark for mark in ".," if found[mark] is not None] for found in readings.values()]
    marks = "," if sure.count([","]) > sure.count(["."]) else ".,"
    columns = {}
    for name, column in table.items():
        if name not in texts:
            columns[name] = _plain(column)
            continue
        found = [readings[name][mark] for mark in (*marks, ".")]
        numbers = next((each for each in found if each is not None), None)
        if numbers is None:
            columns[name] = without_blanks(texts[name])
        else:
            columns[name] = numbers.reindex(range(len(table))).set_axis(table.index)
    return pd.DataFrame(columns, index=table.index)


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufmM"


def _plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, np.dtype) or column.dtype.kind in "mM":
        return column
    return column.astype(float if column.hasnans else column.dtype.numpy_dtype)


def _number_cells(text: pd.Series) -> pd.Series:
    known = text.reset_index(drop=True).dropna()
    return ascii_numbers(known[~known.str.lower().isin(NO_NUMBER)])


def ascii_numbers(text: pd.Series) -> pd.Series:
    """With hyphens for minus signs, and without the full-width forms of East Asian keyboards."""
    return text.str.translate(_WIDE) if text.str.contains("[\u2212\uff0b-\uff19]").any() else text


def _numbers(cells: pd.Series, mark: str) -> pd.Series | None:
    """The cells as numbers with this decimal mark, if they all are."""
    if not cells.head(20).str.contains(r"\d").all() or cells.str.fullmatch(_LABEL).any():
        return None
    percent = cells.str.endswith("%")
    cells = cells.str.replace(rf"{_SPACES}?%$", "", regex=True)
    if not cells.str.fullmatch(f"(?:{NUMBER.replace('[.,]', f'[{mark}]')}|{_GROUPED[mark]})").all():
        return None
    cells = cells.str.replace(f"{_SPACES}|[{',' if mark == '.' else '.'}]", "", regex=True)
    numbers = cells.str.replace(",", ".").astype(float)
    if len(cells) and not percent.any() and cells.str.fullmatch(r"[+-]?\d{1,15}").all():
        return numbers.astype(np.int64)
    return numbers / 100 if percent.any() else numbers
