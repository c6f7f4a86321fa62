"""Whether cohorts, or cell types, have the same hits, in the same direction."""

from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.cpgs import locate
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names
from ctsdask.core.provenance import array_fingerprint
from ctsdask.core.result_names import default_name
from ctsdask.engine.blocks import map_each
from ctsdask.inputs.effects import SeveralEffects, common_name, open_effects
from ctsdask.inputs.hits import Hits, hits_of
from ctsdask.kernels.overlaps import HYPER, HYPO, TESTED, UNTESTED, binomial_p, contingency, count_pairs, fisher_p
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.enrichment.genome import TableLike
from ctsdask.methods.enrichment.neighbours import find_places
from ctsdask.methods.pooling.comparable import allowed, compare
from ctsdask.methods.pooling.stack import Stack
from ctsdask.methods.validation.regions import compare_regions
from ctsdask.methods.validation.results import make_validation

_BLOCK_VALUES = 2**22
_LAST = ("concordant", "concordance_p", "shared_regions", "expected_regions")
_REVERSED = np.array([UNTESTED, TESTED, HYPO, HYPER], np.int8)


def overlap(
    data: SeveralEffects,
    *,
    result: Names = None,
    cell_type: Names = None,
    fdr: float = SIGNIFICANT,
    allow: Names = None,
    classic: bool = False,
    annotation: TableLike | None = None,
) -> xr.Dataset:
    opened = list(open_effects(data, result, for_hits=True))
    stack = Stack(opened)
    # Cell types are matched by name, and nothing is pooled, so the panels may differ.
    signs, _ = compare(stack, [*allowed(allow), "panel"], None, None)
    cohorts = iter(zip(stack.cohorts, signs, strict=True))
    sides: list[tuple[str, str, str]] = []
    parts = []
    for effects in opened:
        hits = hits_of(effects, fdr, cell_type)
        same = hits.cpgs.equals(stack.cpgs.indexes["cpg"])
        rows = slice(None) if same else locate(stack.cpgs, hits.cpgs)
        for own in np.hsplit(hits.states, effects.sizes.get("cohort", 1)):
            cohort, sign = next(cohorts)
            # Beside cohorts with several levels, one with two has the term of the level that is not their baseline.
            levels = cohort.sampled.contrast if "term" in stack.labels else ()
            terms = hits.labels.get("term", [levels[int(sign < 0)] if len(levels) == 2 else ""])
            types = list(product(hits.labels.get("cell_type", [""]), terms))
            sides += [(cohort.name, *labels) for labels in types]
            parts.append(np.full((stack.cpgs.sizes["cpg"], len(types)), UNTESTED, np.int8))
            parts[-1][rows] = own if sign > 0 else _REVERSED[own]
    # The two of a pair differ in one thing only: the cohort, the cell type or the term.
    keys = np.array([(cohort, kind.casefold(), term.casefold()) for cohort, kind, term in sides])
    pairs = [(one, other) for one, other in combinations(range(len(sides)), 2) if (keys[one] != keys[other]).sum() == 1]
    if not pairs:
        raise InputError(
            "There is nothing to compare. Give several cohorts, or a result with several cell types; or add --in STORE."
        )

    states, step = np.hstack(parts), max(1, _BLOCK_VALUES // len(sides))
    blocks = [states[start : start + step] for start in range(0, len(states), step)]
    tested, among, both, signed = np.sum(map_each(count_pairs, blocks, label="validate"), axis=0).astype(np.intp)
    one, other = np.array(pairs).T
    cells = both[one, other], among[one, other], among[other, one], tested[one, other]
    values = contingency(*cells)
    values = {
        "hits_b" if name == "size" else "hits_a" if name == "hits" else name: array for name, array in values.items()
    }
    values["p"], values["concordant"] = fisher_p(*cells), (values["overlap"] + signed[one, other]) // 2
    values["concordance_p"] = binomial_p(values["concordant"], values["overlap"], 0.5)
    all_hits = Hits(stack.cpgs.indexes["cpg"], states, {})
    places = None if classic else find_places(all_hits, annotation, stack.cpgs, None)
    if places is not None:
        values |= compare_regions(places, states, pairs)
    values["p"] = np.where(values["background"] > 0, values["p"], np.nan)
    values["fdr"] = benjamini_hochberg(values["p"])
    values = {name: values[name] for name in sorted(values, key=_LAST.count)}

    labels = pd.DataFrame(sides, columns=["cohort", "cell_type", "term"])
    labels = labels.loc[:, labels.ne("").any()]
    coords = {
        f"{name}_{end}": ("pair", labels[name].to_numpy(object)[rows])
        for end, rows in (("a", one), ("b", other))
        for name in labels
    }
    inference = "classic" if places is None else "calibrated"
    parameters = {
        "of": [describe(each).name for each in opened],
        "sides": [list(side if side[2] else side[:2]) for side in sides],
        "fdr": fdr,
        "inference": inference,
    }
    inputs = {
        "effects": stack.fingerprints,
        "places": None if places is None else array_fingerprint(places),
    }
    named: dict[str, Any] = {
        "cohorts": [cohort.name for cohort in stack.cohorts],
        "fdr": None if fdr == SIGNIFICANT else fdr,
    }
    named |= {"cell_type": hits.chosen_labels(describe(effects)).get("cell_type"), "classic": places is None}
    variables = {name: ("pair", array) for name, array in values.items()}
    return make_validation(
        "overlap",
        variables,
        {"pair": np.arange(1, len(pairs) + 1), **coords},
        parameters,
        inputs,
        name=default_name(["overlap", common_name([cohort.about for cohort in stack.cohorts])], named),
        inference=inference,
    )
