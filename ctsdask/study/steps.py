"""The table of steps. Each opens a cohort, calls one public function, and saves what it returns."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import xarray as xr

from ctsdask.analysis.save import check_name, save
from ctsdask.model.errors import StoreError
from ctsdask.model.notes import note
from ctsdask.store.cohort import open_cohort
from ctsdask.store.location import StorePath


@dataclass(frozen=True)
class Step:
    """Each field is ``module:function``, imported only when the step runs."""

    function: str
    summary: str


STEPS = {
    "deconvolve": Step("analysis.deconvolve:deconvolve", "report.summary:fractions_summary"),
    "celldmc": Step("analysis.celldmc:celldmc", "report.summary:hits_summary"),
    "ewas": Step("analysis.ewas:ewas", "report.summary:hits_summary"),
    "predict": Step("analysis.predict:predict", "report.summary:ages_summary"),
    "accel": Step("analysis.accel:accel", "report.clock_summaries:acceleration_summary"),
    "associate": Step("analysis.associate:associate", "report.summary:associations_summary"),
    "diagnose": Step("analysis.diagnose:diagnose", "report.clock_summaries:diagnostics_summary"),
}


@dataclass(frozen=True)
class Outcome:
    result: xr.Dataset
    summary: str


def resolve(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(import_module(f"ctsdask.{module}"), name)


def run_step(
    step: str,
    store: StorePath,
    *,
    name: str | None = None,
    out: str | os.PathLike[str] | None = None,
    save_to: StorePath | None = None,
    **options: Any,
) -> Outcome:
    """Run ``step`` on the cohort in ``store``, save the result there or in ``save_to``, and write any table ``out``."""
    if name is not None:
        check_name(name)
    if out is not None:
        from ctsdask.report import tables

        tables.table_format(out)
    result = resolve(STEPS[step].function)(open_cohort(store), **options)
    lines = [resolve(STEPS[step].summary)(result)]
    try:
        lines.append(f"Saved as {save(result, save_to or store, name=name, create=True)}.")
    except StoreError as error:
        if out is None:
            raise StoreError(f"{error}\nTo put the result elsewhere, add --out FILE or --save-to STORE.") from error
        note(f"The result is not saved in the store. {error}")
    if out is not None:
        tables.write_frames(tables.result_frames(result), out)
        lines.append(f"Wrote {out}.")
    return Outcome(result, "\n".join(lines))
