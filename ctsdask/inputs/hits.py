"""The hits of a result by CpG, and what was tested beside them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.choices import DIRECTIONS
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, choose
from ctsdask.kernels.overlaps import HYPER, HYPO, TESTED, UNTESTED
from ctsdask.kernels.tails import benjamini_hochberg, t_test_p
from ctsdask.kinds.description import Description, describe

_STATES = {"hyper": (HYPER,), "hypo": (HYPO,), "both": (HYPER, HYPO)}


@dataclass(frozen=True)
class Hits:
    cpgs: pd.Index
    states: np.ndarray
    """cpg × query, as ``kernels.overlaps`` codes them. The queries are the combinations of ``labels``."""
    labels: dict[str, list[str]]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels.values()))

    def query_labels(self) -> list[dict[str, str]]:
        return [
            {dim: names[at] for (dim, names), at in zip(self.labels.items(), index, strict=True)}
            for index in np.ndindex(self.shape)
        ]

    def chosen_labels(self, of: Description) -> dict[str, list[str]]:
        """For default names: the labels, where they are not simply all that the result was made with."""
        whole = {"cell_type": list(of.panel), "cohort": list(of.sampling.get("groups", {}))}
        whole["term"] = list(of.terms) if len(of.terms) > 1 else []
        return {dim: names for dim, names in self.labels.items() if names != whole.get(dim)}

    def by_direction(self, directions: Names) -> "Hits":
        """These hits with a query for each direction, in which those of the other sign count as merely tested."""
        names = list(dict.fromkeys(choose(name, DIRECTIONS, "direction") for name in as_list(directions)))
        if not names:
            return self
        codes = np.array(
            [[s if s <= TESTED or s in _STATES[name] else TESTED for name in names] for s in range(4)], np.int8
        )
        return Hits(self.cpgs, codes[self.states].reshape(len(self.cpgs), -1), self.labels | {"direction": names})


def hits_of(effects: xr.Dataset, fdr: float, cell_types: Names = None) -> Hits:
    """For each cohort, cell type and term of ``effects``, the CpGs whose FDR is under ``fdr``."""
    if not 0 < fdr <= 1:
        raise InputError(f"--fdr must be above 0 and at most 1, not {fdr}.")
    about = describe(effects)
    name = about.known_as or "The result"
    if "cpg" not in effects["estimate"].dims:
        raise InputError(f"{name!r} is not by CpG, so it has no hits. Give a result of celldmc, ewas or their meta.")
    if cell_types is not None:
        types = effects.indexes.get("cell_type", [])
        effects = effects.sel(
            cell_type=list(dict.fromkeys(choose(each, types, "cell type") for each in as_list(cell_types)))
        )
    if not about.saved and effects.indexes["cpg"].has_duplicates:
        raise InputError(f"{name!r} has CpGs more than once. Keep one of each: drop_duplicates('cpg').")
    dims = sorted((str(dim) for dim in effects["estimate"].dims if dim != "cpg"), key=lambda dim: dim != "cohort")
    sizes = {dim: effects.sizes[dim] for dim in ("cpg", *dims)}

    def table(variable: str) -> Floats:
        return effects[variable].variable.set_dims(sizes).values.reshape(sizes["cpg"], -1)

    estimate = table("estimate")
    if "fdr" in effects:
        adjusted = table("fdr")
    else:
        df: Any = table("df") if "df" in effects else np.full(estimate.shape, np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            p = table("p") if "p" in effects else t_test_p((estimate / table("se")).ravel(), df.ravel())
        adjusted = np.apply_along_axis(benjamini_hochberg, 0, p.reshape(estimate.shape))
    states = np.where(np.isnan(adjusted) | np.isnan(estimate), np.int8(UNTESTED), np.int8(TESTED))
    hit = (adjusted < fdr) & (states == TESTED)
    states[hit] = np.where(estimate[hit] > 0, HYPER, HYPO)
    return Hits(effects.indexes["cpg"], states, {dim: list(map(str, effects.indexes[dim])) for dim in dims})
