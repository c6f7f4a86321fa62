"""The clocks whose terms keep them out of the package. Their weights are downloaded on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from ctsdask.catalog.downloads import derived_table, fetch
from ctsdask.catalog.typical import blood_values
from ctsdask.kinds.clock_steps import LogLinear, QuantileNormalise


@dataclass(frozen=True)
class Downloaded:
    fields: dict[str, Any]
    """Those of the clock that are known without its file."""
    cpgs: int
    load: Callable[[], dict[str, Any]]
    """The other fields."""


def _pc_table(path: Path) -> pd.DataFrame:
    from ctsdask.readers.r import read_r_objects

    table = read_r_objects(path)["coefs"].reset_index(drop=True)
    return table.assign(blood=blood_values(table["Probe"].tolist()).to_numpy(float))


@cache
def _pc_columns() -> dict[str, list[Any]]:
    """The first row is the intercept."""
    return {name: column.to_numpy().tolist() for name, column in derived_table("PC-clocks.rda", 1, _pc_table).items()}


def _pc_weights(column: str) -> dict[str, Any]:
    table = _pc_columns()
    weights = {"intercept": table[column][0], "cpgs": table["Probe"][1:], "weights": table[column][1:]}
    return weights | {"fill": table["blood"][1:], "fill_tissue": "blood"}


def _pc_clock(column: str, original: str, tissues: list[str], **more: Any) -> Downloaded:
    fields = {
        "description": f"{original}, from principal components",
        "tissues": tissues,
        "array": "450K",
        "citation": "Higgins-Chen et al. 2022, Nature Aging, doi:10.1038/s43587-022-00248-2",
        "source": "Weights from dnaMethyAge, which has multiplied out the components. Tissues are those of the "
        "original clock. Fill values are typical of blood, from biolearn 0.9.1 (BSD-3-Clause). The array is the "
        "smallest that has all its CpGs.",
        "terms": "The weights are dnaMethyAge's, under the GPL-3; cite the paper.",
    }
    return Downloaded(fields | more, 78_464, partial(_pc_weights, column))


def _pace_weights() -> dict[str, Any]:
    from ctsdask.readers.r import read_r_objects

    model = read_r_objects(fetch("sysdata.rda"))["mPACE_Models"]
    weights, standard = (model[part]["DunedinPACE"] for part in ("model_weights", "gold_standard_means"))
    return {
        "input": QuantileNormalise(cpgs=standard.index.tolist(), means=standard.tolist()),
        "intercept": model["model_intercept"]["DunedinPACE"].item(),
        "cpgs": weights.index.tolist(),
        "weights": weights.tolist(),
    }


_PACE = {
    "description": "The pace of ageing",
    "target": "pace of ageing",
    "unit": "years a year",
    "is_age": False,
    "tissues": ["blood"],
    "array": "450K",
    "citation": "Belsky et al. 2022, eLife, doi:10.7554/eLife.73420",
    "source": "Weights, gold standard, tissue, array and terms from the authors' package, danbelsky/DunedinPACE.",
    "terms": "For research only, under the GPL-3. Commercial users must ask its licensee, TruDiagnostic.",
}

DOWNLOADED = {
    "pc-horvath2013": _pc_clock("PCHorvathS2013", "horvath2013", [], output=[LogLinear()]),
    "pc-horvath2018": _pc_clock(
        "PCHorvathS2018", "horvath2018", ["skin", "blood", "buccal", "saliva"], output=[LogLinear()]
    ),
    "pc-hannum": _pc_clock("PCHannumG2013", "hannum", ["blood"]),
    "pc-phenoage": _pc_clock("PCPhenoAge", "phenoage", ["blood"], target="phenotypic age"),
    "dunedinpace": Downloaded(_PACE, 173, _pace_weights),
}
