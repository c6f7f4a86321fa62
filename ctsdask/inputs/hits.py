"""The hits of a result by CpG, and what was tested beside them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.choices import DIRECTIONS
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, choose
from ctsdask.kernels.overlaps import HYPER, HYPO, TESTED, UNTESTED
from ctsdask.kernels.tails import fdr_by_column, t_test_p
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


def chosen_tests(effects: xr.Dataset, fdr: float, cell_types: Names, sought: str) -> xr.Dataset:
    """``effects`` in these cell types, or in all, once it is sure that they can have the ``sought`` at that FDR."""
    if not 0 < fdr <= 1:
        raise InputError(f"--fdr must be above 0 and at most 1, not {fdr}.")
    if "cpg" not in effects["estimate"].dims:
        name = describe(effects).known_as or "The result"
        raise InputError(
            f"{name!r} is not by CpG, so it has no {sought}. Give a result of celldmc, ewas or their meta."
        )
    types = [choose(each, effects.indexes.get("cell_type", []), "cell type") for each in as_list(cell_types)]
    return effects.sel(cell_type=list(dict.fromkeys(types))) if types else effects


def as_table(effects: xr.Dataset, variable: str, sizes: dict[str, int]) -> Floats:
    """cpg × every combination of the other dimensions of ``sizes``."""
    return effects[variable].variable.set_dims(sizes).values.reshape(sizes["cpg"], -1)


def p_values(effects: xr.Dataset, sizes: dict[str, int]) -> Floats:
    """As a table. Effects that came without any get those of a t test, or without ``df`` of a z test."""
    if "p" in effects:
        return as_table(effects, "p", sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = as_table(effects, "estimate", sizes) / as_table(effects, "se", sizes)
        df = as_table(effects, "df", sizes) if "df" in effects else np.full(t.shape, np.inf)
        return t_test_p(t.ravel(), df.ravel()).reshape(t.shape)


def hits_of(effects: xr.Dataset, fdr: float, cell_types: Names = None) -> Hits:
    """For each cohort, cell type and term of ``effects``, the CpGs whose FDR is under ``fdr``."""
    effects, about = chosen_tests(effects, fdr, cell_types, "hits"), describe(effects)
    name = about.known_as or "The result"
    if not about.saved and effects.indexes["cpg"].has_duplicates:
        raise InputError(f"{name!r} has CpGs more than once. Keep one of each: drop_duplicates('cpg').")
    dims = sorted((str(dim) for dim in effects["estimate"].dims if dim != "cpg"), key=lambda dim: dim != "cohort")
    sizes = {dim: effects.sizes[dim] for dim in ("cpg", *dims)}
    estimate = as_table(effects, "estimate", sizes)
    adjusted = as_table(effects, "fdr", sizes) if "fdr" in effects else fdr_by_column(p_values(effects, sizes))
    states = np.where(np.isnan(adjusted) | np.isnan(estimate), np.int8(UNTESTED), np.int8(TESTED))
    hit = (adjusted < fdr) & (states == TESTED)
    states[hit] = np.where(estimate[hit] > 0, HYPER, HYPO)
    return Hits(effects.indexes["cpg"], states, {dim: list(map(str, effects.indexes[dim])) for dim in dims})
