"""What a report is about: a store, or a study."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Mask
from ctsdask.inputs.columns import recorded_age
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.kinds.effects import with_chosen_dimensions
from ctsdask.methods.cohorts.check import check
from ctsdask.store.cohort import open_cohort
from ctsdask.store.location import StorePath
from ctsdask.store.overview import info
from ctsdask.store.results import open_result


@dataclass(frozen=True)
class Entry:
    analysis: str
    run: str
    """The function that made it."""
    cohort: str
    load: Callable[[], Any]
    """Results are opened one at a time, since each holds its list of CpGs."""
    notes: list[str]


@dataclass(frozen=True)
class Contents:
    title: str
    description: str
    cohorts: list[dict[str, Any]]
    """From ``describe_cohort``."""
    checks: dict[str, list[dict[str, Any]]]
    entries: list[Entry]
    failures: dict[str, str] = field(default_factory=dict)
    """Why something that should be in the report is not."""


def describe_cohort(
    name: str,
    cohort: xr.Dataset,
    sheet: pd.DataFrame,
    included: Mask,
    tissue: str | None = None,
    region: str | None = None,
    roles: Sequence[str] = (),
) -> dict[str, Any]:
    """A row of the table of cohorts."""
    ages = pd.Series(recorded_age(sheet)[included]).dropna()
    sex = sheet["sex"][included] if "sex" in sheet else pd.Series()
    known = sex[sex.isin(["female", "male"])]
    return {
        "cohort": name,
        "tissue": ", ".join(filter(None, [tissue or cohort.attrs.get("tissue"), region])),
        "role": ", ".join(roles),
        "CpGs": cohort.sizes["cpg"],
        "stored": len(sheet),
        "included": int(included.sum()),
        "with an age": len(ages),
        "age: median (range)": f"{ages.median():.0f} ({ages.min():.0f} to {ages.max():.0f})" if len(ages) else "",
        "female": f"{(known == 'female').mean():.0%}" if len(known) else "",
    }


def _opened(store: StorePath, name: str) -> xr.Dataset:
    return with_chosen_dimensions(open_result(store, name))


def _why_not_shown(store: StorePath, result: dict[str, Any]) -> str | None:
    if result["stale"]:
        return f"It is stale: {' and '.join(result['stale'])}. Run it again."
    saved = open_result(store, result["name"])
    needed = ["sample", "measure", "age_band", *["cohort"] * ("tau2" in saved), *["cpg"] * ("influence" in saved)]
    if any(not saved[name].ndim for name in needed if name in saved.coords):
        return "Only a slice of it was saved; 'ctsdask export' gives that."
    return None


def store_contents(store: StorePath, checked: bool) -> Contents:
    cohort, results = open_cohort(store), info(store)["results"]
    name, sheet = cohort.attrs["cohort"], sample_sheet(cohort)
    failures = {result["name"]: reason for result in results if (reason := _why_not_shown(store, result))}
    entries = [
        Entry(result["name"], made["function"], name, partial(_opened, store, result["name"]), made["notes"])
        for result in results
        if (made := result["provenance"]) and result["name"] not in failures
    ]
    has_beta = cohort.sizes["cpg"] > 0
    findings = check(cohort, quiet=True).findings if checked and has_beta else None
    return Contents(
        title=name,
        description="",
        cohorts=[describe_cohort(name, cohort, sheet, np.ones(len(sheet), dtype=bool))] * has_beta,
        checks={} if findings is None else {name: [asdict(finding) for finding in findings]},
        entries=entries,
        failures=failures,
    )
