"""The jobs that bring a plan's cohorts in."""

import re
from pathlib import Path

import pandas as pd

from ctsdask.catalog.geo import ACCESSION
from ctsdask.core.choices import SCALES
from ctsdask.core.errors import CtsdaskError
from ctsdask.core.names import listing, suggestion
from ctsdask.files.cloud import is_url
from ctsdask.files.location import Location
from ctsdask.files.paths import absolute, exists, split_worksheet
from ctsdask.kinds.cohort import opened_sheet
from ctsdask.readers.samples.sheets import SheetCells, SheetOptions, without_hidden
from ctsdask.store.root import is_store, read_root
from ctsdask.store.sheet import read_sheet
from ctsdask.study.jobs import COHORT, INGEST, File, Job, JobId, Made
from ctsdask.study.plan import CohortEntry, Mistakes, Plan
from ctsdask.study.sheets import restated

_HAS_OWN_SHEET = r"\.(rda|rds|rdata)$|series_matrix"


def existing(plan: Plan, path: str, place: str, mistakes: Mistakes, others: list[str] | None = None) -> File:
    """A file that the plan names; a mistake if there is none. ``others`` are names that could have been meant."""
    located = plan.locate(path)
    if not is_url(located) and not exists(located):
        folder = Path(located).parent
        beside = [entry.name for entry in folder.iterdir() if entry != plan.source] if folder.is_dir() else []
        hint = suggestion(Path(path).name, others or sorted(beside)) if others or beside else ""
        mistakes.add(place, f"There is no {'such name, and no ' if others else ''}file {located}. {hint}")
    return File(located)


def cohort_jobs(
    plan: Plan, names: list[str], ingested: set[str], mistakes: Mistakes
) -> tuple[dict[JobId, Job], dict[str, pd.DataFrame]]:
    """The jobs that ingest and open these cohorts, and the sample sheets that can be known before any work.

    The files in ``ingested`` are already stored, so they may be gone.
    """
    jobs: dict[JobId, Job] = {}
    sheets = {}
    for name in names:
        entry, place, before = plan.cohorts[name], f"cohorts.{name}", len(mistakes.found)
        options = entry.ingest_options()
        source: File | Made
        if not entry.path:
            mistakes.add(place, "It needs a path: a matrix, a GEO series or a store.")
            continue
        if len(entry.path) == 1 and is_store(plan.locate(entry.path[0])):
            source = existing(plan, entry.path[0], f"{place}.path", mistakes)
            if options:
                mistakes.add(place, f"It is a store, so {listing(options)} cannot apply. Use 'ctsdask samples' on it.")
        else:
            job = _ingest_job(plan, entry, place, ingested, mistakes)
            # Cohorts that are parts of one file share its store.
            twin = next((other for other, made in jobs.items() if made == job), JobId(INGEST, name))
            jobs[twin], source = job, Made(twin)
        jobs[JobId(COHORT, name)] = Job(
            COHORT, source, entry.model_dump(include={"columns", "levels", "where", "tissue"})
        )
        sheet = _sheet(plan, entry, source) if len(mistakes.found) == before else None
        if sheet is not None:
            problems: list[str] = []
            sheets[name] = restated(sheet, entry, problems)
            for problem in problems:
                mistakes.add(place, problem)
    return jobs, sheets


def _ingest_job(plan: Plan, entry: CohortEntry, place: str, ingested: set[str], mistakes: Mistakes) -> Job:
    def matrix(path: str) -> File | str:
        if ACCESSION.fullmatch(path) and not Path(plan.locate(path)).exists():
            return path
        return (
            File(plan.locate(path))
            if absolute(split_worksheet(plan.locate(path))[0]) in ingested
            else existing(plan, path, f"{place}.path", mistakes)
        )

    options = entry.ingest_options()
    if entry.samples:
        options["samples"] = [existing(plan, path, f"{place}.samples", mistakes) for path in entry.samples]
    if entry.annotation:
        options["annotation"] = existing(plan, entry.annotation, f"{place}.annotation", mistakes)
    if entry.values and entry.values.casefold() not in SCALES:
        mistakes.add(f"{place}.values", suggestion(entry.values, list(SCALES)))
    paths = [matrix(path) for path in entry.path]
    return Job(INGEST, paths[0] if len(paths) == 1 else paths, options)


def _sheet(plan: Plan, entry: CohortEntry, source: File | Made) -> pd.DataFrame | None:
    """The cohort's sample sheet, if it can be read now. If it is faulty, the cohort fails when its turn comes."""
    try:
        if isinstance(source, File):
            location = Location.of(source.path)
            return opened_sheet(read_sheet(location, read_root(location)))
        if not entry.samples or any(ACCESSION.fullmatch(p) or re.search(_HAS_OWN_SHEET, p, re.I) for p in entry.path):
            return None
        cells = without_hidden(SheetCells.read([plan.locate(path) for path in entry.samples]).table)
        options = SheetOptions(entry.id_column, entry.age_column, entry.sex_column, entry.sex_codes)
        table = options.harmonise(cells)[0]
    except CtsdaskError:
        return None
    return opened_sheet(table)
