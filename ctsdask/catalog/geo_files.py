"""Which of a GEO series' files have its methylation values."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ctsdask.readers.files import decode, open_bytes, reading
from ctsdask.readers.probes import is_probe
from ctsdask.readers.samples.series import TABLE_BEGIN

# Illumina's 27K, 450K, EPIC, EPIC v2 and MSA arrays. Any other platform is judged by what its series matrix holds.
_ARRAYS = re.compile(r"-GPL(8490|13534|16304|18809|21145|23976|29753|33022|34394)_")
_OTHER_MOLECULES = re.compile(r'(?im)^!Sample_(type|molecule_ch1)\t"?([^\t]*RNA|protein|SRA)\b')
_METHYLATION = re.compile(r"(?im)^!Sample_.*(methyl|bisul|\bbeta\b)")

_TABLE = re.compile(r"(?i)\.(txt|csv|tsv|rds|rda|rdata|xlsx|parquet|feather)(\.(gz|bz2|xz|zip))?$")
_NOT_VALUES = re.compile(
    r"(?i)filelist|readme|manifest|annot|pheno|metadata|chara\w*istic|sample_?(sheet|key|info)|GPL\d+_Human|qtl"
    r"|(?<![a-z])(dm[rp]s?|results?|counts?|fpkm|tpm|expression)(?![a-z])"
)
_DETECTION = re.compile(r"(?i)det[a-z]*[_.-]?p|p[_.-]?val")
_RAW = re.compile(r"(?i:(?<![a-z])raw|(non|un|pre|not)[_.-]?normali|(non|un)[_.-]?process)|Raw")
_SIGNALS = re.compile(r"(?i)signal|intensit|un_?meth|methylated")
_BETA = re.compile(r"(?i)beta|(?<![a-z])b[_.-]?val")
_M_VALUES = re.compile(r"(?i)(?<![a-z])m[_.-]?val")
_PROCESSED = re.compile(r"(?i)proc|norm(?!al(?!i))|dasen|bmiq|noob|swan|quantile")


@dataclass(frozen=True)
class Platform:
    """What one series matrix holds."""

    path: Path
    samples: int
    has_values: bool
    why_not: str | None
    """Why it is not taken for a methylation array, if it is not."""

    @property
    def accession(self) -> str:
        return self.path.name.partition("_")[0]

    @classmethod
    def of(cls, path: Path) -> "Platform":
        with open_bytes(path) as stream, reading(path):
            lines, above = iter(stream.readline, b""), []
            for line in lines:
                if line.startswith(TABLE_BEGIN.encode()):
                    break
                above.append(line)
            firsts = [line[:100].partition(b"\t")[0].strip(b'" \r\n') for line in islice(lines, 1, 5000)]
        text = decode(b"".join(above))
        ids = [decode(first) for first in firsts if first and not first.startswith(b"!")]
        accessions = re.search(r"(?im)^!Sample_geo_accession.*", text)
        if ids:
            why_not = None if any(map(is_probe, ids)) else f"its rows, such as {ids[0]!r}, are not methylation probes"
        elif _ARRAYS.search(path.name) or (_METHYLATION.search(text) and not _OTHER_MOLECULES.search(text)):
            why_not = None
        else:
            why_not = "it has no values, and its samples are not described as methylation arrays"
        return cls(path, accessions[0].count("GSM") if accessions else 0, bool(ids), why_not)


def likeliest(names: list[str]) -> list[str]:
    """The supplementary files whose names promise the most processed values."""
    ranks = {name: rank for name in names if (rank := _rank(name)) is not None}
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    return [name for name in best if not _M_VALUES.search(name) or _BETA.search(name)] or best


def are_parts(names: list[str]) -> bool:
    """Whether they are one file, or the numbered parts of one."""
    return len({re.sub(r"\d+", "", name) for name in names}) == 1


def _rank(name: str) -> int | None:
    """Processed values, a bare 'matrix', raw β, signals, and last a table whose name says nothing."""
    raw, signals, beta = (bool(pattern.search(name)) for pattern in (_RAW, _SIGNALS, _BETA))
    if not _TABLE.search(name) or _NOT_VALUES.search(name):
        return None
    if _DETECTION.search(name) and not (beta or signals or re.search(r"(?i)(with|and)[_.-]?(det|p)", name)):
        return None
    if beta or _M_VALUES.search(name):
        return 2 if raw else 0
    if raw or signals:
        return 3
    return 0 if _PROCESSED.search(name) else 1 if "matrix" in name.lower() else 4
