"""Probe ids: what one looks like, its plain form, and lists of them."""

import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ctsdask.core.arrays import Mask
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.files import kind_of
from ctsdask.readers.lines import Row
from ctsdask.readers.tables import filled_rows, read_cells

_SUFFIX = r"_[TB][CO][1-3]\d+"
PROBE = (
    rf"(?:cg\d+|ch\.\w+\.\d+[FR]?|rs\d+|(?:mu|rp|uk)\d{{5,}})(?:{_SUFFIX})?"
    r"|nv[-.][\w.-]+|ctl_[\w.()-]+|chr[\dXYMT]{1,2}[:_.-]\d+(?:[:_.-]\d+)?"
)
"""CpG, CpH, SNP, mouse, variant and control probes, and genomic positions; in any letter case."""

PROBE_CELL = rf"\s*(?:{PROBE})\s*"

_IS_PROBE = re.compile(PROBE_CELL, re.IGNORECASE).fullmatch


def _are_usual(ids: pa.Array) -> Mask:
    """'cg' and digits, as nearly all are. Telling that takes a fifth of the time of a pattern."""
    digits = pc.binary_slice(ids.cast(pa.large_binary()), 2, 2**20).view(pa.large_string())
    return _mask(pc.and_(pc.starts_with(ids, "cg"), pc.ascii_is_decimal(digits)))


def _mask(found: pa.Array) -> Mask:
    return found.fill_null(False).to_numpy(zero_copy_only=False, writable=True)


def are_probes(ids: pa.Array) -> Mask:
    found = _are_usual(ids)
    if not found.all():
        found[~found] = _mask(pc.match_substring_regex(ids.filter(~found), f"^{PROBE_CELL}$", ignore_case=True))
    return found


def mostly_probes(ids: pd.Index | pd.Series) -> bool:
    return len(ids) > 0 and bool(are_probes(arrow_ids(ids[:1000])).mean() > 0.5)


def plain_ids(ids: pa.Array) -> pa.Array:
    """As ``plain_cpg_ids``, in Arrow."""
    rest = ~_are_usual(ids)
    if not rest.any():
        return ids
    # Most of the rest are CpGs of EPIC v2, so few go one by one.
    cut = pc.replace_substring_regex(ids.filter(rest), rf"^(cg\d+){_SUFFIX}$", r"\1")
    odd = ~_are_usual(cut)
    others = pa.array([_plain_id(each or "") for each in cut.filter(odd).to_pylist()], ids.type)
    return pc.replace_with_mask(ids, rest, pc.replace_with_mask(cut, odd, others))


def _plain_id(text: str) -> str:
    text = text.strip()
    found = re.fullmatch(rf"(?i)(cg|rs|mu|rp|uk|ch\.|nv-)([\w.-]+?)(?:{_SUFFIX})?", text)
    if found is None or not re.fullmatch(PROBE, text, re.IGNORECASE):
        return text
    return found[1].lower() + (found[2].upper() if found[1].lower() == "ch." else found[2])


def plain_cpg_ids(ids: Iterable[str]) -> pd.Index:
    """Ids without white space or the suffix of EPIC v2, in Illumina's letter case. Others stay as given."""
    return pd.Index(plain_ids(arrow_ids(ids)), dtype="str")


def read_probe_list(path: FilePath) -> pd.Index:
    """The distinct plain ids in a list, or in the first column of a table that has probe ids."""
    return listed_probes(list_rows(path), str(path))


def list_rows(path: FilePath) -> list[list[str]]:
    """All rows, with any header, of a file that need not be a table."""
    if kind_of(path) in ("text", "excel"):
        return [cells for _, cells in filled_rows(path, has_probes)]
    table = read_cells(path)
    return [list(table), *table.astype("str").fillna("").to_numpy().tolist()]


def listed_probes(rows: list[list[str]], where: str) -> pd.Index:
    width = max(map(len, rows), default=0)
    padded = [cells + [""] * (width - len(cells)) for cells in rows]
    table = pd.DataFrame(rows[0] if len(rows) == 1 else padded, dtype="str")
    columns = [arrow_ids(column) for _, column in table.items()]
    found = [are_probes(column) for column in columns]
    most = max((probes.sum() for probes in found), default=0)
    if not most:
        raise InputError(f"{where} has no probe ids, such as cg00000029. Give a list with one on each line.")
    # A table of CpGs can have a column of SNPs, whose ids look like those of probes.
    with_cpgs = [at for at, column in table.items() if column[found[at]].str.match("(?i)cg").any()]
    full = [at for at, probes in enumerate(found) if 2 * probes.sum() > most]
    chosen = next((at for at in full if at in with_cpgs), full[0])
    if len(with_cpgs) > 1:
        if all((probes | table[at].eq("")).all() for at, probes in enumerate(found)):
            return plain_cpg_ids(cell for cells in rows for cell in cells if cell).unique()
        lists = {frozenset(plain_cpg_ids(table[at][found[at]])) for at in with_cpgs}
        titled = [at for at in with_cpgs if table[at].head(20).str.fullmatch(r"(?i)(cpg|probe)[\W_]?(id)?").any()]
        if len(lists) > 1 and len(titled) != 1:
            raise InputError(f"{where} has different CpGs in several columns. Keep one, or give it the header 'cpg'.")
        chosen = titled[0] if titled else chosen
    if len(columns) > 1:
        note(f"{where}: the list is column {chosen + 1} of {len(columns)}.")
    below = table[chosen][~found[chosen]].loc[found[chosen].argmax() :]
    if len(below := below[below != ""]):
        note(f"{where}: left out {counted(len(below), 'row')} without a probe id: {listing(below.str[:40], 3)}.")
    return pd.Index(plain_ids(columns[chosen].filter(found[chosen])), dtype="str").unique()


def is_probe(text: str) -> bool:
    return _IS_PROBE(text) is not None


def has_probes(rows: list[Row]) -> bool:
    """Whether a worksheet has a probe id near its top."""
    return any(is_probe(cell) for _, cells in rows[:300] for cell in cells[:100])
