"""Where CpGs lie, from an Illumina manifest or a similar table."""

import pandas as pd

from ctsdask.core.cpgs import plain_chromosomes
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing, plain_header
from ctsdask.files.paths import FilePath
from ctsdask.readers.bed import counts_from_zero
from ctsdask.readers.cells import as_text, whole_numbers, without_blanks
from ctsdask.readers.probes import has_probes, mostly_probes, plain_cpg_ids
from ctsdask.readers.tables import flattened, read_cells

# In order of preference, without punctuation.
_HEADERS = {
    "chromosome": ("chromosome", "chr", "chrom", "cpgchrm", "seqnames", "chrhg38"),
    "position": ("position", "mapinfo", "pos", "genomiccoordinate", "cpgbeg", "chromstart", "start", "starthg38"),
    "gene": ("gene", "ucscrefgenename", "genesymbol", "genesuniq", "genename", "genes", "symbol", "genenames"),
}
_KNOWN = {name for names in _HEADERS.values() for name in names}


def read_annotation(source: FilePath | pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """``chromosome``, ``position`` and ``gene``, as far as given, by plain CpG id; and how they were read."""
    frame = isinstance(source, pd.DataFrame)
    table, where = (
        (flattened(source), "the annotation table") if frame else (read_cells(source, has_probes, _KNOWN), str(source))
    )
    names = {plain_header(name): name for name in reversed(table.columns)}
    chosen = {
        ours: found[0]
        for ours, headers in _HEADERS.items()
        if (found := [names[key] for key in headers if key in names])
    }
    ids = next((name for name in table if mostly_probes(table[name])), None)
    if ids is None or not chosen:
        raise InputError(
            f"{where} needs a column of probe ids, and a chromosome, position or gene column; it has "
            f"{listing(table.columns, 10)}. Give the array's manifest."
        )
    columns = {ours: without_blanks(as_text(table[name])) for ours, name in chosen.items()}
    if "chromosome" in columns:
        chromosome = plain_chromosomes(columns["chromosome"])
        columns["chromosome"] = chromosome.mask(chromosome.isin(["0", "*"]))
    from_zero = "position" in chosen and counts_from_zero(chosen["position"], list(table), where)
    if "position" in columns:
        columns["position"] = whole_numbers(columns["position"]) + from_zero
    if "gene" in columns:
        columns["gene"] = (
            columns["gene"]
            .map(lambda genes: ";".join(dict.fromkeys(genes.split(";"))), na_action="ignore")
            .astype("str")
        )
    annotation = pd.DataFrame(columns).set_axis(plain_cpg_ids(table[ids]))
    said = ", ".join(f"{ours} from {name!r}" for ours, name in chosen.items())
    said += "; its positions count from 0, so 1 is added" * from_zero
    repeats = annotation.index.duplicated()
    said += f"; left out {counted(int(repeats.sum()), 'row')} of CpGs that came before" * bool(repeats.any())
    return annotation[~repeats], f"The CpG annotation is {where}: {said}."
