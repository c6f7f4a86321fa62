"""Enrichment that needs places on the genome: nearness to markers, and links through mQTLs to GWAS hits."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ctsdask.catalog.annotation import GENOME_BUILD, TSS200, probe_genes, probe_positions, promoter_probes
from ctsdask.catalog.references import Reference
from ctsdask.core.arrays import Positions
from ctsdask.core.cpgs import places_in
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.overlaps import HYPER, UNTESTED, are_near
from ctsdask.readers.annotation import read_annotation
from ctsdask.readers.sets import Memberships
from ctsdask.readers.variants import read_gwas, read_mqtls, read_starts

TableLike: TypeAlias = FilePath | pd.DataFrame

_CHROMOSOME_SPAN = 2**33


def known_positions(annotation: TableLike | None) -> pd.DataFrame:
    """The CpGs' positions in a manifest, or else on the 450K array."""
    if annotation is None:
        return probe_positions()
    positions = read_annotation(annotation)[0]
    if not {"chromosome", "position"} <= set(positions):
        raise InputError("--annotation needs each probe's chromosome and position. Give the array's manifest.")
    return positions.dropna(subset=["chromosome", "position"])


def genome_places(positions: pd.DataFrame) -> Positions:
    """One number for each, on a line along which the chromosomes lie far apart."""
    return pd.factorize(positions["chromosome"])[0] * _CHROMOSOME_SPAN + positions["position"].to_numpy(np.int64)


def near_markers(
    hits: Hits,
    reference: Reference,
    distance: int,
    annotation: TableLike | None,
    tss: TableLike | None,
    build: str | None,
) -> tuple[Hits, Memberships, Positions]:
    """The query on the CpGs that have a position; the set of all that lie near a marker; and their places, or −1."""
    positions, markers = known_positions(annotation), reference.markers
    if tss is not None and not reference.by_gene:
        raise InputError(f"--tss places genes, and the markers of {reference.name} are CpGs. Leave it out.")
    if tss is not None:
        starts, stated = read_starts(tss)
        _check_builds(
            "--tss",
            stated or build,
            "the CpGs' positions",
            _build_of(positions) if annotation is not None else GENOME_BUILD,
        )
        sites = starts[starts["gene"].isin(markers)]
        found = sites["gene"].nunique()
    elif reference.by_gene:
        note("Without --tss, a gene's TSS200 probes, or else those of its first exon, stand for its start.")
        probes = promoter_probes().join(positions[["chromosome", "position"]], how="inner")
        probes = probes[probes["gene"].isin(markers)]
        sites = probes[(probes["region"] == TSS200) | (probes.groupby("gene")["region"].transform("min") != TSS200)]
        found = sites["gene"].nunique()
    else:
        rows = places_in(positions.index, markers)
        sites = positions.iloc[rows[rows >= 0]]
        found = len(sites)
    rows = places_in(positions.index, hits.cpgs)
    remedy = "The built-in positions are of the 450K array; --annotation takes your array's manifest."
    for count, total, noun in ((found, len(markers), "marker"), (int((rows >= 0).sum()), len(rows), "background CpG")):
        if not count:
            raise InputError(f"None of the {counted(total, noun)} has a known position. {remedy}")
        if count < total:
            note(f"Left out {total - count:,} of {counted(total, noun)}, whose position is not known. {remedy}")

    places = genome_places(pd.concat([table[["chromosome", "position"]] for table in (positions, sites)]))
    near = are_near(places[rows], places[len(positions) :], distance) & (rows >= 0)
    name = f"within {distance:,} bp of the markers of {reference.name}"
    placed = replace(hits, states=np.where((rows >= 0)[:, None], hits.states, np.int8(UNTESTED)))
    members = Memberships.of_one(name, "permutation", hits.cpgs[near], reference.name)
    return placed, members, np.where(rows >= 0, places[rows], -1)


def _build_of(positions: pd.DataFrame) -> str | None:
    """A manifest's genome build, by whether it puts the 450K probes where hg19 does. Illumina uses two builds."""
    known = probe_positions()
    rows = places_in(known.index, positions.index)
    if not (rows >= 0).any():
        return None
    gaps = positions["position"].to_numpy()[rows >= 0] - known["position"].to_numpy()[rows[rows >= 0]]
    return GENOME_BUILD if (np.abs(gaps) <= 2).mean() > 0.9 else "hg38"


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
    return links.join(_genes(annotation), on="cpg") if len(links) else links.assign(gene="")


def _genes(annotation: TableLike | None) -> Any:
    table = probe_genes() if annotation is None else read_annotation(annotation)[0]
    return table.reindex(columns=["gene"])
