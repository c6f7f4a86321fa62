"""What the columns of a matrix mean. To support another header, add its words to ``_ROLES``."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Float32, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.readers.cells import NO_NUMBER, as_text, is_number
from ctsdask.readers.files import EXTENSIONS
from ctsdask.readers.matrices.matrix import check_sample_ids
from ctsdask.readers.matrices.statistics import chosen_samples, statistics_among

ID_HEADER = re.compile(
    r"(?i)|id([\W_]?ref)?|(target|ilmn|illumina|probe|cpg|cg|site|marker|ref)s?[\W_]?(id|name|site)?s?|name"
    r"|row[\W_]?(name)?s?|reporter.(ref|identifier)"
    r"|composite.element.ref|hybridization.ref|index|unnamed: 0|__index_level_0__|\.\.\.1"
)
"""What the column of probe ids is called, where it is not left blank."""

_SIGNAL = r"(?:[\W_]*(?:si[a-z]{2,6}|int[a-z]{3,9})){0,2}"
_SIGNAL_FIRST = r"(?:(?:signal|intensity|noob)[\W_]*)?"
_ROLES = {
    "p": r"(?:dec?t[a-z]*|poobah)[\W_]*p[\W_]*(?:val[a-z]*)?|detection|poobah|p[\W_]*val(?:ue)?s?",
    "unmethylated": rf"{_SIGNAL_FIRST}u[nm]?[\W_]?me?t[a-z]*{_SIGNAL}|signal[\W_]?a",
    "methylated": rf"{_SIGNAL_FIRST}me?t[hy][a-z]*{_SIGNAL}|signal[\W_]?b",
    "beta": r"(?:(?:av[a-z]*|normali[sz]ed)[\W_]*)?beta(?:[\W_]*val(?:ue)?s?)?|value",
    "other": r"intensity|avg_nbeads_[ab]|bead_stderr_[ab]|signal_(?:red|grn|green)",
}
_ANY_ROLE = "|".join(f"(?P<{role}>{words})" for role, words in _ROLES.items())
# R and pandas number the columns that share a name: 'Detection.Pval.1'.
_SUFFIXED = re.compile(rf"(?i)(?P<sample>.*?)[\s._:|-]*(?<![a-z])(?:{_ANY_ROLE})(?P<copy>[._]+\d+)?")
_PREFIXED = re.compile(rf"(?i)(?:{_ANY_ROLE})[\s._:|-]+(?P<sample>.+)(?P<copy>)")
ANNOTATION = re.compile(
    r"(?i)chr(om(osome)?)?(_\w+)?|mapinfo|pos(ition)?|start|end|strand|(genomic_)?coordinate(_\d+)?|index|ucsc_\w+"
    r"|gene([\W_]?(symbol|name|id|type))?|address[ab]?_id|probeid_[ab]|genome_?build|(ilmn|target)id|name"
    r"|transcript_id|position_to_tss|cgi_coordinate|feature_type|infinium_design_type|(color_)?channel|probe_type"
    r"|#chr(om)?|chrom(start|end)|seqnames|width|cpg_(chrm|beg|end)|address[ab]|(start|end)_hg\d\d|relation_to_\w+"
)


@dataclass(frozen=True)
class Layout:
    id_column: int
    samples: list[str]
    parts: dict[str, Positions]
    """For ``beta``, or for ``methylated`` and ``unmethylated``, and for any ``p``: each sample's column."""
    readings: list[str]

    @property
    def has_signals(self) -> bool:
        return "methylated" in self.parts

    def beta(self, parts: Mapping[str, Float32], detection_p: float) -> Float32:
        """From the values of each part, which it may overwrite."""
        if self.has_signals:
            # As in minfi, a signal that background correction took below 0 is 0.
            methylated, unmethylated = (np.maximum(parts[role], 0) for role in ("methylated", "unmethylated"))
            with np.errstate(invalid="ignore"):
                beta = methylated / (methylated + unmethylated + 100)
        else:
            beta = parts["beta"]
        if "p" in parts:
            beta = np.where(parts["p"] > np.float32(detection_p), np.float32("nan"), beta)
        return beta


def find_layout(
    header: Sequence[str], rows: Sequence[Sequence[str]], id_column: int, where: str, detection_p: float
) -> Layout:
    """``rows`` are the first few, as text, each as long as the header."""
    names = as_text(pd.Series(header, dtype="str")).tolist()
    left_out = [
        at
        for at in range(len(names))
        if at != id_column and is_aside(names[at], [row[at] for row in rows], at < id_column)
    ]
    columns = sorted(set(range(len(names))) - {id_column, *left_out})
    if {"MG", "MR", "UG", "UR"} <= set(names):
        raise InputError(f"{where} is a SigDF of sesame, with raw signals. Save its β instead: sesame::getBetas(sdf)")
    roles, statistics = _without_statistics(names, columns, where)
    columns = [at for at in columns if at not in statistics]
    if unnamed := [at for at in columns if not names[at]]:
        raise InputError(f"{where}, column {unnamed[0] + 1}: there are values but no sample id. Name the column.")
    found: dict[str, list[tuple[str, int]]] = {role: [] for role in _ROLES}
    for at, (role, sample) in roles.items():
        found[role].append((sample, at))
    plain = [(names[at], at) for at in columns if at not in roles]
    if not (found["beta"] or found["methylated"]):
        found["beta"] = plain
    used = ["beta"] if found["beta"] else ["methylated", "unmethylated"]
    if not found[used[0]]:
        raise InputError(
            f"{where} has no column of β values or of signals; its columns are {listing(names)}. "
            "Give the file with the values, or name the samples with --sample-columns."
        )
    stem = re.sub(EXTENSIONS, "", PurePath(where).name)
    stem = stem.removesuffix("_processed") if "noob_meth" in names else stem
    samples = [sample or stem for sample, _ in found[used[0]]]
    check_sample_ids(samples, f"{where}, header")
    parts = {used[0]: np.array([at for _, at in found[used[0]]])}
    for role in [*used[1:], *(["p"] if found["p"] else [])]:
        parts[role] = _partners(found[role], found[used[0]], role, names, where)

    readings = []
    unused = set(columns).difference(np.concatenate(list(parts.values())).tolist())
    for what, places in (("without sample values", [*left_out, *unused]), ("of statistics or the like", statistics)):
        if named := [names[at] for at in sorted(places) if names[at]]:
            readings.append(f"Left out {counted(len(named), 'column')} {what}: {listing(named, 12)}.")
    if not found[used[0]][0][0]:
        readings.append("The sample's id is the name of its file.")
    if "methylated" in parts:
        _check_grouping([row[at] for row in rows for at in parts["methylated"][:50]], where)
    return Layout(id_column, samples, parts, readings + how_beta_is_made(parts, detection_p))


def how_beta_is_made(roles: Collection[str], detection_p: float) -> list[str]:
    readings = ["β is M / (M + U + 100), from the methylated and unmethylated signals."] * ("methylated" in roles)
    return readings + [f"Values whose detection p is above {detection_p:g} are missing."] * ("p" in roles)


def two_line_header(upper: list[str], lower: list[str]) -> list[str] | None:
    """One header, if ``upper`` names the samples and ``lower`` only the quantities, as in TCGA's legacy files."""
    bare = [bool(re.fullmatch(_ANY_ROLE, name, re.IGNORECASE)) for name in lower]
    named = [name for name, role in zip(lower[1:], bare[1:], strict=True) if not (role or ANNOTATION.fullmatch(name))]
    if (
        any(named)
        or not any(upper[1:])
        or (sum(bare) < 2 and upper[0].lower() not in ("hybridization ref", "scan ref"))
    ):
        return None
    samples = pd.Series(upper).replace("", None).reindex(range(len(lower))).ffill()  # Cells can be merged.
    return [f"{sample} {name}" if role else name for sample, name, role in zip(samples, lower, bare, strict=True)]


def is_aside(name: str, cells: list[str], before_ids: bool) -> bool:
    """A column of annotation, of row numbers, or of nothing."""
    # A control sample can be called 'pos'; no annotation has values such as 0.93.
    if ANNOTATION.fullmatch(name) and not any(re.fullmatch(r"0[.,]\d*[1-9]\d*", cell) for cell in cells):
        return True
    known = (cell for cell in map(str.strip, cells) if cell.lower() not in NO_NUMBER)
    first = next(known, None)
    if first is None:
        return not name
    if (before_ids or not is_number(first)) and first[0].isdigit() and _role_in(name):
        return False  # Signals are whole numbers too.
    if before_ids and all(cell.strip().isdigit() for cell in cells):
        numbers = [int(cell) for cell in cells]
        return bool(ID_HEADER.fullmatch(name)) or max(numbers) > 1 or numbers == [1]
    # One or two words among missing values are more likely a fault, to be reported, than a column of text.
    if is_number(first):
        return False
    rest = list(known)
    return len(rest) >= min(2, len(cells) - 1) and not any(map(is_number, rest))


def _without_statistics(
    names: list[str], columns: list[int], where: str
) -> tuple[dict[int, tuple[str, str]], set[int]]:
    """The roles of the columns, and the columns that are of no sample."""
    roles = _roles(names, columns)
    bare = [at for at, role in roles.items() if role == ("beta", "")]
    if len(bare) == 1 and any(re.fullmatch(r"(?i)c?m_value|noob_meth", name) for name in names):
        # One sample, as methylprep writes it: the other columns are other measures of it.
        return {at: role for at, role in roles.items() if not role[1]}, set()
    stated = {at: sample for at, (_, sample) in roles.items() if sample.lower() not in ("", "adj", "adjusted", "raw")}
    named = {at: stated.get(at, names[at]) for at in columns}
    own = {at: name for at, name in named.items() if at not in roles or roles[at][1]}
    if (chosen := chosen_samples(own, where)) is not None:
        others = set(own) - chosen
        # A nameless detection p goes with the column on its left.
        others |= {at for at in columns if at not in own and (at - 1 in others or len(columns) == len(own) + 1 > 2)}
    else:
        others = statistics_among(named, where)
        # A lone 'Avg_Beta' beside samples is their mean.
        others |= set(bare) if len(roles) == len(bare) == 1 and len(columns) - len(others) > 2 else set()
    return (_roles(names, [at for at in columns if at not in others]) if others else roles), others


def _role_in(name: str) -> re.Match[str] | None:
    return _SUFFIXED.fullmatch(name[-200:]) or _PREFIXED.fullmatch(name)


def _roles(names: list[str], columns: list[int]) -> dict[int, tuple[str, str]]:
    """The role and the sample of each column whose name states a role; a bare role has the sample ''."""
    roles = {}
    for at in columns:
        if found := _role_in(names[at]):
            role = next(role for role in _ROLES if found[role])
            if not found["copy"] or (role == "p" and not found["sample"]):
                roles[at] = (role, found["sample"])
            elif not found["sample"]:
                roles[at] = (role, found["copy"].strip("._"))
    count = {role: sum(stated == role for stated, _ in roles.values()) for role in _ROLES}
    plain = len(columns) - len(roles)
    # Samples can be called 'fully methylated' or 'islet beta'; then most others have no such word.
    signals = count["methylated"] and count["unmethylated"] and (count["beta"] or count["methylated"] > plain)
    stated = any(re.search(r"(?i)av[a-z]*[\W_]*beta|beta[\W_]*val", names[at]) for at in roles)
    real = {"p"}
    if count["beta"] and (stated or (not plain and (signals or not count["methylated"] + count["unmethylated"]))):
        real |= set(_ROLES)
    elif signals:
        real |= {"methylated", "unmethylated", "other"}
    return {at: role for at, role in roles.items() if role[0] in real}


def _partners(
    columns: list[tuple[str, int]], owners: list[tuple[str, int]], role: str, names: list[str], where: str
) -> Positions:
    """Each owner's column in this role: the one with its sample's name, or a nameless one to its right."""

    def key(sample: str) -> str:
        return re.sub(r"[\s._]+", "", sample).casefold()

    exact = {sample: number for number, (sample, _) in enumerate(owners)}
    loose = {key(sample): number for sample, number in exact.items()}
    starts = np.array([at for _, at in owners])
    partners = np.full(len(owners), -1)
    for sample, at in columns:
        owner = exact.get(sample, loose.get(key(sample), -1) if len(loose) == len(exact) else -1)
        if owner < 0 and (not sample or sample.isdigit()):
            owner = int(np.searchsorted(starts, at)) - 1
        if owner < 0 or partners[owner] >= 0:
            raise InputError(
                f"{where}, column {at + 1}: cannot tell which sample {names[at]!r} belongs to. "
                "Start its name with the sample's id, or put it to the right of the sample's values."
            )
        partners[owner] = at
    if (partners < 0).any():
        lacking = [names[at] for at in starts[partners < 0]]
        what = "detection p" if role == "p" else f"{role} signal"
        raise InputError(
            f"{where}: there is no {what} column for {listing(lacking)}, though there is for other samples. "
            "Look for a missing or misspelt name in the header."
        )
    return partners


def _check_grouping(signals: list[str], where: str) -> None:
    """Signals run into the thousands, and 12,345 must not be read as 12.345."""
    marked = [cell for cell in signals if re.search(r"\d[.,]\d", cell)]
    grouped = marked and all(re.fullmatch(r"\s*\d{1,2}[.,]\d{3}\s*", cell) for cell in marked)
    if grouped and not any(re.match(r"\s*\d{4}", cell) for cell in signals):
        raise InputError(
            f"{where}: signals such as {marked[0]} seem to have a thousands separator. Save the file without it."
        )
