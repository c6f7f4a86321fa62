"""Tables that place things on the genome: mQTLs, GWAS hits and transcription starts."""

import re

import pandas as pd

from ctsdask.core.cpgs import plain_chromosomes
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing, plain_header
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.bed import counts_from_zero
from ctsdask.readers.cells import whole_numbers
from ctsdask.readers.columns import Table, read_columns
from ctsdask.readers.effects import P_HEADERS
from ctsdask.readers.probes import plain_cpg_ids
from ctsdask.readers.sets import MEMBER_HEADERS, SNP_HEADERS

Placed = tuple[pd.DataFrame, str | None]
"""A table, and its genome build if it says which."""

_BUILDS = {"hg18": "36", "hg19": "37", "hg38": "38"}
_CHROMOSOME = ("snpchr", "chrsnp", "snpchromosome", "variantchr", "chrid", "chromosome", "chr", "chrom")
_POSITION = (
    "snppos",
    "possnp",
    "snpposition",
    "snpbp",
    "variantpos",
    "chrpos",
    "basepairlocation",
    "position",
    "pos",
    "bp",
)
_VARIANT = {
    "snp": SNP_HEADERS,
    "rs": ("rsid", "rsiddbsnp151grch38p7"),
    "chromosome": _CHROMOSOME,
    "position": _POSITION,
    "p": P_HEADERS,
    "build": ("build", "genomebuild", "assembly"),
}


def build_name(text: str) -> str:
    """``hg19`` for GRCh37, b37 or 37, and so on."""
    plain = text.strip().casefold()
    for name, number in _BUILDS.items():
        if plain == name or re.fullmatch(rf"(grch|ncbi|b|build ?)?{number}(\.p?\d+)?", plain):
            return name
    raise InputError(f"{text!r} is not a genome build. Choose from {listing(_BUILDS)}.")


def read_mqtls(source: FilePath | pd.DataFrame, cpgs: pd.Index) -> Placed:
    """``cpg``, ``snp``, ``rs``, ``place`` and ``p`` of the mQTLs of these ``cpgs``."""
    # A plain 'chr' or 'pos' here could as well be the CpG's.
    own = {
        role: tuple(name for name in _VARIANT[role] if re.search("snp|variant", name))
        for role in ("chromosome", "position")
    }
    table = read_columns(source, _VARIANT | own | {"cpg": MEMBER_HEADERS}, ["p"])
    for role, what in (("cpg", "CpG ids"), ("snp", "SNPs")):
        if role not in table:
            raise table.lacks(what, f"Call it {role}.")
    rows = table.complete("cpg", "snp")
    rows = rows.assign(cpg=plain_cpg_ids(rows["cpg"]))
    suffixes = rows["snp"].head(100).str.extract(r"_(b3[78])$")[0].dropna()
    # The first rows say how SNPs are named, even where none of them is wanted.
    rows = rows[rows["cpg"].isin(cpgs) | (rows.index < 100)]
    return _variants(rows), _stated_build(table, suffixes)


def read_gwas(source: FilePath | pd.DataFrame) -> Placed:
    """``trait``, ``snp``, ``rs``, ``place`` and ``p``."""
    roles = _VARIANT | {
        "snp": (*SNP_HEADERS, "markername"),
        "trait": ("diseasetrait", "trait", "mappedtrait", "phenotype"),
    }
    table = read_columns(source, roles, ["p"])
    if "snp" not in table:
        raise table.lacks("SNPs", "Call it snp.")
    rows = table.complete("snp")
    # The GWAS Catalog lists a haplotype or an interaction in one row; only the ids of such are used.
    rows = (
        rows.assign(snp=rows["snp"].str.split(r"\s*[;,]\s*|\s+x\s+", regex=True)).explode("snp").astype({"snp": "str"})
    )
    catalog = {"diseasetrait", "chrpos"} <= set(map(plain_header, table.all_headers))
    return _variants(rows.reset_index(drop=True)), "hg38" if catalog else _stated_build(table)


def read_starts(source: FilePath | pd.DataFrame) -> Placed:
    """``gene`` (an Entrez id), ``chromosome`` and ``position`` of transcription starts."""
    roles = {
        "gene": ("entrez", "entrezid", "entrezgeneid", "ncbigeneid", "geneid", "gene", "name"),
        "chromosome": (*_CHROMOSOME, "chromosomename", "chromosomescaffoldname", "seqnames"),
        "position": ("tss", "transcriptionstartsite", "transcriptionstartsitetss", "position", "pos"),
        "start": ("chromstart", "txstart", "start"),
        "end": ("chromend", "txend", "end"),
        "strand": ("strand",),
        "build": _VARIANT["build"],
    }
    table = read_columns(source, roles)
    located = "start" if "position" not in table and "start" in table and "end" in table else "position"
    for role in ("gene", "chromosome", located):
        if role not in table:
            raise table.lacks(f"{role}s", "It needs gene (an Entrez id), chromosome and tss; or give a BED file.")
    gene = whole_numbers(table["gene"])
    position = _positions(table, "position") if "position" in table else _five_prime_ends(table)
    rows = table.columns.assign(gene=gene.astype("Int64").astype("str").fillna(table["gene"]), position=position)
    rows = rows.loc[table.complete("gene", "chromosome", located).index]
    return rows.assign(chromosome=plain_chromosomes(rows["chromosome"])), _stated_build(table)


def _positions(table: Table, role: str) -> pd.Series:
    positions = whole_numbers(table[role])
    if len(unread := table[role][positions.isna()].dropna()):
        raise InputError(f"{table.where}: the start {unread.iloc[0][:40]!r} is not a position. Correct it.")
    return positions


def _five_prime_ends(table: Table) -> pd.Series:
    """Of genes or transcripts that are given as intervals."""
    from_zero = counts_from_zero(table.headers["start"], table.all_headers, table.where)
    start, end = _positions(table, "start") + from_zero, _positions(table, "end")
    strand = table.columns.get("strand", pd.Series(index=start.index, dtype="str"))
    reverse = strand.isin(["-", "−", "-1"])
    if (~reverse & ~strand.isin(["+", "1", "+1"]) & (end > start)).any():
        raise InputError(f"{table.where} has intervals without a strand, so either end could be the start. Add it.")
    note(f"{table.where}: a transcription start is the 5' end of an interval, which counts from {1 - from_zero}.")
    return start.mask(reverse, end)


def _stated_build(table: Table, otherwise: pd.Series | None = None) -> str | None:
    said = table["build"].dropna() if "build" in table else otherwise
    builds = set() if said is None else {build_name(text) for text in said.unique()}
    if len(builds) > 1:
        raise InputError(f"{table.where} mixes the genome builds {listing(sorted(builds))}. Keep one.")
    return builds.pop() if builds else None


def _variants(rows: pd.DataFrame) -> pd.DataFrame:
    """With ``rs`` and ``place`` (``2:128061053``), each from its own columns or from the SNP's name."""
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "rs", "chromosome", "position", "p"])))
    rs, chromosome, position = (rows[name].astype("str") for name in ("rs", "chromosome", "position"))
    rs = rs.fillna(rows["snp"]).str.lower().str.extract(r"^(rs\d+)")[0]
    named = rows["snp"].str.extract(r"(?i)^(?:chr)?(\d{1,2}|[XY])[:_](\d+)")
    position = whole_numbers(position.fillna(named[1])).astype("Int64").astype("str")
    return rows.assign(rs=rs, place=plain_chromosomes(chromosome.fillna(named[0])) + ":" + position)
