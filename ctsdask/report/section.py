"""What is said of one analysis. A command prints a Section as text, and the report renders it as HTML."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ctsdask.core.names import joined
from ctsdask.kinds.effects import SIGNIFICANT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HITS = f"FDR < {SIGNIFICANT}"
MOST_ROWS = 400

_DRAWN_COHORTS = 4
_PRINTED_ROWS = 40
_HEADINGS = {
    "fdr": "FDR",
    "i2": "I²",
    "cpg": "CpG",
    "rmse": "RMSE",
    "k": "cohorts",
    "ci_low": "95% CI from",
    "ci_high": "to",
}

Plot = Callable[[Any], "Figure"]


@dataclass(frozen=True)
class Entry:
    """One cohort's result of an analysis."""

    analysis: str
    """The name of the result, or of its step in a plan."""
    run: str
    """The function that made it."""
    cohort: str
    load: Callable[[], Any]
    """Results are opened one at a time, since each holds its list of CpGs."""
    notes: list[str]
    source: Callable[[], Any] | None = None
    """Opens the cohort that it is of, where that is at hand."""


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    total: int
    """The number of rows before the table was cut short."""
    browsing: "Browsing | None" = None


@dataclass(frozen=True)
class Detail:
    """What a reader sees on opening a row."""

    title: str
    tables: list[Table]


@dataclass(frozen=True)
class Browsing:
    """What lets the report's reader search a table, sort it and open its rows."""

    ranks: dict[int, list[int]]
    """Each row's place in the order of a column that is not sorted by its text."""
    searched: list[int]
    """The columns that are searched."""
    details: list[Detail]
    opens: list[int | None]
    """Which of those each row's first cell opens."""


@dataclass
class Used:
    """What a section's results were made with, by name. Names that are not of anything published do no harm."""

    clocks: list[str] = field(default_factory=list)
    own_clocks: list[str] = field(default_factory=list)
    """Those that were trained here, which may have the name of a published one."""
    references: list[str] = field(default_factory=list)
    arrays: list[str] = field(default_factory=list)
    """Those whose published annotation is shown."""
    columns: list[str] = field(default_factory=list)
    """The phenotypes."""
    versions: dict[str, str] = field(default_factory=dict)

    def add(self, other: "Used") -> None:
        for name, own in vars(self).items():
            (own.update if isinstance(own, dict) else own.extend)(getattr(other, name))


@dataclass
class Picture:
    caption: str
    plot: Plot
    load: Callable[[], Any]
    group: str = ""
    """Pictures of one group fold away together."""
    image: str = ""
    """A PNG in base64, once it is drawn."""
    inches: float = 0
    problem: str = ""


@dataclass
class Section:
    """A display, ``display(section, entries)``, fills one. Findings, remarks and tables are printed too."""

    title: str = ""
    printing: bool = False
    """A command is waiting to print it, so a display leaves out what would take further reading."""
    findings: list[str] = field(default_factory=list)
    """These, and any ``warnings``, also head the report."""
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    """Sentences for the methods paragraph. The first gets the citations that the analysis declares."""
    citations: list[str] = field(default_factory=list)
    """Those that it cites, in the order of their numbers."""
    used: Used = field(default_factory=Used)

    def cite(self, *sources: str) -> str:
        """Their numbers, such as ``" [2, 3]"``, to follow a word."""
        self.citations.extend(source for source in dict.fromkeys(sources) if source not in self.citations)
        numbers = sorted({self.citations.index(source) + 1 for source in sources})
        return f"\N{NO-BREAK SPACE}{numbers}" if numbers else ""

    def renumber(self, citations: list[str]) -> None:
        """Join a report's one list of ``citations``. Until then it has its own, so any worker can fill it."""
        citations.extend(source for source in self.citations if source not in citations)
        numbers = {str(own): citations.index(source) + 1 for own, source in enumerate(self.citations, 1)}

        def renumbered(cited: re.Match[str]) -> str:
            return f" {sorted(numbers.get(own, int(own)) for own in cited[1].split(', '))}"

        self.methods = [re.sub(r"\N{NO-BREAK SPACE}\[(\d+(?:, \d+)*)\]", renumbered, text) for text in self.methods]

    def add_table(self, caption: str, table: pd.DataFrame, columns: Iterable[str] = (), long: bool = False) -> None:
        """With those of ``columns`` that it has, by default all. Of a ``long`` table, only the start is printed."""
        table = table[[name for name in columns if name in table] or table.columns]
        header = [_HEADINGS.get(name, name.replace("_", " ")) for name in map(str, table)]
        self._add(caption, table, header, _PRINTED_ROWS if long and self.printing else MOST_ROWS)

    def add_grid(self, caption: str, table: pd.DataFrame) -> None:
        """A table with its index, whose columns are users' names, such as cell types, and so stay as they are."""
        table = table.reset_index(allow_duplicates=True)
        self._add(caption, table, list(map(str, table)), MOST_ROWS)

    def _add(self, caption: str, table: pd.DataFrame, header: list[str], most: int) -> None:
        """Columns that are empty throughout are left out."""
        columns = zip(header, (column for _, column in table.head(most).items()), strict=True)
        if kept := [(name, each) for name, each in columns if (each.notna() & (each.astype(str) != "")).any()]:
            rows = [list(row) for row in zip(*(cells(each) for _, each in kept), strict=True)]
            numeric = [each.dtype.kind in "fiu" for _, each in kept]
            self.tables.append(Table(caption, [name for name, _ in kept], rows, numeric, len(table)))

    def add_picture(self, caption: str, plot: Plot, load: Callable[[], Any]) -> None:
        """Only the report draws it, as ``plot(load())``."""
        self.pictures.append(Picture(caption, plot, load))

    def add_cohort_pictures(self, cohorts: list[tuple[Entry, Mapping[str, Plot]]]) -> None:
        """Each cohort's plots, by caption. The first few cohorts get theirs."""
        if len(cohorts) > _DRAWN_COHORTS and not self.printing:
            self.remarks.append(
                f"Figures are of the first {_DRAWN_COHORTS} of {len(cohorts)}; ctsdask.plots draws any other."
            )
        for entry, plots in cohorts[:_DRAWN_COHORTS]:
            group = entry.cohort if len(cohorts) > 1 else ""
            self.pictures += [Picture(caption, plot, entry.load, group) for caption, plot in plots.items()]


def cell(value: Any) -> str:
    """A value as a table shows it, on one line."""
    if isinstance(value, float | np.floating):
        return "-" if np.isnan(value) else f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.3g}"
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return f"{value:,}"
    text = str(value)
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def cells(column: pd.Series) -> list[str]:
    """Numbers of a like size get the same decimals, so that they line up."""
    if column.dtype.kind != "f":
        return [cell(value) for value in column.astype(object).fillna("")]
    if str(column.name).rpartition("_")[2] in ("p", "fdr", "lfsr"):
        return ["<1e-300" if value < 1e-300 else cell(value) for value in column]
    sizes = column.abs()[lambda size: size > 0]
    # A column that was rounded gets no more decimals than it has.
    decimals = next((places for places in range(4) if sizes.round(places).equals(sizes)), None)
    if decimals is not None and not sizes.max() >= 1000:
        return _fixed(column, decimals)
    if not 1e-3 < sizes.max() < min(1000, 50 * sizes.min()):
        return [cell(value) for value in column]
    return _fixed(column, max(0, 2 - math.floor(math.log10(sizes.max() * 0.999))))


def _fixed(column: pd.Series, decimals: int) -> list[str]:
    return ["-" if np.isnan(value) else f"{value:z.{decimals}f}" for value in column]


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables of several cohorts as one, which starts with the column ``cohort``. That of one, as it is."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    return pd.concat(tables, names=["cohort"]).reset_index(level="cohort").reset_index(drop=True)


def cohort_by_cohort(sentences: Mapping[str, str]) -> list[str]:
    """One sentence if it holds for all the cohorts; else each, after the names of those that it holds for."""
    cohorts = {text: [name for name in sentences if sentences[name] == text] for text in sentences.values()}
    return [
        f"In {joined(names, 20)}: {text[0].lower()}{text[1:]}" if len(cohorts) > 1 else text
        for text, names in cohorts.items()
        if text
    ]


def among(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return f"in {names[0]}" if len(names) == 1 else f"in {len(names)} cohorts"


def span(values: Iterable[float], form: str = ",.0f") -> str:
    """``3``, or ``3 to 8``."""
    known = pd.Series(list(values), dtype=float).dropna()
    return " to ".join(dict.fromkeys(format(value, form) for value in (known.min(), known.max())))


def interval(estimate: float, low: float, high: float) -> str:
    """An estimate and its interval, with the decimals that give the width two digits."""
    if not 0 < high - low < math.inf:
        return cell(estimate)
    decimals = min(max(1 - math.floor(math.log10(high - low)), 0), 8)
    return f"{estimate:z.{decimals}f} ({low:z.{decimals}f} to {high:z.{decimals}f})".replace("-", "−")


def p_text(p: float) -> str:
    return f"p = {p:.2g}" if not p < 1e-300 else "p < 1e-300"
