"""Enrichment that needs places on the genome: nearness to markers, and links through mQTLs to GWAS hits."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from ctsdask.catalog.annotation import TSS200, hg19_positions, promoter_probes
from ctsdask.catalog.arrays import BUILD
from ctsdask.catalog.references import Reference
from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.inputs.annotation import annotate, build_of, places
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.overlaps import HYPER, UNTESTED, are_near
from ctsdask.readers.sets import Memberships
from ctsdask.readers.variants import read_gwas, read_mqtls, read_starts

TableLike: TypeAlias = FilePath | pd.DataFrame

RUN_GAP = 1000
"""CpGs that are at most so many bp apart are one run."""
_CHROMOSOME_SPAN = 2**33
_REMEDY = "--annotation takes your array's manifest."


def genome_places(positions: pd.DataFrame) -> Positions:
    """One number for each, on a line along which the chromosomes lie far apart; −1 where it is not known."""
    number = pd.factorize(positions["chromosome"])[0]
    position = positions["position"].to_numpy(np.int64, na_value=-1)
    return np.where((number >= 0) & (position >= 0), number * _CHROMOSOME_SPAN + position, -1)


def near_markers(
    hits: Hits,
    reference: Reference,
    distance: int,
    annotation: TableLike | None,
    tss: TableLike | None,
    build: str | None,
) -> tuple[Hits, Memberships, Positions]:
    """The query on the CpGs that have a position; the set of all that lie near a marker; and their places, or −1."""
    if tss is not None and not reference.by_gene:
        raise InputError(f"--tss places genes, and the markers of {reference.name} are CpGs. Leave it out.")
    if tss is None:
        positions, sites = _placed_with_markers(hits.cpgs, reference, annotation)
    else:
        positions, sites = _placed_with_starts(hits.cpgs, reference, annotation, tss, build)
    along = genome_places(pd.concat([table[["chromosome", "position"]] for table in (positions, sites)]))
    located, marked = np.split(along, [len(positions)])
    placed = located >= 0
    counts = (sites.index[marked >= 0].nunique(), len(reference.markers), "marker")
    for count, total, noun in (counts, (int(placed.sum()), len(placed), "background CpG")):
        if not count:
            raise InputError(f"None of the {counted(total, noun)} has a known position. {_REMEDY}")
        if count < total:
            note(f"Left out {total - count:,} of {counted(total, noun)}, whose position is not known. {_REMEDY}")

    near = are_near(located, marked[marked >= 0], distance) & placed
    name = f"within {distance:,} bp of the markers of {reference.name}"
    kept = replace(hits, states=np.where(placed[:, None], hits.states, np.int8(UNTESTED)))
    return kept, Memberships.of_one(name, "permutation", hits.cpgs[near], reference.name), located


def _placed_with_markers(
    cpgs: pd.Index, reference: Reference, annotation: TableLike | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The positions of the CpGs, and by marker those of its sites, all in one build."""
    probes = markers = pd.Index(reference.markers)
    if reference.by_gene:
        note("Without --tss, a gene's TSS200 probes, or else those of its first exon, stand for its start.")
        own = promoter_probes()[promoter_probes()["gene"].isin(markers)]
        own = own[(own["region"] == TSS200) | (own.groupby("gene")["region"].transform("min") != TSS200)]
        probes, markers = own.index, pd.Index(own["gene"])
    if annotation is None:  # Apart, as the markers may be of another array.
        return places(cpgs), places(probes).set_axis(markers)
    both = places(cpgs.append(probes), annotation)
    return both[: len(cpgs)], both[len(cpgs) :].set_axis(markers)


def _placed_with_starts(
    cpgs: pd.Index, reference: Reference, annotation: TableLike | None, tss: TableLike, build: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    starts, stated = read_starts(tss)
    stated = stated or build
    if annotation is None and stated == "hg19":
        note("As --tss is in hg19, the positions are those of the 450K array in hg19.")
        positions = hg19_positions().reindex(cpgs)
    else:
        positions = places(cpgs, annotation)
        _check_builds(
            "--tss", stated, "the CpGs' positions", BUILD if annotation is None else build_of(positions) or build
        )
    return positions, starts[starts["gene"].isin(reference.markers)].set_index("gene")


def _check_builds(one: str, own: str | None, other: str, theirs: str | None, remedy: str = "") -> None:
    for name, build in ((one, own), (other, theirs)):
        if build is None:
            raise InputError(
                f"The genome build of {name} is not known, and builds must not be mixed. Give --build.{remedy}"
            )
    if own != theirs:
        raise InputError(
            f"{one} is on {own} and {other} on {theirs}, so their positions cannot be compared. Lift one over.{remedy}"
        )


def gwas_links(
    hits: Hits, gwas: TableLike, mqtl: TableLike, max_p: float | None, annotation: TableLike | None, build: str | None
) -> pd.DataFrame:
    """A row for each hit, trait and SNP where the trait's SNP is an mQTL of the hit."""
    rows, queries = np.nonzero(hits.states >= HYPER)
    wanted = pd.DataFrame(hits.query_labels()).iloc[queries].assign(cpg=hits.cpgs[rows].astype("str"))
    (qtls, qtl_build), (traits, trait_build) = read_mqtls(mqtl, pd.Index(wanted["cpg"])), read_gwas(gwas)
    key = "rs" if qtls["rs"].notna().any() and traits["rs"].notna().any() else "place"
    if key == "place":
        if qtls["place"].isna().all() or traits["place"].isna().all():
            raise InputError("The mQTL and GWAS tables need rs ids, or else positions, in both. Add them to one.")
        _check_builds(
            "the mQTL table", qtl_build or build, "the GWAS table", trait_build or build, " Or give rs ids in both."
        )
    if max_p is not None:
        qtls, traits = (table[~(table["p"] > max_p)] for table in (qtls, traits))
    qtls = qtls.dropna(subset=key)[["cpg", key, "p"]].rename(columns={"p": "mqtl_p"})
    traits = traits.reindex(columns=["snp", "trait", key, "p"]).rename(columns={"p": "gwas_p"})
    links = wanted.merge(qtls, on="cpg").merge(traits.astype({"trait": "str"}), on=key).drop(columns=key)
    # Many studies report one SNP; the strongest stands for them.
    keys = [*wanted, "snp", "trait"]
    links = links.groupby(keys, dropna=False, as_index=False)[["mqtl_p", "gwas_p"]].min()
    if links.empty:
        return links.assign(gene="")
    return links.join(annotate(hits.cpgs, annotation=annotation)["gene"], on="cpg")
