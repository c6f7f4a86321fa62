"""The bundled scores of traits and proteins. They come in families, which share one table of weights."""

from functools import cache
from importlib.resources import as_file, files
from typing import Any

import pandas as pd

FAMILIES: dict[str, dict[str, Any]] = {
    "mccartney": {
        "description": "Lifestyle and body measures",
        "citation": "McCartney et al. 2018, Genome Biology, doi:10.1186/s13059-018-1514-1",
        "source": "Weights from omniage 0.99.5 (MIT). Fill values are typical of blood, from biolearn 0.9.1 "
        "(BSD-3-Clause). Tissue from the paper. The array is the smallest that has all its CpGs.",
        "terms": "Published openly; cite the paper.",
        "fill_tissue": "blood",
    },
    "gadd": {
        "description": "Plasma proteins (EpiScores)",
        "citation": "Gadd et al. 2022, eLife, doi:10.7554/eLife.71802",
        "source": "Weights, and the training means that fill, from omniage 0.99.5 (MIT). Tissue and terms from the "
        "authors' repository, DanniGadd/EpiScores-for-protein-levels. The array is the smallest that has all its CpGs.",
        "terms": "Under the MIT licence; cite the paper.",
    },
}
"""A score's name starts with that of its family."""


@cache
def _table() -> pd.DataFrame:
    with as_file(files(__package__) / "data" / "traits.parquet") as file:
        return pd.read_parquet(file).set_index("clock")


@cache
def trait_names() -> tuple[str, ...]:
    return tuple(_table().index.unique())


def trait_fields(name: str) -> dict[str, Any]:
    """All the fields of the score's ``Clock``."""
    rows = _table().loc[[name]]
    fill = [None if pd.isna(value) else value for value in rows["fill"]]
    own = {"target": rows["target"].iloc[0], "cpgs": rows["cpg"].tolist(), "weights": rows["weight"].tolist()}
    return (
        FAMILIES[name.partition("-")[0]] | own | {"is_age": False, "tissues": ["blood"], "array": "450K", "fill": fill}
    )
