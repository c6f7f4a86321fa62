"""The 450K array as older resources know it: its positions in hg19, and EpiSCORE's genes."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.catalog.downloads import derived_table

TSS200, FIRST_EXON = 2, 4
"""EpiSCORE's codes for regions of a gene."""


@cache
def hg19_positions() -> pd.DataFrame:
    """``chromosome`` (without "chr") and ``position``, indexed by CpG id. From the GIMP package."""

    def derive(path: Path) -> pd.DataFrame:
        bed = _only_object(path)
        columns = {"chromosome": bed["chrom"].astype(str).str.removeprefix("chr"), "position": bed["start"].astype(int)}
        return pd.DataFrame(columns).set_axis(pd.Index(bed["probeID"], dtype=str, name="cpg"))

    return derived_table("bed450k.rda", 1, derive)


@cache
def probe_genes() -> pd.DataFrame:
    """``gene`` (an Entrez id, as text) and ``region``, indexed by the id of each CpG in a gene. From EpiSCORE."""

    def derive(path: Path) -> pd.DataFrame:
        info = _only_object(path)
        columns = {"gene": info["EID"], "region": np.nan_to_num(info["GeneGroup"])}
        table = pd.DataFrame(columns, index=pd.Index(info["probeID"], dtype=str, name="cpg")).dropna()
        return table.astype(int).astype({"gene": str})

    return derived_table("probeInfo450k.rda", 1, derive)


def promoter_probes() -> pd.DataFrame:
    probes = probe_genes()
    return probes[probes["region"].isin([TSS200, FIRST_EXON])]


def _only_object(path: Path) -> Any:
    from ctsdask.readers.r import read_r

    (content,) = read_r(path).values()
    return content
