"""A table of estimates and their errors as Effects: ours, or one from limma, METAL or a script."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing, plain_header
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.kinds.description import Description
from ctsdask.readers.columns import Table, read_columns, table_name, top_headers
from ctsdask.readers.probes import are_probes, plain_cpg_ids

CPG_HEADERS = (
    *("cpg", "cpgid", "cpgs", "cpgsite", "cpgname", "cpglabels", "probe", "probeid", "markername", "marker"),
    *("ilmnid", "targetid", "idref", "name", "id", "row", "unnamed0", "x", "v1"),
)
P_HEADERS = ("p", "pvalue", "pval", "prt", "pvalnominal")
_KEYS = {
    "cpg": CPG_HEADERS,
    "cohort": ("cohort", "study"),
    "cell_type": ("celltype",),
    "clock": ("clock",),
    "measure": ("measure",),
    "term": ("term",),
}
# limma's B is a log-odds, so it comes after logFC.
_NUMBERS = {
    "estimate": (
        *("estimate", "logfc", "effect", "effectsize", "beta", "coef", "coefficient", "est", "yi", "te", "b"),
        "cohortestimate",
    ),
    "se": ("se", "stderr", "stderror", "standarderror", "sebeta", "betase", "coefficientse", "sei", "sete", "cohortse"),
    "variance": ("betavar", "varbeta", "vi", "samplingvariance"),
    "t": ("t", "tvalue", "tstat", "tstatistic", "statistic", "z", "zvalue"),
    "df": ("df", "dftotal", "dfresidual", "dof"),
    "n": ("n", "samplesize", "totalsamplesize", "nobs"),
    "p": P_HEADERS,
    "fdr": ("fdr", "adjpval", "adjp", "padj", "qvalue"),
    "slope": ("slope",),
    "sd": ("sd",),
    "trained_on": ("trainedon",),
}
_LABELS = {name: (name,) for name in ("contrast", "unit", "relative", "subgroup")} | {"values": ("values", "scale")}
_SCALES = {"beta": "beta", "β": "beta", "m": "m", "mvalue": "m", "mvalues": "m"}
_MOST_CELLS_A_ROW = 200


def read_effects(source: FilePath | pd.DataFrame, label: str | None = None) -> xr.Dataset:
    """Effects along whichever keys the table has. ``label`` names a column that describes its cohorts."""
    roles = _KEYS | _NUMBERS | _LABELS | ({"label": (plain_header(label),)} if label else {})
    if "betavar" in top_headers(source):  # TOAST's effect_size is relative to the mean, and not of that variance.
        roles["estimate"] = ("beta", *(name for name in _NUMBERS["estimate"] if name != "beta"))
    table = read_columns(source, roles, _NUMBERS)
    table = _probes_only(table) if "cpg" in table else table
    if "subgroup" in table and "cohort" not in table and table["subgroup"].nunique() > 1:
        raise InputError(f"{table.where} has several subgroups. Keep the rows of one.")
    values = _values(table)
    keys = [key for key in _KEYS if key in table]
    if "cpg" in keys and _is_row_number(table, alone=len(keys) == 1):
        keys.remove("cpg")
    if "term" in keys and table["term"].nunique() < 2:  # R's broom names the one term of any model.
        keys.remove("term")
    if "term" in keys and "contrast" in table:
        table = replace(table, columns=table.columns.assign(contrast=_of_each_level(table)))
    codes, coords = {}, {}
    for key in keys:
        codes[key], coords[key] = _coded(table, key)
    shape = tuple(len(coords[key]) for key in keys)
    if np.prod(shape, dtype=float) > max(_MOST_CELLS_A_ROW * len(table.columns), 1e6):
        raise InputError(
            f"{table.where}: the columns {listing(table.headers[key] for key in keys)} hardly ever repeat. "
            "Rename any that is not a key."
        )
    cells = np.ravel_multi_index(tuple(codes.values()), shape) if keys else np.zeros(len(table.columns), np.intp)
    repeats = _repeats(table, keys, cells, int(np.prod(shape)))

    variables: dict[str, Any] = {}
    for name, column in values.items():
        with np.errstate(invalid="ignore"):
            variables[name] = keys, (np.bincount(cells, column, len(repeats)) / repeats).reshape(shape)
    labels = {
        str(called): dict(zip(coords.get("cohort", [""]), _by_key(table, role, "cohort", codes, coords), strict=True))
        for role, called in (("contrast", "contrast"), ("label", label))
        if role in table
    }
    if "clock" in keys and "unit" in table:
        coords["unit"] = "clock", _by_key(table, "unit", "clock", codes, coords)
    if "clock" in keys and "relative" in table:
        coords["relative"] = (
            "clock",
            [str(x).lower() == "true" for x in _by_key(table, "relative", "clock", codes, coords)],
        )
    name = table_name(source)
    kind: Any = "pinpointed" if "lfsr" in map(plain_header, table.all_headers) else "effects"
    about = Description(kind=kind, name=name, cohort=name, labels=labels, values=_scale(table))
    return xr.Dataset(variables, coords, about.to_attrs())


def _of_each_level(table: Table) -> np.ndarray:
    """The contrast that the terms share: "each level vs never" for "current vs never"."""
    codes, pairs = pd.MultiIndex.from_frame(table.columns[["term", "contrast"]].fillna("")).factorize()
    shared = []
    for term, contrast in pairs:
        factors = contrast.split(" × ")
        levels = zip(term.split(":", len(factors) - 1), factors, strict=False)
        words = [
            f"each level{each.removeprefix(own)}" if each.startswith(f"{own} vs ") else each for own, each in levels
        ]
        shared.append(" × ".join(words) or None)
    return np.array(shared, object)[codes]


def _scale(table: Table) -> str | None:
    """A column of that name which holds anything else is not about the scale."""
    stated = table["values"].dropna().unique() if "values" in table else ()
    scales = {_SCALES.get(each.casefold().replace("-", "").replace(" ", "")) for each in stated}
    if {"beta", "m"} <= scales:
        raise InputError(f"{table.where} has effects both on β and on M-values. Keep the rows of one.")
    return scales.pop() if len(scales) == 1 else None


def has_effects(source: FilePath | pd.DataFrame) -> bool:
    """Whether it is a table with estimates and their errors, and not just a list."""
    headers = top_headers(source)
    return bool(
        headers & {*_NUMBERS["estimate"]} and headers & {*_NUMBERS["se"], *_NUMBERS["variance"], *_NUMBERS["t"]}
    )


def _probes_only(table: Table) -> Table:
    """A table of CpGs without any row of totals or of units."""
    probes = are_probes(arrow_ids(table["cpg"].fillna("")))
    # A row with an estimate but no id is a fault, to be reported.
    others = ~probes & (table["cpg"].notna() | table.columns.filter(["estimate"]).isna().all(axis=1))
    if not others.any() or probes.mean() < 0.5:
        return table
    labels = listing(table["cpg"][others].fillna("").unique(), 3)
    note(f"{table.where}: left out {counted(int(others.sum()), 'row')} without a probe id: {labels}.")
    return replace(table, columns=table.columns[~others].reset_index(drop=True))


def _values(table: Table) -> dict[str, np.ndarray]:
    if "estimate" not in table:
        raise table.lacks("estimates", "Call it estimate, logFC, Effect or beta.")
    if not {"se", "variance", "t"} & set(table.headers):
        raise table.lacks("standard errors", "Call it se or StdErr, or give t.")
    if table.columns.empty:
        raise InputError(f"{table.where} has no rows.")
    values = {role: table[role].to_numpy() for role in _NUMBERS if role in table and role not in ("t", "variance")}
    if "se" not in table and "variance" in table:
        variance = table["variance"].to_numpy()
        values["se"] = np.sign(variance) * np.sqrt(np.abs(variance))
    elif "se" not in table:
        values["se"] = (table["estimate"] / table["t"].replace(0, np.nan)).to_numpy()
    for role in ("se", "df", "n"):
        if role in values and (values[role] < 0).any():
            what = table.headers.get(role) or table.headers.get("variance")
            what = what or f"{table.headers['estimate']} / {table.headers['t']}"
            raise InputError(
                f"{table.where}: {what!r} is negative in row {np.argmax(values[role] < 0) + 1:,}. Correct it."
            )
    if zeros := int((values["se"] == 0).sum()):
        note(f"{table.where}: left out {counted(zeros, 'row')} with an error of 0, as rounding can leave it.")
    return values


def _is_row_number(table: Table, alone: bool) -> bool:
    """R and pandas write row numbers under the same empty header as probe ids."""
    vague = plain_header(table.headers["cpg"]) in CPG_HEADERS[CPG_HEADERS.index("name") :]
    return vague and not table["cpg"].head(100).str.contains(r"\D" if alone else r"(?i)cg\d|ch\.|chr").any()


def _coded(table: Table, key: str) -> tuple[Positions, pd.Index]:
    codes, labels = pd.factorize(table[key])
    if codes.min() < 0:
        raise InputError(
            f"{table.where}: row {np.argmin(codes) + 1:,} has no {table.headers[key]!r}. Fill it in, or delete the row."
        )
    merged, distinct = pd.factorize(
        plain_cpg_ids(labels) if key == "cpg" else labels.str.normalize("NFKC").str.casefold(), sort=key == "cpg"
    )
    return merged[codes], distinct if key == "cpg" else labels[np.unique(merged, return_index=True)[1]]


def _repeats(table: Table, keys: list[str], cells: Positions, size: int) -> Positions:
    """The rows in each cell. Only the replicate probes of EPIC v2 may share one, and they are averaged."""
    repeats = np.bincount(cells, minlength=size)
    if repeats.max() > 1:
        rows = table.columns.loc[repeats[cells] > 1, keys].apply(lambda column: column.str.casefold())
        if not keys or rows.duplicated().any():
            what = f"for {', '.join(table.columns.loc[rows.duplicated().idxmax(), keys])}" if keys else "and no keys"
            raise InputError(
                f"{table.where} has several rows {what}. Rows are told apart by the columns {listing(_KEYS)}; "
                f"it has {listing(table.all_headers, 12)}. Rename one of those, or keep one row of each."
            )
        note(f"{table.where}: averaged the replicate probes of {counted(int((repeats > 1).sum()), 'test')}.")
    return repeats


def _by_key(table: Table, role: str, key: str, codes: dict[str, Positions], coords: dict[str, Any]) -> list[Any]:
    """The one value that a column has for each cohort or clock."""
    groups = table[role].groupby(codes.get(key, np.zeros(len(table.columns), np.intp)))
    distinct = groups.nunique()
    if distinct.max() > 1:
        within = f" for the {key} {coords[key][distinct.idxmax()]!r}" if key in codes else ""
        values = listing(groups.get_group(distinct.idxmax()).dropna().unique())
        raise InputError(f"{table.where}: {table.headers[role]!r} has several values{within}: {values}. Keep one.")
    return [None if pd.isna(value) else value for value in groups.first()]
