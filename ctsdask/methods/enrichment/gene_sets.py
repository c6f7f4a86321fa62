"""Sets of genes: the Gene Ontology's or a user's, and their test against hits."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import xarray as xr
from scipy.sparse import csr_array

from ctsdask.catalog.arrays import BUILD
from ctsdask.catalog.genes import bundled, find_genes, genes, nearest_genes
from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.cpgs import arrow_ids, places_in
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.core.provenance import array_fingerprint, fingerprint, ids_fingerprint
from ctsdask.inputs.annotation import PLACE, Manifest, given_annotation, published
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.gene_sets import biased_p, hit_chances
from ctsdask.kernels.overlaps import HYPER, TESTED, contingency, fisher_p
from ctsdask.methods.enrichment.genome import RUN_GAP, genome_places
from ctsdask.readers.probes import are_probes
from ctsdask.readers.sets import OF_GENES, Memberships

_NAMED_UNDER, _MOST_NAMED = 0.05, 50


@dataclass(frozen=True, eq=False)
class GeneSets:
    source: str
    names: pd.Index
    members: csr_array
    """set × gene, with the genes of ``catalog.genes``."""

    @cached_property
    def fingerprint(self) -> str:
        members = [array_fingerprint(each.astype(np.int32)) for each in (self.members.indices, self.members.indptr)]
        return fingerprint([self.source, ids_fingerprint(self.names), members])

    @cached_property
    def eligible(self) -> Mask:
        """The genes that code for a protein or are in a set. The others are too little studied to be in one."""
        return genes()["coding"].to_numpy() | (np.bincount(self.members.indices, minlength=len(genes())) > 0)


@cache
def gene_ontology() -> GeneSets:
    table = bundled("go")
    lists, terms = table["genes"].combine_chunks(), table.drop_columns("genes").to_pandas()
    members = np.ones(len(lists.values)), lists.values.to_numpy(), lists.offsets.to_numpy()
    names = terms["term"] + " (" + terms["ontology"] + ", " + terms["go_id"] + ")"
    return GeneSets("go", pd.Index(names), csr_array(members, shape=(len(terms), len(genes()))))


def as_gene_sets(part: Memberships) -> GeneSets | None:
    """The same sets, if their members are genes rather than CpGs."""
    if part.test != OF_GENES and (not len(part.cpgs) or are_probes(part.cpgs[:: len(part.cpgs) // 1000 + 1]).any()):
        return None
    coded = pc.dictionary_encode(part.cpgs)
    names = pd.Index(coded.dictionary, dtype="str")
    found = find_genes(names)
    if 2 * np.count_nonzero(found >= 0) <= len(names):
        if part.test != OF_GENES:
            return None
        raise InputError(
            f"The sets of {part.source} hold such as {listing(names[found < 0], 3)}, which are not CpG ids, symbols of "
            "human genes or Entrez ids. Give a GMT file of one of those."
        )
    if (unknown := names[found < 0]).size:
        note(
            f"{part.source}: left out {len(unknown):,} of {counted(len(names), 'name')}, which are of no gene with a "
            f"known place: {listing(unknown, 3)}."
        )
    gene = found[coded.indices.to_numpy()]
    pairs = part.sets[gene >= 0], gene[gene >= 0]
    members = csr_array((np.ones(len(pairs[0])), pairs), shape=(len(part.names), len(genes())))
    members.data[:] = 1  # A gene may be listed under two names.
    return GeneSets(part.source, pd.Index(part.names, dtype="str"), members)


@dataclass(frozen=True)
class GeneMap:
    """Which CpG is in which gene, with an entry for each pair, in the order of the genome."""

    rows: Positions
    genes: Positions
    places: Positions
    """Where a CpG's is not known, it lies far from all others."""

    @classmethod
    def of(
        cls, cpgs: pd.Index, annotated: xr.Dataset | None, annotation: Manifest | None, build: str | None
    ) -> "GeneMap":
        """By the genes that a manifest or a Dataset names; or else by the CpGs' positions in hg38."""
        own = given_annotation(cpgs if annotated is None or annotation is not None else annotated, annotation)
        if not own.index.equals(cpgs):
            own = own.reset_index(drop=True).reindex(places_in(own.index, cpgs)).set_axis(cpgs)
        missing = ""
        if "gene" not in own and set(PLACE) <= set(own) and build == BUILD:
            own["gene"] = nearest_genes(own)["genes"]
        elif not {*PLACE, "gene"} <= set(own):
            known = published(cpgs, [*PLACE, "genes"])
            own, missing = known.table.assign(gene=own.get("gene", known.table["genes"])), known.missing
        codes, lists = pd.factorize(own["gene"].fillna(""))
        names = pc.split_pattern_regex(arrow_ids(lists), "[;,]")
        gene = find_genes(pd.Index(names.flatten(), dtype="str"))
        pairs = pc.list_parent_indices(names).to_numpy()[gene >= 0], gene[gene >= 0]
        by_list = csr_array((np.ones(len(pairs[0]), bool), pairs), shape=(len(lists), len(genes())))
        if not by_list.nnz:
            raise InputError(
                "Sets of genes need to know the CpGs' genes. Give --annotation a manifest that names them, or one with "
                f"positions and --build hg38.\n{missing}".strip()
            )
        if missing:
            note(missing)
        places = genome_places(own)
        places = np.where(places >= 0, places, -2 * RUN_GAP * np.arange(1, len(places) + 1))
        order = np.argsort(places)
        by_cpg = by_list[codes[order]]
        rows = np.repeat(order, np.diff(by_cpg.indptr))
        return cls(rows, by_cpg.indices.astype(np.intp), places[rows])

    @property
    def fingerprint(self) -> str:
        return fingerprint([array_fingerprint(each) for each in (self.rows, self.genes, self.places)])

    def within(self, kept: Mask) -> "GeneMap":
        return GeneMap(self.rows[kept], self.genes[kept], self.places[kept])

    def probes(self) -> Floats:
        """By gene. A probe that is in several genes is shared out among them."""
        return np.bincount(self.genes, 1 / np.bincount(self.rows)[self.rows], len(genes())).astype(float)

    def runs(self) -> Floats:
        """By gene, the runs of neighbouring CpGs that reach it, each shared out likewise."""
        run = np.cumsum(np.diff(self.places, prepend=self.places[:1]) > RUN_GAP)
        run, gene = np.divmod(pd.unique(run * len(genes()) + self.genes), len(genes()))
        return np.bincount(gene, 1 / np.bincount(run)[run], len(genes())).astype(float)


def tested_genes(hits: Hits, sets: GeneSets, mapped: GeneMap, classic: bool) -> dict[str, np.ndarray]:
    """The variables of a result, each query × set."""
    mapped = mapped.within(sets.eligible[mapped.genes])
    queries, last = list[dict[str, np.ndarray]](), np.empty(0, bool)
    for states in hits.states[mapped.rows].T:
        if not queries or not np.array_equal(last, states >= TESTED):
            tested = mapped.within(last := states >= TESTED)
            probes, clusters = tested.probes(), tested.runs()
        queries.append(_one_query(sets, mapped.within(states >= HYPER).runs().clip(max=1), probes, clusters, classic))
    return {name: np.array([query[name] for query in queries]) for name in queries[0]}


def _one_query(sets: GeneSets, found: Floats, probes: Floats, clusters: Floats, classic: bool) -> dict[str, np.ndarray]:
    """``found`` is how far each gene counts as hit, from 0 to 1."""
    tested, chance = probes > 0, np.zeros(len(found))
    chance[tested] = 0 if classic else hit_chances(found[tested], probes[tested], clusters[tested])
    size, overlap, weighted, expected = (sets.members @ np.column_stack([tested, found > 0, found, chance])).T
    size, overlap = size.astype(np.intp), overlap.astype(np.intp)
    cells = overlap, np.full(len(size), np.count_nonzero(found)), size, np.full(len(size), np.count_nonzero(tested))
    values = contingency(*cells)
    if classic:
        values["p"] = fisher_p(*cells)
    else:
        p = biased_p(weighted, expected, size, found.sum(), int(tested.sum()))
        values |= {"p": p, "expected": expected, "weighted_overlap": weighted}
    return values | {"genes": _named(sets, found > 0, values["p"] < _NAMED_UNDER)}


def _named(sets: GeneSets, found: Mask, wanted: Mask) -> np.ndarray:
    """The symbols of the genes with hits in each of the ``wanted`` sets."""
    symbols = genes()["symbol"][found].sort_values()
    shared, names = sets.members[wanted][:, symbols.index.to_numpy()], symbols.to_numpy()
    shared.sort_indices()
    listed = np.full(len(wanted), np.nan, object)
    listed[wanted] = [
        ";".join(names[own[:_MOST_NAMED]]) + ";…" * (len(own) > _MOST_NAMED)
        for own in np.split(shared.indices, shared.indptr[1:])[:-1]
    ]
    return listed
