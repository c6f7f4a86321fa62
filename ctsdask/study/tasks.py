"""The heavy part of each job, which a worker can do. What it returns is small, and nothing is published yet."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name
from ctsdask.core.notes import collecting, current_notes
from ctsdask.core.provenance import column_fingerprint, fingerprint
from ctsdask.core.registry import Gives, analyses, resolve
from ctsdask.files.cloud import without_secrets
from ctsdask.files.paths import absolute, replacing
from ctsdask.inputs.samples import matching
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import plain_values, sample_sheet
from ctsdask.kinds.description import describe
from ctsdask.methods.save import staged
from ctsdask.store.cohort import open_cohort
from ctsdask.store.create import marking
from ctsdask.store.results import Staged, open_result
from ctsdask.study.jobs import File, Job, Made, substituted
from ctsdask.study.plan import CohortEntry
from ctsdask.study.sheets import INCLUDED, restated

Contents = dict[File | Made, Callable[[], Any]]
"""What opens each of a job's links."""


@dataclass(frozen=True)
class Analysed:
    state: dict[str, Any]
    """The job's summary, notes and any findings."""
    clock: Clock | None = None
    result: Staged | None = None
    table: bytes | Callable[[str], str] | None = None
    """A result that is not by CpG, as CSV. Hits can be many, so for them it is what a worker calls to write them."""


def analyse(function: Callable[..., Any], job: Job, contents: Contents, store: str, name: str) -> Analysed:
    """A result goes to ``store``, to be published there under ``name``."""
    with collecting(quiet=True):
        subject, options = _opened(job, contents)
        result, gives = function(subject, **options), analyses()[job.run].gives
        state = {"summary": resolve("report.text:printed")(job.run, result), "notes": current_notes()}
        if gives is Gives.FINDINGS:
            return Analysed(state | {"findings": [asdict(finding) for finding in result.findings]})
        if gives is Gives.CLOCK:
            return Analysed(state, clock=result)
        hits = partial(_write_hits, store, name) if resolve("report.hits:has_hits")(result) else None
        table = hits if "cpg" in next(iter(result.values())).dims else _as_csv(result)
        return Analysed(state, result=staged(result, store, name=name), table=table)


def ingest(job: Job, contents: Contents, to: str, name: str, made_from: str) -> list[str]:
    """Returns the notes."""
    with collecting(quiet=True), marking(made_from):
        subject, options = _opened(job, contents)
        resolve("methods.cohorts.ingest:write_store")(subject, to=to, name=name, **options)
        return current_notes()


def send(store: str, name: str, columns: list[str], to: str) -> None:
    effects = open_result(store, name)
    groups = describe(effects).sampling["groups"].values()
    keep = [column for column in columns if all(find_name(column, group["shared"]) for group in groups)]
    resolve("methods.pooling.share:share")(effects, to, keep=keep)


def survey(source: str | Path, name: str, entry: CohortEntry) -> tuple[dict[str, Any], pd.DataFrame]:
    """The state of a cohort's job, and its sample sheet in the plan's words."""
    cohort = open_cohort(source)
    sheet, describe_cohort = _planned_sheet(cohort, entry), resolve("methods.cohorts.contents:describe_cohort")
    included = (sheet[INCLUDED] == "yes").to_numpy()
    facts = describe_cohort(name, cohort, sheet, included, entry.tissue, entry.region, entry.role)
    columns = {str(label): column_fingerprint(column) for label, column in sheet.items()}
    key = fingerprint([describe(cohort).cohort_id, columns, entry.tissue])
    return {"key": key, "facts": facts, "source": without_secrets(absolute(source))}, sheet


def planned_cohort(source: str | Path, name: str, entry: CohortEntry, results: str | None) -> xr.Dataset:
    """With its sample sheet in the plan's words, and with any store of ``results`` in place of its own."""
    cohort = open_cohort(source)
    coords = {label: ("sample", plain_values(column)) for label, column in _planned_sheet(cohort, entry).items()}
    attrs = {"cohort": name, "store": results, "tissue": entry.tissue}
    return cohort.assign_coords(coords).assign_attrs({key: value for key, value in attrs.items() if value})


def _planned_sheet(cohort: xr.Dataset, entry: CohortEntry) -> pd.DataFrame:
    problems: list[str] = []
    sheet = restated(sample_sheet(cohort), entry, problems)
    if problems:
        raise InputError(" ".join(problems))
    included = matching(sheet, entry.where)[0]
    if not included.any():
        raise InputError("No sample meets all of its 'where'. Loosen it.")
    sheet[INCLUDED] = np.where(included, "yes", "no")
    return sheet


def _opened(job: Job, contents: Contents) -> Any:
    opened = {link: opener() for link, opener in contents.items()}
    return substituted([job.subject, job.options], opened.__getitem__)


def _write_hits(store: str, name: str, to: str) -> str:
    """Returns the file's checksum."""
    with replacing(to, name) as table:
        resolve("report.hits:write_hits")(open_result(store, name), table)
        with table.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _as_csv(result: xr.Dataset) -> bytes:
    with TemporaryDirectory() as folder:
        resolve("report.export:export")(result, table := Path(folder, "table.csv"))
        return table.read_bytes()
