"""The matrix in an R file, which is often one of several objects, and the sample sheet beside it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import listing, plain_header
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.cells import as_text, is_number
from ctsdask.readers.matrices.columnar import assay_matrix, frame_matrix
from ctsdask.readers.matrices.matrix import Matrix, no_probes
from ctsdask.readers.probes import mostly_probes
from ctsdask.readers.r import GEO_LIST, called, experiments, leaves, left_out, read_r, refuse_unread
from ctsdask.readers.r.frames import READINGS
from ctsdask.readers.r.objects import Experiment
from ctsdask.readers.samples.matching import match_samples
from ctsdask.readers.tables import ROW_NAMES, frame_cells

# What minfi, methylumi, lumi, meffil, ChAMP and their users call the matrices that belong together.
_ROLES = {
    "beta": r"(avg)?betas?(values?|vals?)?|bvals?",
    "exprs": r"exprs",
    "m": r"m|mvals?|mvalues?",
    "methylated": r"meth|methylated",
    "unmethylated": r"u|unmeth|unmethylated",
    "p": r"(det|detection)p(vals?|values?)?|detection|pvals?|pvalues?",
    "other": r"cn|intensity|nbeads|beadcounts?|seexprs|(un)?methylated(n|oob|sd)",
}


@dataclass(frozen=True)
class _Choice:
    """One way to make a matrix of the file's objects."""

    parts: dict[str, str]
    """The object for ``beta``, or for ``methylated`` and ``unmethylated``, and for any ``p``."""
    owner: str
    """The list or experiment that holds them."""
    preferred: bool
    """No other choice of the owner's is the same data, further processed."""

    @property
    def values(self) -> list[str]:
        return [name for role, name in self.parts.items() if role != "p"]


def r_matrices(path: FilePath, wanted: str | None, detection_p: float) -> list[Matrix]:
    """One, but for GEOquery's list of a series' platforms."""
    objects = read_r(path)
    everything, owners = leaves(objects | _joined_vectors(objects)), experiments(objects)
    tables = {name: table for name, table in everything.items() if isinstance(table, pd.DataFrame)}
    sheets = {f"{name}${each.samples_name}" for name, each in owners.items()}
    candidates = {name: table for name, table in tables.items() if name not in sheets and _has_probes(table)}
    if not (choices := _choices(candidates, owners)):
        raise _nothing_in(path, everything, owners)
    chosen = _chosen(choices, wanted, tables, path)

    matrices, used = [], []
    for choice in chosen:
        where = f"{path}#{choice.owner.rpartition('$')[2]}" if chosen[1:] else str(path)
        matrix = _matrix(choice, tables, owners.get(choice.owner), where, detection_p)
        # Of several platforms, each reading is the same but for the platform, which ``where`` names.
        start = len(choice.owner) + 1 if chosen[1:] else 0
        if len(everything) > 1:
            names = [name[start:] for name in choice.parts.values()]
            matrix.readings.insert(0, f"The matrix is from the R {_objects(names)}.")
        beside = {}
        if (owner := owners.get(choice.owner)) and owner.samples.shape[1]:
            beside[f"{choice.owner}${owner.samples_name}"] = _own_sheet(owner, tables[choice.values[0]])
        for name, table in tables.items():
            free = name not in candidates and name.rpartition("$")[0] not in owners
            if free and (sheet := _sheet_in(table, matrix.samples)) is not None:
                beside[name] = sheet
        for name, sheet in beside.items():
            matrix.sheets.append(sheet)
            matrix.readings.append(f"The columns of the R object {name[start:]!r} are in the sample sheet.")
        for name in [*choice.parts.values(), *beside]:
            used.append(name)
            for line in tables[name].attrs.get(READINGS, []):
                note(line)  # at once, since it may explain a question that follows
        matrices.append(matrix)
    if set(everything) - set(used):
        for matrix in matrices:
            matrix.readings.append(f"Of the file's R objects, {left_out(everything, used)}.")
    return matrices


def _objects(names: list[str]) -> str:
    return f"object{'s' if names[1:] else ''} {listing(names)}"


def _has_probes(table: pd.DataFrame) -> bool:
    labels = [table.index, table.columns]
    if table.shape[1] < 100_000:
        labels += [table.iloc[:, at] for at, dtype in enumerate(table.dtypes) if dtype.kind not in "biuf"][:3]
    if not any(map(mostly_probes, labels)):
        return False
    if any(dtype.kind in "iuf" for dtype in set(table.dtypes)):
        return True
    # as.matrix and t turn a data frame with a column of ids into text.
    cells = as_text(pd.Series(table.iloc[:20, :20].to_numpy(object).ravel())).dropna()
    return bool(sum(is_number(cell) and "." in cell for cell in cells) > 0.3 * len(cells))


def _joined_vectors(objects: Mapping[str, object]) -> dict[str, pd.DataFrame]:
    """For want of a matrix: sesame gives one sample as a vector named by probe, and ``lapply`` a list of those."""
    if any(isinstance(value, pd.DataFrame) and _has_probes(value) for value in leaves(objects).values()):
        return {}
    found = {}
    for name, value in objects.items():
        vectors = value if isinstance(value, dict) else {name: value}
        if vectors and all(
            isinstance(each, pd.Series)
            and each.dtype.kind == "f"
            and each.index.is_unique
            and mostly_probes(each.index)
            for each in vectors.values()
        ):
            found[name] = pd.DataFrame(vectors)
    return found


def _choices(candidates: dict[str, pd.DataFrame], owners: Mapping[str, Experiment]) -> list[_Choice]:
    by_owner: dict[str, list[str]] = {}
    for name in candidates:
        by_owner.setdefault(name.rpartition("$")[0], []).append(name)
    choices = []
    for owner, names in by_owner.items():
        roles = _roles([name for name in names if _is_assay(candidates[name])])
        if names == [roles.get("p")]:  # alone, it belongs to nothing
            roles = {}
        kinds = [{"beta": roles[role]} for role in ("beta", "exprs", "m") if role in roles]
        if "unmethylated" in roles:
            kinds.append({role: roles[role] for role in ("methylated", "unmethylated")})
        # An experiment's assays are of the same samples; objects in a list or a workspace need not be.
        further = [
            name
            for name in names
            if name not in roles.values() and (_role(name) != "other" or not (kinds or owner in owners))
        ]
        for parts in kinds + [{"beta": name} for name in further]:
            first = candidates[next(iter(parts.values()))]
            if not kinds or parts is kinds[0]:
                preferred = True
            elif parts in kinds:
                preferred = not first.columns.isin(candidates[next(iter(kinds[0].values()))].columns).any()
            else:
                preferred = owner not in owners
            p = {"p": roles["p"]} if "p" in roles and _covers(candidates[roles["p"]], first) else {}
            if "methylated" not in parts or _covers(candidates[parts["unmethylated"]], first):
                choices.append(_Choice(parts | p, owner, preferred))
    return choices


def _role(name: str) -> str | None:
    word = plain_header(name.rpartition("$")[2])
    return next((role for role, words in _ROLES.items() if re.fullmatch(words, word)), None)


def _roles(names: list[str]) -> dict[str, str]:
    """``M`` is the methylated signal beside ``U``, and ``meth`` is often β where there is no ``unmeth``."""
    roles: dict[str, str] = {}
    for name in names:
        if (role := _role(name)) and role != "other":
            roles.setdefault(role, name)
    if "unmethylated" in roles and "methylated" not in roles and "m" in roles:
        roles["methylated"] = roles.pop("m")
    if not {"methylated", "unmethylated"} <= set(roles):
        roles = {role: name for role, name in roles.items() if "methylated" not in role}
    return roles


def _is_assay(table: pd.DataFrame) -> bool:
    """Nothing but numbers, with probes for row names."""
    return mostly_probes(table.index) and all(dtype.kind in "iuf" for dtype in set(table.dtypes))


def _covers(table: pd.DataFrame, other: pd.DataFrame) -> bool:
    return _is_assay(other) and all(
        ours.equals(theirs) or (ours.is_unique and theirs.isin(ours).all())
        for ours, theirs in zip(table.axes, other.axes, strict=True)
    )


def _chosen(
    choices: list[_Choice], wanted: str | None, tables: Mapping[str, pd.DataFrame], path: FilePath
) -> list[_Choice]:
    chosen = [choice for choice in choices if choice.preferred]
    if wanted is not None:
        names = called(wanted, [name for choice in choices for name in choice.values])
        holders = called(wanted, {choice.owner for choice in choices})
        held = [choice for choice in chosen if choice.owner in holders]
        chosen = [choice for choice in choices if set(choice.values) & set(names)] or held
    owners = [choice.owner for choice in chosen]
    if len(chosen) == 1 or (len(set(owners)) == len(owners) > 1 and all(map(GEO_LIST.search, owners))):
        return chosen
    names = [choice.values[0] for choice in choices]
    shapes = [f"{name} ({len(tables[name]):,} × {tables[name].shape[1]:,})" for name in names]
    raise InputError(
        f"{path} holds the matrices {listing(shapes, 20)}. Say which to ingest, such as: --object '{names[0]}'"
    )


def _matrix(
    choice: _Choice, tables: Mapping[str, pd.DataFrame], owner: Experiment | None, where: str, detection_p: float
) -> Matrix:
    parts = {role: tables[name] for role, name in choice.parts.items()}
    first, said = next(iter(parts.values())), []
    parts = {
        role: table if all(map(pd.Index.equals, table.axes, first.axes)) else table.loc[first.index, first.columns]
        for role, table in parts.items()
    }
    if isinstance(first.columns, pd.RangeIndex):
        parts = {role: table.set_axis(_column_names(first), axis=1) for role, table in parts.items()}
        said.append("The matrix has no column names, so they are V1, V2 and so on.")
    if _is_assay(first) and (owner or len(parts) > 1):
        matrix = assay_matrix(parts, where, detection_p)
    else:
        matrix = frame_matrix(parts["beta"], where, detection_p)
    matrix.readings += said
    stored_as = (owner.kind if owner else "", _role(choice.values[0]))
    if stored_as in (("RatioSet", "m"), ("GenomicRatioSet", "m"), ("MethyLumiM", "exprs")):
        matrix.scale = "m"
    return matrix


def _column_names(table: pd.DataFrame) -> list[str]:
    if isinstance(table.columns, pd.RangeIndex):
        return [f"V{at + 1}" for at in table.columns]
    return as_text(pd.Series(table.columns)).tolist()


def _own_sheet(owner: Experiment, assay: pd.DataFrame) -> pd.DataFrame:
    """An experiment's rows of samples are in the order of its columns, by its definition."""
    samples = _column_names(assay)
    if len(owner.samples) != len(samples):
        raise InputError(
            f"The {owner.kind} has {len(owner.samples):,} rows in {owner.samples_name} for {len(samples):,} samples. "
            "Save its matrix alone, and give the sheet with --samples."
        )
    return frame_cells(owner.samples.reset_index(drop=True)).set_axis(samples)


def _sheet_in(table: pd.DataFrame, samples: list[str]) -> pd.DataFrame | None:
    """The table by sample, if its rows are beyond doubt the samples'."""
    if table.shape[1] > 1000 or len(table) > 100 * len(samples) + 10_000:
        return None
    cells = frame_cells(table)
    try:
        match = match_samples(cells, pd.Index(samples), "")
    except InputError:
        return None
    if 2 * match.count <= len(samples):
        return None
    return cells.drop(columns=[match.column, ROW_NAMES], errors="ignore").reindex(match.rows).set_axis(samples)


def _nothing_in(path: FilePath, everything: Mapping[str, object], owners: Mapping[str, Experiment]) -> InputError:
    refuse_unread(path, everything)
    for owner in owners.values():
        if all(isinstance(assay, pd.DataFrame) and assay.empty for assay in owner.assays.values()):
            return InputError(
                f"The {owner.kind} in {path} has samples but no values, as when GEO keeps them in a supplementary "
                f"file. Ingest that file with --samples {path}"
            )
    return InputError(f"{no_probes(str(path))} It holds the R {_objects(list(everything) or ['NULL'])}.")
