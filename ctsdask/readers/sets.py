"""Sets of CpGs or genes from catalogs of traits, tables of mQTLs, GMT files and plain lists."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa

from ctsdask.core.arrays import Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing, plain_header
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.columns import Table, read_columns, table_name, top_headers
from ctsdask.readers.effects import CPG_HEADERS, P_HEADERS
from ctsdask.readers.lines import trimmed
from ctsdask.readers.probes import are_probes, is_probe, list_rows, listed_probes, plain_cpg_ids

MEMBER_HEADERS = (*CPG_HEADERS, "phenotypeid", "gene")
"""QTL software calls a CpG a phenotype or a gene."""
SNP_HEADERS = ("snp", "snps", "snpid", "variantid", "variant", "rsid")
OF_GENES = "genes"
"""The test of sets whose members are genes."""
_SET_HEADERS = ("set", "setname", "trait", "term", "phenotype")
_STUDY_HEADERS = ("studyid",)


@dataclass(frozen=True)
class Memberships:
    """Which CpG or gene is in which set, with a row for each pair; a pair may repeat."""

    source: str
    test: str
    """The one that is usual for such sets."""
    names: list[str]
    cpgs: pa.Array
    sets: Positions

    @classmethod
    def of_one(cls, name: str, test: str, cpgs: Iterable[str], source: str | None = None) -> "Memberships":
        ids = arrow_ids(cpgs)
        return cls(source or name, test, [name], ids, np.zeros(len(ids), np.intp))


def read_memberships(
    sources: Iterable[FilePath | pd.DataFrame], column: str | None, max_p: float | None
) -> Iterator[Memberships]:
    """A set for each value of ``column``, by default the trait. Only rows with p ≤ ``max_p`` count."""
    roles: dict[str, tuple[str, ...]] = {
        "cpg": MEMBER_HEADERS,
        "set": (plain_header(column),) if column else _SET_HEADERS,
    }
    roles |= {"study": _STUDY_HEADERS, "snp": SNP_HEADERS} | ({} if max_p is None else {"p": P_HEADERS})
    awaiting, studies = [], []
    for source in sources:
        name = table_name(source)
        if not isinstance(source, pd.DataFrame) and (_is_gmt_name(source) or _is_list(source, roles)):
            yield _listed(source, name)
            continue
        table = read_columns(source, roles, ["p"])
        if "cpg" not in table:
            if "study" not in table:
                raise table.lacks("CpG ids", "Call it cpg.")
            studies.append(table)
        elif "set" in table:
            yield _by_label(name, _passing(table, max_p))
        elif "study" in table:
            awaiting.append((name, table))
        elif column and "snp" not in table:
            raise table.lacks(repr(column), "Name another for --set-column.")
        else:
            yield Memberships.of_one(name, "binomial" if "snp" in table else "fisher", _passing(table, max_p)["cpg"])
    for name, table in awaiting:
        yield _by_label(name, _with_traits(_passing(table, max_p), table, studies, column))
    if studies and not awaiting:
        raise studies[0].lacks("CpG ids", "It describes studies; give the catalog's file of results with it.")


def _is_list(path: FilePath, roles: dict[str, tuple[str, ...]]) -> bool:
    """A plain list has none of the headers that we know, or just that of its ids; it need not even be a table."""
    known = {name for role, names in roles.items() if role != "cpg" for name in names} | set(_SET_HEADERS)
    return not known.intersection(top_headers(path))


def _is_gmt_name(path: FilePath) -> bool:
    return re.search(r"(?i)\.gmt(\.\w+)?$", str(path)) is not None


def _listed(path: FilePath, name: str) -> Memberships:
    """One list; a set in each row, as in a GMT file; or a set in each column, under its name."""
    rows = [trimmed(cells) for cells in list_rows(path)]
    if _is_gmt_name(path) or _has_sets_in_rows(rows):
        return _sets_in_rows(rows, name, str(path))
    if len(rows) > 1 and len(rows[0]) > 1:
        columns = [list(filter(None, cells)) for cells in zip_longest(*rows[:50])]
        differ = len({tuple(plain_cpg_ids(cells[1:])) for cells in columns}) == len(columns)
        if differ and _has_sets_in_rows(columns):
            return _sets_in_rows([list(filter(None, cells)) for cells in zip_longest(*rows)], name, str(path))
    return Memberships.of_one(name, "fisher", listed_probes(rows, str(path)))


def _has_sets_in_rows(rows: list[list[str]]) -> bool:
    """A name, perhaps a description, and then nothing but probes."""
    rows = [cells for cells in rows[:50] if len(cells) > 1]
    if not any(len(cells) > 2 and all(cell.lower().startswith("cg") for cell in cells[-2:]) for cells in rows):
        return False
    return all(not is_probe(cells[0]) and all(map(is_probe, filter(None, cells[2:9]))) for cells in rows)


def _sets_in_rows(rows: list[list[str]], name: str, where: str) -> Memberships:
    described = [len(cells) > 1 and not is_probe(cells[1]) for cells in rows]
    pairs = [
        (cells[0], cell) for cells, skip in zip(rows, described, strict=True) for cell in cells[1 + skip :] if cell
    ]
    members = pd.DataFrame(pairs, columns=["set", "cpg"], dtype="str")
    probes = are_probes(arrow_ids(members["cpg"]))
    others = listing(members["cpg"][~probes].unique()[:3])
    if members.empty:
        raise InputError(
            f"{where} has no sets. Each line of a GMT file has a name, a description and then the members."
        )
    if 2 * probes.sum() <= len(probes):
        return replace(_by_label(name, members), test=OF_GENES)
    if not probes.all():
        note(f"{where}: left out {counted(int((~probes).sum()), 'member')} without a CpG id, such as {others}.")
    if empty := sorted({cells[0] for cells in rows if cells} - set(members["set"][probes])):
        note(f"{where}: left out {counted(len(empty), 'row')} without CpGs: {listing(empty, 3)}.")
    return _by_label(name, members[probes])


def _passing(table: Table, max_p: float | None) -> pd.DataFrame:
    rows = table.complete("cpg")
    if max_p is not None and "p" not in table:
        note(f"{table.where} has no p-values, so --max-p leaves it whole.")
    return rows[rows["p"] <= max_p] if "p" in table else rows


def _with_traits(rows: pd.DataFrame, results: Table, studies: list[Table], column: str | None) -> pd.DataFrame:
    """The EWAS Catalog comes as results and studies, which join on ``StudyID``."""
    if not (named := [table.columns for table in studies if "set" in table]):
        raise results.lacks(
            repr(column) if column else "traits", "Give the catalog's file of studies too, or --set-column StudyID."
        )
    traits = pd.concat(named).dropna(subset=["study", "set"]).drop_duplicates("study").set_index("study")["set"]
    codes, ids = pd.factorize(rows["study"])
    labels = pd.Categorical(traits.reindex(ids)).take(codes, allow_fill=True)
    if lost := int(labels.isna().sum()):
        note(f"{results.where}: left out {counted(lost, 'row')} whose study is not in the file of studies.")
    return rows.assign(set=labels)[labels.notna()]


def _by_label(source: str, rows: pd.DataFrame) -> Memberships:
    """Labels that differ only in letter case, spacing or a full stop are one set, under their first spelling."""
    if unnamed := int(rows["set"].isna().sum()):
        note(f"{source}: left out {counted(unnamed, 'row')} without the name of a set.")
    rows = rows[rows["set"].notna()]
    codes, spelt = pd.factorize(rows["set"])
    labels = pd.Index([" ".join(label.split()) for label in spelt], dtype="str")
    merged, _ = pd.factorize(labels.str.normalize("NFKC").str.casefold().str.removesuffix("."))
    names = labels[np.unique(merged, return_index=True)[1]].tolist()
    return Memberships(source, "fisher", names, arrow_ids(rows["cpg"]), merged[codes])
