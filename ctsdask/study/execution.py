"""Doing one job, unless what it gave last time still holds."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ctsdask.catalog.clocks import load_clock
from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name
from ctsdask.core.notes import collecting, current_notes
from ctsdask.core.provenance import column_fingerprint, fingerprint
from ctsdask.core.registry import Gives, analyses
from ctsdask.core.version import __version__
from ctsdask.files.cloud import is_url
from ctsdask.inputs.samples import matching
from ctsdask.kinds.cohort import plain_values, sample_sheet
from ctsdask.kinds.description import describe
from ctsdask.methods.cohorts.contents import describe_cohort
from ctsdask.methods.cohorts.ingest import ingest
from ctsdask.methods.pooling.share import share
from ctsdask.report.text import printed
from ctsdask.store.cohort import open_cohort
from ctsdask.store.create import marking
from ctsdask.store.results import open_result
from ctsdask.study.checks import default_check
from ctsdask.study.folder import StudyFolder
from ctsdask.study.jobs import COHORT, INGEST, RECEIVE, File, Job, JobId, Made, substituted
from ctsdask.study.outputs import Outputs, clock_key, summary_key
from ctsdask.study.plan import Plan
from ctsdask.study.sheets import INCLUDED, restated


@dataclass
class Execution:
    plan: Plan
    jobs: dict[JobId, Job]
    folder: StudyFolder
    outputs: Outputs
    dry: bool
    """Only find out what would be done."""
    keys: dict[JobId, str] = field(default_factory=dict)
    """The fingerprint of all that went into each job so far."""
    cohorts: dict[str, xr.Dataset] = field(default_factory=dict)
    """The opened cohorts, with their sample sheets in the plan's words."""
    stores: dict[str, str | None] = field(default_factory=dict)
    """Where each opened cohort's β is stored."""

    def bring_up_to_date(self, key: JobId) -> tuple[bool, dict[str, Any]]:
        """Do a job unless its outputs still hold. Returns whether there was work to do, and the job's state."""
        job, state = self.jobs[key], self.folder.state(key)
        if job.run == COHORT:
            return False, self._open_cohort(key, job, state)
        if self.dry and not state:
            return True, state
        inputs = substituted([job.subject, job.options], lambda link: self._fingerprint(link, job.run == INGEST))
        # A store outlives releases; a result is made again by the one that reports it.
        release = None if job.run == INGEST else __version__
        self.keys[key] = fingerprint([job.run, inputs, [self.keys[need] for need in job.after], release])
        if current := self._still_holding(key, job, state):
            if current != state and not self.dry:
                self.folder.record(key, current)
            return False, current
        if not self.dry:
            with collecting(quiet=True):
                made = self._ingest(key, job, state) if job.run == INGEST else self._analyse(key, job)
                state = {"key": self.keys[key], **made, "notes": current_notes()}
            self.folder.record(key, state)
        return True, state

    def send(self, key: JobId, columns: list[str]) -> None:
        """Write a site's summary. Nothing else writes into ``send/``, so all that is sent has passed ``share``."""
        effects = self.content(Made(key))
        groups = describe(effects).sampling["groups"].values()
        keep = [name for name in columns if all(find_name(name, group["shared"]) for group in groups)]
        share(effects, self.folder.file(summary_key(key)), keep=keep)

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
        if analyses()[job.run].gives is Gives.CLOCK:
            return load_clock(self.folder.path(clock_key(key)))
        return open_result(self.folder.results_store(key.cohort), key.analysis)

    def _fingerprint(self, link: File | Made, may_be_gone: bool) -> str:
        return self.folder.digest(link.path, may_be_gone) if isinstance(link, File) else self.keys[link.job]

    def _still_holding(self, key: JobId, job: Job, state: dict[str, Any]) -> dict[str, Any] | None:
        """The job's state, if what it made is there, sound, and of today's inputs."""
        if job.run != INGEST:
            return self.outputs.checked(key, state) if state.get("key") == self.keys[key] else None
        store_id = self.outputs.ingested_id(key.cohort, self.keys[key], state)
        return {"key": self.keys[key], "store": store_id, "notes": state.get("notes", [])} if store_id else None

    def _analyse(self, key: JobId, job: Job) -> dict[str, Any]:
        self.outputs.withdraw(key)
        subject, options = substituted([job.subject, job.options], self.content)
        if job.run == RECEIVE:
            return {}
        analysis = analyses()[job.run]
        if analysis.gives is Gives.CLOCK:  # before the long work
            self.outputs.check_free(clock_key(key))
        if analysis is default_check():  # How the files were read is known to the cohort's own store.
            subject = subject.assign_attrs(store=self.stores[key.cohort])
        result = analysis.function(subject, **options)
        summary = printed(job.run, result)
        if analysis.gives is Gives.FINDINGS:
            return {"summary": summary, "findings": [asdict(finding) for finding in result.findings]}
        write = self.outputs.write_clock if analysis.gives is Gives.CLOCK else self.outputs.write_result
        return {"summary": summary, **write(key, result)}

    def _ingest(self, key: JobId, job: Job, state: dict[str, Any]) -> dict[str, Any]:
        # A matrix may be deleted once it is stored, so the old store goes only if a new one can be made.
        substituted([job.subject, job.options], lambda link: self._fingerprint(link, may_be_gone=False))
        self.outputs.clear_for_ingest(key.cohort, state)
        self.folder.forget(key)
        subject, options = substituted([job.subject, job.options], self.content)
        with marking(self.keys[key]):
            cohort = ingest(subject, to=self.folder.file(f"cohorts/{key.cohort}.zarr"), name=key.cohort, **options)
        return {"store": describe(cohort).cohort_id}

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
        self.keys[key] = fingerprint([describe(cohort).cohort_id, columns, entry.tissue])

        # Its store of results has the restated sheet, so that results are found by name and reopen with it.
        store = self.folder.results_store(key.cohort)
        self.stores[key.cohort] = describe(cohort).store
        attrs = {"cohort": key.cohort, "store": store} | ({"tissue": entry.tissue} if entry.tissue else {})
        coords = {name: ("sample", plain_values(column)) for name, column in sheet.items()}
        self.cohorts[key.cohort] = cohort.assign_coords(coords).assign_attrs(attrs)
        fresh = {"key": self.keys[key], "facts": facts}
        if not self.dry:
            self.outputs.ensure_store(key.cohort, sheet, renew=state.get("key") != self.keys[key])
            if fresh != state:
                self.folder.record(key, fresh)
        return fresh
