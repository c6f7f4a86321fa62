"""Merging cell types by summing their fractions."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, choose, find_name, listing
from ctsdask.core.provenance import provenance
from ctsdask.core.result_names import default_name
from ctsdask.kinds.description import describe, plain_attributes
from ctsdask.kinds.variables import described
from ctsdask.methods.cell_types.analyses import Merge


def merge_types(fractions: xr.Dataset, merge: Merge) -> xr.Dataset:
    """Fractions from ``deconvolve`` with some cell types summed, as in ``merge="t=cd4t+cd8t"``.

    Parameters
    ----------
    fractions
        A result of ``deconvolve``.
    merge
        ``"NEW=A+B"``, several of those, or ``{"NEW": ["A", "B"]}``.

    Examples
    --------
    >>> cohort = cts.simulate(500, 40)
    >>> fractions = cts.deconvolve(cohort, reference=cts.true_reference(cohort))
    >>> list(cts.merge_types(fractions, "other=glial+endothelial_stromal").indexes["cell_type"])
    ['neuronal', 'other']
    """
    table = fractions["fraction"].transpose("sample", "cell_type").to_pandas()
    merges = merges_of(merge, list(table))
    summed = merged(table, merges)
    result = fractions.drop_dims("cell_type").assign_coords(cell_type=list(summed))
    result["fraction"] = ("sample", "cell_type"), summed.to_numpy(), fractions["fraction"].attrs
    if "unmerged_fraction" not in result:
        result = result.assign_coords(unmerged_type=list(table))
        result = result.assign(described({"unmerged_fraction": (("sample", "unmerged_type"), table.to_numpy())}))
    before = describe(fractions)
    result.attrs = (
        plain_attributes(fractions)
        | replace(
            before,
            name=default_name([before.name or "fractions"], {"merge": merges}),
            provenance=provenance("merge_types", {"merge": merges}, before.inputs | {"fractions": before.fingerprint}),
            recipe={**before.recipe, "merge": merges} if before.recipe and "merge" not in before.recipe else {},
            saved={},
        ).to_attrs()
    )
    return result


def merges_of(merge: Merge, types: list[str]) -> dict[str, list[str]]:
    """``{new: parts}``, with the parts spelt as in ``types``."""
    if not isinstance(merge, Mapping):
        rules = as_list(merge) if isinstance(merge, str) else [rule for item in merge or [] for rule in as_list(item)]
        merge = dict(_rule(rule, types) for rule in rules)
        if len(merge) < len(rules):
            raise InputError(f"Two of the merges {listing(rules)} have the same name. Write them as one.")
    merges = {
        new: [choose(part, types, "cell type") for part in (_parts(parts, types) if isinstance(parts, str) else parts)]
        for new, parts in merge.items()
    }
    parts = pd.Index([part for parts in merges.values() for part in parts])
    if parts.has_duplicates:
        raise InputError(f"{listing(parts[parts.duplicated()])} can be merged only once. Take it out of one merge.")
    for new in merges:
        if find_name(new, [name for name in types if name not in parts]):
            raise InputError(f"There is already a type {new!r}. Add it to the sum, or choose another name.")
    return merges


def merged(table: pd.DataFrame, merges: Mapping[str, list[str]]) -> pd.DataFrame:
    """The fractions with types summed. Each sum takes the place of its first part."""
    if not merges:
        return table
    target = {part: new for new, parts in merges.items() for part in parts}
    groups: dict[str, list[str]] = {}
    for name in table:
        groups.setdefault(target.get(name, name), []).append(name)
    if len(groups) < 2:
        raise InputError("Merging all cell types leaves nothing to tell apart. Keep at least two.")
    return pd.DataFrame({name: table[parts].sum(axis=1, skipna=False) for name, parts in groups.items()})


def _rule(rule: str, types: list[str]) -> tuple[str, list[str]]:
    new, _, parts = (text.strip() for text in rule.partition("="))
    if not (new and parts):
        raise InputError(f"Cannot read the merge {rule!r}. Write NEW=A+B, with types from {listing(types, 14)}.")
    return new, _parts(parts, types)


def _parts(text: str, types: list[str]) -> list[str]:
    """Split at plus signs, but not at those inside a type's name, as in ``CD4+ T+CD8+ T``."""
    pieces, parts = text.split("+"), []
    while pieces:
        fits = [size for size in range(1, len(pieces) + 1) if find_name("+".join(pieces[:size]), types)]
        size = max(fits, default=1)
        parts.append("+".join(pieces[:size]).strip())
        pieces = pieces[size:]
    return parts
