"""Directing one job, unless what it gave last time still holds. Its heavy part is in ``tasks``."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ctsdask.catalog.clocks import load_clock
from ctsdask.core.provenance import fingerprint
from ctsdask.core.registry import Gives, analyses
from ctsdask.core.version import __version__
from ctsdask.engine.steps import Step
from ctsdask.files.cloud import is_url
from ctsdask.files.location import Location
from ctsdask.store.results import open_result
from ctsdask.store.root import read_root
from ctsdask.study import tasks
from ctsdask.study.checks import default_check
from ctsdask.study.folder import MANIFEST, StudyFolder
from ctsdask.study.jobs import COHORT, INGEST, RECEIVE, File, Job, JobId, Made, links, substituted
from ctsdask.study.outputs import Outputs, clock_key, summary_key
from ctsdask.study.plan import Plan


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
            made = self._ingest(key, job, state) if job.run == INGEST else self._analyse(key, job)
            state = {"key": self.keys[key], **made}
            self.folder.record(key, state)
        return True, state

    def send(self, key: JobId, columns: list[str]) -> None:
        """Write a site's summary. Nothing else writes into ``send/``, so all that is sent has passed ``share``."""
        step, store = Step("share"), self.folder.results_store(key.cohort)
        step.run(tasks.send, store, key.analysis, columns, step.writing(self.folder.file(summary_key(key))))

    def _step(self, job: Job) -> Step:
        """One that reads and writes in the study's folder."""
        step = Step(job.run)
        step.writing(self.folder.path(MANIFEST))
        return step

    def _contents(self, step: Step, job: Job) -> tasks.Contents:
        return {link: self._opener(step, job, link) for link in links([job.subject, job.options])}

    def _opener(self, step: Step, user: Job, link: File | Made) -> Callable[[], Any]:
        if isinstance(link, File):
            return partial(str if is_url(link.path) else Path, step.reading(link.path))
        key, job = link.job, self.jobs[link.job]
        if job.run == RECEIVE:
            return self._opener(step, user, job.subject)
        if job.run == COHORT:
            # A check needs the cohort's own store, which knows how its files were read. Others find results by name.
            results = None if user.run == default_check().name else self.folder.results_store(key.cohort)
            entry = self.plan.cohorts[key.cohort]
            return partial(tasks.planned_cohort, self._source(step, job), key.cohort, entry, results)
        if analyses()[job.run].gives is Gives.CLOCK:
            return partial(load_clock, self.folder.path(clock_key(key)))
        return partial(open_result, self.folder.results_store(key.cohort), key.analysis)

    def _source(self, step: Step, job: Job) -> str:
        """The store of the cohort that this job opens."""
        link = job.subject
        return step.reading(link.path if isinstance(link, File) else self.folder.cohort_store(link.job.cohort))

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
        if job.run == RECEIVE:
            return {"notes": []}
        analysis = analyses()[job.run]
        if analysis.gives is Gives.CLOCK:  # before the long work
            self.outputs.check_free(clock_key(key))
        elif analysis.gives is not Gives.FINDINGS:
            self.outputs.make_room(key)
        step, store = self._step(job), self.folder.results_store(key.cohort)
        done = step.run(tasks.analyse, analysis.function, job, self._contents(step, job), store, key.analysis)
        if done.clock is not None:
            return done.state | self.outputs.write_clock(key, done.clock)
        return done.state | (self.outputs.publish(key, done.result, done.table) if done.result else {})

    def _ingest(self, key: JobId, job: Job, state: dict[str, Any]) -> dict[str, Any]:
        # A matrix may be deleted once it is stored, so the old store goes only if a new one can be made.
        substituted([job.subject, job.options], lambda link: self._fingerprint(link, may_be_gone=False))
        self.outputs.clear_for_ingest(key.cohort, state)
        self.folder.forget(key)
        step, to = self._step(job), self.folder.file(f"cohorts/{key.cohort}.zarr")
        notes = step.run(tasks.ingest, job, self._contents(step, job), to, key.cohort, self.keys[key])
        return {"store": read_root(Location.of(to))["id"], "notes": notes}

    def _open_cohort(self, key: JobId, job: Job, state: dict[str, Any]) -> dict[str, Any]:
        step = Step("opening a cohort")
        fresh, sheet = step.run(tasks.survey, self._source(step, job), key.cohort, self.plan.cohorts[key.cohort])
        self.keys[key] = fresh["key"]
        if not self.dry:
            # Its store of results has the restated sheet, so that results are found by name and reopen with it.
            self.outputs.ensure_store(key.cohort, sheet, renew=state.get("key") != self.keys[key])
            if fresh != state:
                self.folder.record(key, fresh)
        return fresh
