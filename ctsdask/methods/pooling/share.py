"""A site's summary: its effects, without anything about its people."""

import os
from dataclasses import replace
from typing import Any

from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, choose, counted
from ctsdask.core.notes import note
from ctsdask.engine.scheduler import running
from ctsdask.engine.steps import as_step
from ctsdask.files.paths import check_writable
from ctsdask.inputs.effects import EffectsLike, one_effects
from ctsdask.kinds.description import Group, describe
from ctsdask.models.exposure import LEAST_PEOPLE
from ctsdask.readers.summaries import NUMBERS, write_summary


@as_step()
def share(
    effects: EffectsLike,
    to: str | os.PathLike[str],
    *,
    result: str | None = None,
    keep: Names = None,
    scheduler: Any = None,
    workers: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Write the one file that ``meta`` needs of a cohort. Only a fixed list of fields can get into it.

    A result that rests on fewer than 5 people at a level or in a group, or that one of them dominates, is refused.
    A CpG or clock at which missing values leave so few is sent blank.

    Parameters
    ----------
    effects, result
        A result of ``celldmc``, ``ewas`` or ``associate``; or a store, and the name of one in it.
    to
        A ``.parquet`` file.
    keep
        Columns of the sheet that have one value in the whole cohort, such as its brain region, to send along.
    scheduler, workers, quiet
        Where the work runs, and whether it shows progress and notes; see ``running``.

    Returns
    -------
    The file's header, which is all that it holds beside its labels and numbers.

    Examples
    --------
    >>> effects = cts.ewas(cts.simulate(500, 100), phenotype="age")
    >>> cts.share(effects, "summary.parquet")["about"]["samples"]
    100
    """
    if check_writable(to).suffix.lower() != ".parquet":
        raise InputError(f"A summary is a Parquet file, so end the name {to} in .parquet.")
    with running(scheduler, workers, quiet):
        opened = one_effects(effects, result)
        about = describe(opened)
        if not about.outcome:
            raise InputError(
                "share takes a result of celldmc, ewas or associate, or its store. A table can be sent as it is."
            )
        if about.pooled:
            raise InputError("A pooled result has nothing of single people. Send the table that --out writes.")
        groups = {}
        for label in map(str, opened.indexes.get("cohort", [""])):
            group = about.sampling.get("groups", {}).get(label, {})
            _check_private(group, label)
            names = [
                choose(name, group["shared"], "column with one value in the cohort called") for name in as_list(keep)
            ]
            groups[label] = group | {"shared": {name: group["shared"][name] for name in names}}
        if "too_few" in opened:
            hidden = opened["too_few"].compute() > 0
            opened = opened.assign({name: opened[name].where(~hidden) for name in NUMBERS if name in opened})
            note(f"Sent blank, as missing values leave too few people: {counted(int(hidden.sum()), 'row')}.")
        return write_summary(opened, replace(about, sampling=about.sampling | {"groups": groups}), to)


def _check_private(group: Group, label: str) -> None:
    """Refuse a test of too few people. With one case, an estimate is that person's β less the controls' mean."""
    subject = f"The test in {label!r}" if label else "This test"
    if "fewest" not in group:
        raise InputError(f"{subject} does not say how many people it rests on. Run it again, and share that result.")
    if group["fewest"] < LEAST_PEOPLE:
        people = "1 person" if group["fewest"] == 1 else f"{group['fewest']} people"
        raise InputError(
            f"{subject} compares only {people} with the rest, so its estimates would disclose their values. "
            f"Sharing takes {LEAST_PEOPLE} people at each level, in each group. Leave small groups out with --where."
        )
    if group["dominated"]:
        raise InputError(
            f"{subject} has an estimate that rests mostly on one person, and would disclose their values. Merge "
            "rare cell types with --merge, or leave out the sample with an extreme phenotype."
        )
