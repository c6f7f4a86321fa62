"""The probes of Illumina's arrays in hg38, from the InfiniumAnnotation of Wanding Zhou's lab."""

import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from ctsdask.catalog import genes
from ctsdask.catalog.annotation import hg19_positions
from ctsdask.catalog.downloads import cached_table, checksums, fetch_path
from ctsdask.core.arrays import Mask
from ctsdask.core.notes import note
from ctsdask.readers.probes import plain_cpg_ids

BUILD = "hg38"
ISLANDS = {"Island": "island", "Shore": "shore", "Shelf": "shelf", "OpenSea": "open sea"}

_VERSION = 2
_HEADER = 17  # Each record of a .cm file starts with 8 bytes of magic, 1 for its kind, and 8 for its length.


@dataclass(frozen=True)
class Array:
    title: str
    folder: str
    probes: int


ARRAYS = {
    "450k": Array("450K", "HM450", 485_512),
    "epic": Array("EPIC", "EPIC", 866_553),
    "epicv2": Array("EPIC v2", "EPICv2", 937_690),
    "msa": Array("MSA", "MSA", 284_309),
}


def array_files(array: Array) -> dict[str, str]:
    """The SHA-256 of each of its published files, by ``OWNER/REPO/COMMIT/PATH``."""
    return {path: digest for path, digest in checksums("arrays.txt").items() if f"/{array.folder}/" in path}


@cache
def array_probes(array: Array) -> pd.DataFrame:
    """``chromosome, position, gene, tss_distance, island, state, masked`` and all the ``genes``, by plain CpG id."""
    return cached_table(cache_key(array), partial(_derive, array))


def cache_key(array: Array) -> str:
    sources = "".join(digest[:4] for digest in array_files(array).values())
    return f"{array.folder}-{sources}-{genes.VERSION}-{_VERSION}"


def _derive(array: Array) -> pd.DataFrame:
    """Row i of each file is the same probe, and only the ordering has the ids."""
    paths = {path: fetch_path(path, digest) for path, digest in array_files(array).items()}

    def file(part: str) -> Path:
        return next(local for path, local in paths.items() if part in path)

    if array.folder == "HM450":  # Its sorted CpGs come first, and we have their ids already.
        ids = hg19_positions().index.sort_values()
    else:
        ids = plain_cpg_ids(pd.read_csv(file(".ordering."), sep="\t", engine="pyarrow")["Probe_ID"])
    note(f"Reading the annotation of the {array.title} array; this is done once.")
    places = pd.read_csv(file(".coord."), sep="\t", engine="pyarrow")
    chromosome = places["CpG_chrm"].str.removeprefix("chr")
    placed = chromosome.isin([*genes.CHROMOSOMES, "M"])
    islands = _flags(file("/CGI."))
    island = np.select([islands[name] for name in ISLANDS], range(len(ISLANDS)), -1)
    columns = {
        "chromosome": chromosome.where(placed),
        "position": (places["CpG_beg"] + 1).where(placed).astype("Int32"),
        "island": pd.array(list(ISLANDS.values()), "str").take(island, allow_fill=True),
        "state": _states(file("/ChromHMM.")),
        "masked": _flags(file(".mask."))["M_general"],
        "quality": places["mapQ"].where(placed),
    }
    table = pd.DataFrame(columns).iloc[: len(ids)].set_axis(ids.rename("cpg"))
    # β is the mean of a CpG's replicate probes, so one that is unreliable spoils it.
    replicates = table[table.index.duplicated(keep=False)]
    table = table.iloc[np.argsort(-table["quality"].to_numpy(float), kind="stable")]
    table = table[~table.index.duplicated()].sort_index()
    table["masked"] = (table["masked"] | table.index.isin(replicates.index[replicates["masked"]])).astype("boolean")
    table = table.assign(**genes.nearest_genes(table))
    return table[["chromosome", "position", "gene", "tss_distance", "island", "state", "masked", "genes"]]


def _flags(path: Path) -> dict[str, Mask]:
    """The records of a .cm file that hold a bit for each probe, by the names in its index."""
    names = [line.split()[0] for line in path.with_name(f"{path.name}.idx").read_text().splitlines()]
    return dict(zip(names, _bit_records(gzip.decompress(path.read_bytes())), strict=True))


def _bit_records(content: bytes) -> Iterator[Mask]:
    start = _HEADER
    while start < len(content):
        count = int.from_bytes(content[start - 8 : start], "little")
        packed = np.frombuffer(content, np.uint8, (count + 7) // 8, start)
        yield np.unpackbits(packed, count=count, bitorder="little").view(bool)
        start += len(packed) + _HEADER


def _states(path: Path) -> pd.api.extensions.ExtensionArray:
    """A .cm file whose one record has names, the width of a code, and then runs of a code and a length."""
    names, _, rest = gzip.decompress(path.read_bytes())[_HEADER:].partition(b"\0\0")
    runs = np.frombuffer(rest[1:], [("code", f"<u{rest[0]}"), ("length", "<u2")])
    states = pd.array([None if name == "NA" else name for name in names.decode().split("\0")], "str")
    return states.take(np.repeat(runs["code"], runs["length"]))
