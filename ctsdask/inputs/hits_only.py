"""Effects that a user has cut down to their hits. What is learned from those, or counted among them, is wrong."""

import numpy as np
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.engine.source import source_of
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.description import describe

_LEAST_CPGS, _LOOKED_AT = 10, 1000
_SMALL = 0.1  # A whole result has CpGs with no p under this.
_CUT = 1.5


def cpgs_tested(effects: xr.Dataset) -> int:
    """How many CpGs there are; or if they are only those with a small p, about how many they were chosen from.

    That is known since their FDRs still count all of those.
    """
    count = effects.sizes.get("cpg", 0)
    if count < _LEAST_CPGS or "p" not in effects or "fdr" not in effects or source_of(effects["p"]):
        return count
    pairs = [(p, fdr) for p, fdr in (("p", "fdr"), ("joint_p", "joint_fdr")) if p in effects and fdr in effects]

    def families(which: int, step: int = 1) -> np.ndarray:
        arrays = (effects[pair[which]].isel(cpg=slice(None, None, step)).transpose(..., "cpg") for pair in pairs)
        return np.vstack([array.values.reshape(-1, array.shape[-1]) for array in arrays]).astype(float)

    some = families(0, -(-count // _LOOKED_AT))
    if (np.fmin.reduce(some) > min(_SMALL, 0.5 / len(some))).any():
        return count
    own = np.array([benjamini_hochberg(np.ascontiguousarray(p)) for p in families(0)])
    telling = (own > 0) & (own < _SMALL) & ((given := families(1)) > 0)
    times = float(np.median(given[telling] / own[telling])) if telling.any() else 1
    return round(count * times) if times > _CUT else count


def refuse_hits_only(effects: xr.Dataset, analysis: str) -> None:
    if cpgs_tested(effects) > (count := effects.sizes.get("cpg", 0)):
        raise InputError(
            f"{describe(effects).known_as or 'The input'} has only the {counted(count, 'CpG')} with a small p, among "
            f"which {analysis} would take chance for a finding. Give it every CpG that was tested."
        )
