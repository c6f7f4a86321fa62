"""Human genes in hg38, and the Gene Ontology's sets of them. ``tools/import_genes.py`` makes the bundled tables."""

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ctsdask.core.arrays import Positions
from ctsdask.core.cpgs import arrow_ids, places_in
from ctsdask.kernels.runs import expand_runs

VERSION = "3.16"
"""The release of Bioconductor that the tables come from."""
CHROMOSOMES = (*map(str, range(1, 23)), "X", "Y")
PROMOTER = 1500
"""A gene's CpGs begin so many bp before its start, as in Illumina's manifests."""
FARTHEST = 100_000
"""A CpG that is in no gene is named after the nearest start within so many bp."""

_CHROMOSOME_SPAN = 2**33


def bundled(name: str) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(files(__package__).joinpath("data", f"{name}.parquet").read_bytes())).read()


@cache
def genes() -> pd.DataFrame:
    """``entrez``, ``symbol``, ``coding`` and ``aliases``. Elsewhere a gene is its row in this table."""
    table: pd.DataFrame = bundled("genes").to_pandas()
    return table


def find_genes(names: pd.Index) -> Positions:
    """The gene that each symbol, earlier symbol or Entrez id stands for, in any letter case; −1 if none."""
    known, rows = _names()
    found = places_in(known, names.str.strip().str.upper())
    return np.where(found >= 0, rows[found], -1)


@cache
def _names() -> tuple[pd.Index, Positions]:
    table = genes()
    aliases = table["aliases"][table["aliases"] != ""].str.split(" ").explode().astype("str")
    names = pd.concat([table["symbol"], table["entrez"].astype("str"), aliases]).str.upper()
    return pd.Index(names), names.index.to_numpy()


def genes_over(positions: pd.DataFrame) -> pd.DataFrame:
    """A row for each gene whose transcripts or promoters hold one of ``positions``, a table in hg38.

    ``row`` is that of ``positions``, and ``tss_distance`` is from the gene's nearest start, negative before it. Each
    position's genes come in order of preference: those that code for a protein, and then the nearest start.
    """
    places, spans = _along(positions["chromosome"], positions["position"]), _transcripts()
    order = np.argsort(places)
    forward, ascending = spans["forward"].to_numpy(), places[order]
    first = np.searchsorted(ascending, spans["start"] - PROMOTER * forward)
    counts = np.searchsorted(ascending, spans["end"] + PROMOTER * ~forward, side="right") - first
    span, along = expand_runs(first, counts)
    rows = order[along]
    gene, distance = spans["gene"].to_numpy()[span], _from_start(places[rows], span)
    best = np.argsort((2 * rows + ~genes()["coding"].to_numpy()[gene]) << 32 | np.abs(distance), kind="stable")
    pairs = pd.DataFrame({"row": rows[best], "gene": gene[best], "tss_distance": distance[best]})
    return pairs[~pd.Index(rows[best] * len(genes()) + gene[best]).duplicated()]


def nearest_genes(positions: pd.DataFrame) -> pd.DataFrame:
    """For each of ``positions``: the symbol of one ``gene``, its ``tss_distance``, and all the ``genes`` over it."""
    places, spans = _along(positions["chromosome"], positions["position"]), _transcripts()
    starts = spans["tss"].to_numpy()
    after = np.searchsorted(starts, places).clip(1, len(starts) - 1)
    span = after - (places - starts[after - 1] < starts[after] - places)
    gene, distance = spans["gene"].to_numpy()[span], _from_start(places, span)
    gene[np.abs(distance) > FARTHEST] = -1
    pairs = genes_over(positions)
    inside, symbols = pairs.drop_duplicates("row"), arrow_ids(genes()["symbol"]).take(pairs["gene"].to_numpy())
    lists = pa.LargeListArray.from_arrays(np.searchsorted(pairs["row"], np.arange(len(places) + 1)), symbols)
    gene[inside["row"]], distance[inside["row"]] = inside["gene"], inside["tss_distance"]
    columns = {
        "gene": genes()["symbol"].array.take(gene, allow_fill=True),
        "tss_distance": pd.arrays.IntegerArray(np.where(gene >= 0, distance, 0).astype(np.int32), gene < 0),
        "genes": pd.array(pc.binary_join(lists, pa.scalar(";", symbols.type)), "str"),
    }
    return pd.DataFrame(columns, positions.index)


@cache
def _transcripts() -> pd.DataFrame:
    """In the order of their starts, with all places on the line of ``_along``."""
    table = bundled("transcripts").to_pandas()
    start, end = (_along(table["chromosome"], table[side]) for side in ("start", "end"))
    gene, tss = np.searchsorted(genes()["entrez"], table["entrez"]), np.where(table["forward"], start, end)
    columns = {"gene": gene, "start": start, "end": end, "forward": table["forward"], "tss": tss}
    return pd.DataFrame(columns).sort_values("tss", kind="stable", ignore_index=True)


def _from_start(places: Positions, span: Positions) -> Positions:
    spans = _transcripts()
    return np.where(spans["forward"], 1, -1)[span] * (places - spans["tss"].to_numpy()[span])


def _along(chromosome: pd.Series, position: pd.Series) -> Positions:
    """One number for each place, on a line along which the chromosomes lie far apart. Unknown ones are negative."""
    number = np.where(position.isna(), -1, places_in(CHROMOSOMES, chromosome))
    return number * _CHROMOSOME_SPAN + position.fillna(0).to_numpy(np.int64)
