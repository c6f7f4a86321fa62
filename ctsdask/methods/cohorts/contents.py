"""What the report of a store is about, and the row that a cohort has in any report."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Mask
from ctsdask.files.location import StorePath
from ctsdask.inputs.columns import recorded_age
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import with_chosen_dimensions
from ctsdask.methods.cohorts.analyses import check
from ctsdask.report.html_page import Contents
from ctsdask.report.section import Entry
from ctsdask.store.cohort import open_cohort
from ctsdask.store.overview import info
from ctsdask.store.results import open_result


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
        "tissue": ", ".join(filter(None, [tissue or describe(cohort).tissue, region])),
        "role": ", ".join(roles),
        "CpGs": cohort.sizes["cpg"],
        "stored": len(sheet),
        "included": int(included.sum()),
        "with an age": len(ages),
        "age: median (range)": f"{ages.median():.0f} ({ages.min():.0f} to {ages.max():.0f})" if len(ages) else "",
        "female": f"{(known == 'female').mean():.0%}" if len(known) else "",
    }


def store_contents(store: StorePath, checked: bool) -> Contents:
    cohort, results = open_cohort(store), info(store)["results"]
    name, sheet = describe(cohort).cohort or "", sample_sheet(cohort)
    has_beta = cohort.sizes["cpg"] > 0
    entries = [_entry(store, result["name"], name, has_beta) for result in results if not result["stale"]]
    if checked and has_beta:
        found = check(cohort, quiet=True)
        entries.append(Entry("checks", check.__name__, name, lambda: found, []))
    return Contents(
        title=name,
        description="",
        cohorts=[describe_cohort(name, cohort, sheet, np.ones(len(sheet), dtype=bool))] if has_beta else [],
        entries=entries,
        sheets={name: partial(_sheet, store)} if has_beta else {},
        failures={
            result["name"]: f"It is stale: {' and '.join(result['stale'])}. Run it again."
            for result in results
            if result["stale"]
        },
    )


def _sheet(store: StorePath) -> pd.DataFrame:
    return sample_sheet(open_cohort(store))


def _entry(store: StorePath, name: str, cohort: str, has_beta: bool) -> Entry:
    """A slice that lacks what its analysis shows is given as of no analysis, and so gets a plain table."""
    about = describe(open_result(store, name))
    needed = {"sample", "measure", "age_band"}
    needed |= {"cohort"} if about.pooled else {"cpg"} if about.kind == "diagnostics" else set()
    notes = about.provenance.get("notes", [])
    if sliced := needed.intersection(about.chosen):
        return Entry(name, "", cohort, partial(_opened, store, name, sorted(sliced)), notes)
    source = partial(open_cohort, store) if has_beta and about.cohort != "pooled" else None
    return Entry(name, about.function or "", cohort, partial(_opened, store, name, []), notes, source)


def _opened(store: StorePath, name: str, sliced: list[str]) -> xr.Dataset:
    result = open_result(store, name)
    return with_chosen_dimensions(result.expand_dims(sliced) if sliced else result)
