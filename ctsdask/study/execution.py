"""Doing one job, unless what it gave last time still holds."""

import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.analysis.cohorts.ingest import ingest
from ctsdask.analysis.inputs.samples import matching
from ctsdask.analysis.save import save
from ctsdask.catalog.clocks import load_clock
from ctsdask.model.clock import Clock
from ctsdask.model.cloud import is_url
from ctsdask.model.cohort import plain_values, sample_sheet
from ctsdask.model.errors import CtsdaskError, InputError
from ctsdask.model.files import is_file
from ctsdask.model.notes import collecting, current_notes
from ctsdask.model.provenance import column_fingerprint, fingerprint
from ctsdask.model.version import __version__
from ctsdask.report.contents import describe_cohort
from ctsdask.report.export import export
from ctsdask.store.cohort import open_cohort
from ctsdask.store.create import create_results_store
from ctsdask.store.location import Location
from ctsdask.store.records import current_records
from ctsdask.store.removal import remove
from ctsdask.store.results import open_result
from ctsdask.study.folder import StudyFolder
from ctsdask.study.jobs import COHORT, INGEST, RECEIVE, File, Job, JobId, Made, substituted
from ctsdask.study.plan import POOLED, Plan
from ctsdask.study.sheets import INCLUDED, restated
from ctsdask.study.steps import STEPS


@dataclass
class Execution:
    plan: Plan
    jobs: dict[JobId, Job]
    folder: StudyFolder
    dry: bool
    """Only find out what would be done."""
    keys: dict[JobId, str] = field(default_factory=dict)
    """The fingerprint of all that went into each job so far."""
    cohorts: dict[str, xr.Dataset] = field(default_factory=dict)
    """With their sheets in the plan's words."""
    _pooled: threading.Lock = field(default_factory=threading.Lock)

    def bring_up_to_date(self, key: JobId) -> tuple[bool, dict[str, Any]]:
        """Whether there was work to do, and the job's state."""
        job, state = self.jobs[key], self.folder.state(key)
        if job.run == COHORT:
            return False, self._open_cohort(key, job, state)
        if self.dry and not state:
            return True, state
        inputs = substituted([job.subject, job.options], lambda link: self._fingerprint(link, job.run == INGEST))
        # A store outlives releases; a result is made again by the one that reports it.
        release = None if job.run == INGEST else __version__
        self.keys[key] = fingerprint([job.run, inputs, [self.keys[need] for need in job.after], release])
        if state.get("key") == self.keys[key] and self._is_there(key, job, state):
            return False, state
        if not self.dry:
            with collecting(quiet=True):
                state = {"key": self.keys[key], **self._do(key, job), "notes": current_notes()}
            self.folder.record(key, state)
        return True, state

    def withdraw(self, key: JobId) -> None:
        """Takes away what an earlier run left of a job that could not be done, and would now mislead."""
        self.folder.location.delete(f"tables/{key.stem}.csv")
        if key.cohort == POOLED:
            with suppress(CtsdaskError):
                remove(self.folder.results_store(POOLED), key.analysis)

    def content(self, link: File | Made) -> Any:
        if isinstance(link, File):
            return link.path if is_url(link.path) else Path(link.path)
        key, job = link.job, self.jobs[link.job]
        if job.run == INGEST:
            return self.folder.cohort_store(key.cohort)
        if job.run == COHORT:
            return self.cohorts[key.cohort]
        if job.run == RECEIVE:
            return self.content(job.subject)
        if job.run == "train":
            return load_clock(self.folder.path(f"clocks/{key.analysis}.json"))
        return open_result(self.folder.results_store(key.cohort), key.analysis)

    def _fingerprint(self, link: File | Made, may_be_gone: bool) -> str:
        return self.folder.digest(link.path, may_be_gone) if isinstance(link, File) else self.keys[link.job]

    def _is_there(self, key: JobId, job: Job, state: dict[str, Any]) -> bool:
        if job.run == INGEST:
            return bool((Location.of(self.content(Made(key))).read_record("") or {}).get("complete"))
        if job.run == "train":
            path = self.folder.path(f"clocks/{key.analysis}.json")
            return is_file(path) and self.folder.digest(path) == state["clock"]
        if "table" in state and not is_file(self.folder.path(state["table"])):
            return False
        return "result" not in state or self._saved_id(key) == state["result"]

    def _saved_id(self, key: JobId) -> str | None:
        return current_records(Location.of(self.folder.results_store(key.cohort))).get(key.analysis, {}).get("id")

    def _do(self, key: JobId, job: Job) -> dict[str, Any]:
        subject, options = substituted([job.subject, job.options], self.content)
        if job.run == RECEIVE:
            return {}
        if job.run == INGEST:
            return self._ingest(key, job, subject, options)
        if job.run == "check":  # How the files were read is known to the cohort's own store.
            subject = subject.assign_attrs(store=subject.attrs["source"])
        result, summary = STEPS[job.run].run(subject, **options)
        state: dict[str, Any] = {"summary": summary}
        if job.run == "check":
            return state | {"findings": [asdict(finding) for finding in result.findings]}
        if isinstance(result, Clock):
            result.save(path := self.folder.file(f"clocks/{key.analysis}.json"))
            return state | {"clock": self.folder.digest(path)}
        store = self.folder.results_store(key.cohort)
        if key.cohort == POOLED:
            with self._pooled:
                self._ensure_store(store, None, renew=False)
        if self._saved_id(key) is not None:
            remove(store, key.analysis)
        save(result, store, name=key.analysis)
        if "cpg" not in next(iter(result.values())).dims:
            state["table"] = f"tables/{key.stem}.csv"
            export(result, self.folder.file(state["table"]))
        return state | {"result": self._saved_id(key)}

    def _ingest(self, key: JobId, job: Job, subject: Any, options: dict[str, Any]) -> dict[str, Any]:
        store = self.folder.cohort_store(key.cohort)
        # A matrix may be deleted once it is stored, so the old store goes only if a new one can be made.
        substituted([job.subject, job.options], lambda link: self._fingerprint(link, may_be_gone=False))
        if Location.of(store).read_record("") is not None:
            remove(store)
        self.folder.record(key, {})
        ingest(subject, to=self.folder.file(f"cohorts/{key.cohort}.zarr"), name=key.cohort, **options)
        return {}

    def _open_cohort(self, key: JobId, job: Job, state: dict[str, Any]) -> dict[str, Any]:
        entry, source = self.plan.cohorts[key.cohort], self.content(job.subject)
        cohort, problems = open_cohort(source), list[str]()
        sheet = restated(sample_sheet(cohort), entry, problems)
        if problems:
            raise InputError(" ".join(problems))
        included = matching(sheet, entry.where)[0]
        if not included.any():
            raise InputError("No sample meets all of its 'where'. Loosen it.")
        facts = describe_cohort(key.cohort, cohort, sheet, included, entry.tissue, entry.region, entry.role)
        sheet[INCLUDED] = np.where(included, "yes", "no")
        columns = {str(name): column_fingerprint(column) for name, column in sheet.items()}
        self.keys[key] = fingerprint([cohort.attrs["cohort_id"], columns, entry.tissue])

        # Its store of results has the restated sheet, so that results are found by name and reopen with it.
        store = self.folder.results_store(key.cohort)
        attrs = {"cohort": key.cohort, "store": store, "source": cohort.attrs["store"]}
        coords = {name: ("sample", plain_values(column)) for name, column in sheet.items()}
        self.cohorts[key.cohort] = cohort.assign_coords(coords).assign_attrs(
            attrs | ({"tissue": entry.tissue} if entry.tissue else {})
        )
        fresh = {"key": self.keys[key], "facts": facts}
        if not self.dry:
            self._ensure_store(store, sheet, renew=state.get("key") != self.keys[key])
            if fresh != state:
                self.folder.record(key, fresh)
        return fresh

    def _ensure_store(self, store: str, sheet: pd.DataFrame | None, renew: bool) -> None:
        record = Location.of(store).read_record("")
        if record is not None and renew:
            remove(store)
        if renew or not (record or {}).get("complete"):
            create_results_store(store, sheet)
