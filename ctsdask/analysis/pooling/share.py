"""A site's summary: its effects, without anything about its people."""

import os
from typing import Any, Unpack

from ctsdask.analysis.inputs.effects import EffectsLike, one_effects
from ctsdask.engine.scheduler import RunOptions, running
from ctsdask.model.errors import InputError
from ctsdask.model.files import check_writable
from ctsdask.model.names import Names, as_list, choose
from ctsdask.readers.summaries import write_summary


def share(
    effects: EffectsLike,
    to: str | os.PathLike[str],
    *,
    result: str | None = None,
    keep: Names = None,
    **run: Unpack[RunOptions],
) -> dict[str, Any]:
    """Write the one file that ``meta`` needs of a cohort. Only a fixed list of fields can get into it.

    Parameters
    ----------
    effects, result
        A result of ``celldmc``, ``ewas`` or ``associate``; or a store, and the name of one in it.
    to
        A ``.parquet`` file.
    keep
        Columns of the sheet that have one value in the whole cohort, such as its brain region, to send along.

    Returns
    -------
    The file's header, which is all that it holds beside its labels and numbers.
    """
    if check_writable(to).suffix.lower() != ".parquet":
        raise InputError(f"A summary is a Parquet file, so end the name {to} in .parquet.")
    with running(**run):
        opened = one_effects(effects, result)
        if "outcome" not in opened.attrs:
            raise InputError(
                "share takes a result of celldmc, ewas or associate, or its store. A table can be sent as it is."
            )
        sampling = opened.attrs.get("sampling", {"cohorts": [], "groups": {}})
        groups = {}
        for label in map(str, opened.indexes.get("cohort", [""])):
            if group := sampling["groups"].get(label):
                names = [
                    choose(name, group["shared"], "column with one value in the cohort called")
                    for name in as_list(keep)
                ]
                groups[label] = group | {"shared": {name: group["shared"][name] for name in names}}
        return write_summary(opened.assign_attrs(sampling=sampling | {"groups": groups}), to)
