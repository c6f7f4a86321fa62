"""How enrichment, and links to GWAS hits, are shown."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, joined
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.enrichment import plots
from ctsdask.methods.phenotype_display import by_method, with_one_fdr
from ctsdask.readers.sets import OF_GENES
from ctsdask.report.section import HITS, Entry, Plot, Section, cohort_by_cohort, p_text
from ctsdask.report.tables import to_table

_KEYS = ("cohort", "cell_type", "term", "direction")
_GOMETH = (
    "Maksimovic J, Oshlack A, Phipson B. Gene set enrichment analysis for genome-wide DNA methylation data. "
    "Genome Biology 2021. doi:10.1186/s13059-021-02388-x"
)
_GO = "The Gene Ontology Consortium. Gene Ontology, release 2022-07-01, through org.Hs.eg.db 3.16. geneontology.org."
_TOP, _TOP_OF_EACH = 15, 5
_LONGEST, _END = 70, len(" (BP, GO:0000000)")


def enrichment(section: Section, entries: list[Entry]) -> None:
    abouts, methods = {}, {}
    drawn: list[tuple[Entry, Mapping[str, Plot]]] = []
    for entry in entries:
        result = entry.load()
        table, about = to_table(result), describe(result)
        query = str(about.query) if len(entries) == 1 else f"{about.query} in {entry.cohort}"
        if about.kind == "links":
            section.findings.append(f"{counted(table['cpg'].nunique(), 'CpG')} of {query} have a GWAS hit for an mQTL.")
            columns = [*_KEYS, "cpg", "gene", "snp", "trait", "mqtl_p", "gwas_p"]
            section.add_table(f"GWAS hits for mQTLs of {query}.", table, columns, long=True)
            continue
        abouts[entry.cohort], methods[entry.cohort] = about, _method(section, about, table)
        _sets(section, table, query)
        if table["overlap"].any():
            drawn.append((replace(entry, load=partial(_drawn, entry)), {"Overlap against chance.": plots.enrichment}))
    section.remarks += cohort_by_cohort({name: by_method(about) for name, about in abouts.items()})
    section.methods += cohort_by_cohort(methods)
    section.add_cohort_pictures(drawn)


def _sets(section: Section, table: pd.DataFrame, query: str) -> None:
    keys = [key for key in _KEYS if key in table]
    of_genes = table["test"] == OF_GENES
    for noun, own in (("CpGs", table[~of_genes]), ("genes", table[of_genes])):
        if len(own):
            queries = own.assign(found=own["fdr"] < SIGNIFICANT, query=query).groupby(keys or ["query"], sort=False)
            sizes = queries.agg(hits=("hits", "first"), background=("background", "first"), sets=("p", "count"))
            counts = sizes.assign(enriched=queries["found"].sum()).reset_index()
            section.add_table(f"The {noun} of {query}, and the sets that they are enriched in at {HITS}.", counts)

    if not table["hits"].any():
        section.findings.append(f"There is nothing to enrich: {query} has no hits.")
        return
    table = with_one_fdr(table[table["hits"] > 0])
    several = bool(keys) and len(table[keys].drop_duplicates()) > 1
    best = table[(table["overlap"] > 0) | (table["set"].nunique() == 1)].sort_values("p", kind="stable")
    hits = best[best["fdr"] < SIGNIFICANT].drop_duplicates("set")
    named = [
        f"{_shortened(row['set'])} ({', '.join([*(row[key] for key in keys), p_text(row['p'])])})"
        for _, row in hits.head(3).iterrows()
    ]
    sets = f"{len(hits):,} of {counted(table['set'].nunique(), 'set')} at {HITS}"
    caption = f"The sets with the least p, for {query}."
    if several:
        sets += f" over all {counted(table['p'].count(), 'test')}"
        caption += " The FDR is over all its lists of CpGs that are not empty; a list's own is over its sets."
    named += [f"{len(hits) - 3:,} more"] if len(hits) > 3 else []
    section.findings.append(f"The hits of {query} are enriched in {sets}{f': {joined(named)}' if named else ''}.")
    top = best.groupby(keys).head(_TOP_OF_EACH) if several else best.head(_TOP)
    columns = [*keys, "set", "size", "overlap", "expected", "p", "fdr", "own FDR", "odds_ratio"]
    if section.printing:
        top = top.assign(set=top["set"].map(_shortened)).drop(columns="genes", errors="ignore")
    elif "genes" in top:
        top = top.assign(genes=top["genes"].astype("str").str.replace(";", ", "))
    more = ["shared_regions", "expected_regions", "weighted_overlap", "genes"]
    section.add_table(caption, top, [*columns, *more], long=True)


def _shortened(name: str) -> str:
    """It keeps its end, where a set's id is."""
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - _END - 1]}…{name[-_END:]}"


def _drawn(entry: Entry) -> xr.Dataset:
    """With the FDR over all its lists of CpGs, as the finding has it."""
    result: xr.Dataset = entry.load()
    p = result["p"].astype(float).where(result["hits"] > 0)
    return result.assign(fdr=p.copy(data=benjamini_hochberg(p.values.ravel()).reshape(p.shape)))


def _method(section: Section, about: Description, table: pd.DataFrame) -> str:
    of_genes, sentences = table["test"] == OF_GENES, []
    if not of_genes.all():
        tested = "Enrichment was tested one-tailed, within the CpGs that could have been hits"
        regions = ". Each region of neighbouring CpGs counted once, against regions of about as many CpGs."
        sentences.append(tested + (regions if about.method == "calibrated" else ", taking CpGs as independent."))
    if of_genes.any():
        ontology = (
            f", including those of the Gene Ontology{section.cite(_GO)}," if (table["source"] == "go").any() else ""
        )
        how = "by the hypergeometric distribution"
        if not about.parameters.get("classic"):
            how = f"allowing for each gene's number of probes and for probes in several genes{section.cite(_GOMETH)}"
        sentences.append(f"Sets of genes{ontology} were tested one-tailed among the genes with tested CpGs, {how}.")
    return " ".join(sentences)
