"""What a study keeps in its folder: writing it, checking it, and withdrawing it once it no longer holds.

A job's state names each of its outputs before that is written. Whatever no state names is the user's, and is never
replaced or deleted.
"""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ctsdask.core.errors import DamageError, InputError
from ctsdask.core.names import find_name, listing
from ctsdask.core.provenance import fingerprint
from ctsdask.engine.steps import Step
from ctsdask.files.location import Location
from ctsdask.files.paths import absolute, is_file, replacing
from ctsdask.files.store_keys import REVISION
from ctsdask.kinds.clock import Clock
from ctsdask.store.cohort import open_cohort
from ctsdask.store.create import create_results_store
from ctsdask.store.records import nameless, newest_records
from ctsdask.store.removal import discard_named, erase, vacate
from ctsdask.store.results import Staged, or_discarded
from ctsdask.store.root import has_cpg_table
from ctsdask.store.verification import read_whole
from ctsdask.study.folder import DAMAGED, MANIFEST, StudyFolder
from ctsdask.study.jobs import COHORT, INGEST, JobId
from ctsdask.study.plan import POOLED


def clock_key(job: JobId) -> str:
    return f"clocks/{job.stem}.json"


def table_key(job: JobId) -> str:
    return f"tables/{job.stem}.csv"


def summary_key(job: JobId) -> str:
    return f"send/{job.stem}.parquet"


@dataclass
class Outputs:
    folder: StudyFolder
    inputs: Collection[str]
    """The files and folders that the plan reads, by their absolute paths. They stay, whoever wrote them."""
    _pooled: threading.Lock = field(default_factory=threading.Lock)

    def write_clock(self, job: JobId, clock: Clock) -> dict[str, Any]:
        """Save a trained clock. Like ``publish``, this returns its part of the job's state."""
        self.check_free(clock_key(job))
        self.folder.record(job, {"clock": None})
        clock.save(self.folder.file(clock_key(job)))
        return {"clock": self.folder.own_digest(clock_key(job))}

    def make_room(self, job: JobId) -> None:
        """See that there is a store for the job's result, and that its name is free there."""
        if job.cohort == POOLED:
            with self._pooled:
                self.ensure_store(POOLED, None, renew=False)
        store = self._results(job.cohort)
        if taken := find_name(job.analysis, newest_records(store)):
            raise InputError(
                f"{store} has a result {taken!r} that this study did not make. Remove it, or rename the step."
            )

    def publish(self, job: JobId, result: Staged, table: bytes | Callable[[str], str] | None) -> dict[str, Any]:
        state: dict[str, Any] = {"result": None}
        store, result_id = result.location, result.record["id"]
        if table is not None:
            with or_discarded(store, result_id):
                self.check_free(table_key(job))
            state["table"] = table_key(job)
        self.folder.record(job, state)
        result.publish()
        if callable(table):
            step = Step("the table of hits")
            state["table_digest"] = step.run(table, step.writing(self.folder.file(table_key(job))))
        elif table is not None:
            with replacing(self.folder.file(table_key(job)), job.analysis) as partial:
                partial.write_bytes(table)
            state["table_digest"] = self.folder.own_digest(table_key(job))
        return state | {"result": result_id, "stamp": _stamp(store, result_id)}

    def check_free(self, key: str) -> None:
        """Refuse to overwrite a file. It cannot be the job's own, which has been withdrawn by now."""
        if is_file(path := self.folder.path(key)):
            why = "the plan reads it" if self._is_input(key) else "this study did not write it"
            raise InputError(f"This would overwrite {path}, but {why}. Move it, or give the step another name.")

    def checked(self, job: JobId, state: dict[str, Any]) -> dict[str, Any] | None:
        """The state, if all that it names is there and sound. A result is read only if its files have been touched."""
        if "clock" in state and not self.folder.holds(clock_key(job), state["clock"]):
            return None
        if "table" in state and not self.folder.holds(table_key(job), state.get("table_digest")):
            return None
        if "result" not in state:
            return state
        store = self._results(job.cohort)
        record = newest_records(store).get(job.analysis)
        if record is None or record["id"] != state["result"] or "damage" in record:
            return None
        if (stamp := _stamp(store, record["id"])) != state.get("stamp"):
            try:
                read_whole(store, record)
            except DamageError:
                return None
        return state | {"stamp": stamp}

    def withdraw(self, job: JobId) -> None:
        """Take away all that an earlier run left of an analysis."""
        if not (state := self.folder.state(job)):
            return
        self.unsend(job)
        for name, key in (("clock", clock_key(job)), ("table", table_key(job))):
            if (name in state or state == DAMAGED) and not self._is_input(key):
                self.folder.delete(key)
        if "result" in state or state == DAMAGED:
            discard_named(self._results(job.cohort), job.analysis)
        self.folder.forget(job)

    def unsend(self, job: JobId) -> None:
        if job.cohort != POOLED and not self._is_input(summary_key(job)):
            self.folder.delete(summary_key(job))

    def sweep(self, jobs: Collection[JobId], resting: Collection[str]) -> None:
        """Before a run of ``jobs``: withdraw what other jobs have left, but for those of the ``resting`` cohorts.

        Ingested cohorts stay, since their matrices may be gone.
        """
        known = [job for job in self.folder.known_jobs() if job.analysis != INGEST and job.cohort not in resting]
        sent = self.folder.location.names("send")
        for job in (job for job in known if job.analysis != COHORT):
            if job not in jobs:
                self.withdraw(job)
            elif f"{job.stem}.parquet" in sent:
                self.unsend(job)
        for job in (job for job in known if job.analysis == COHORT and job not in jobs):
            store = self._results(job.cohort)
            if has_cpg_table(store) and not _has_beta(store) and not newest_records(store):
                with store.writing():
                    erase(store)
            self.folder.forget(job)
        if has_cpg_table(pooled := self._results(POOLED)) and not _opens(pooled):
            self.ensure_store(POOLED, None, renew=True)

    def ensure_store(self, cohort: str, sheet: pd.DataFrame | None, renew: bool) -> None:
        """Make a cohort's store of results if there is none, if it is damaged, or to ``renew`` it."""
        store = self._results(cohort)
        if _has_beta(store):
            raise InputError(f"{store} holds a cohort, and this study keeps its results there. Move it.")
        if has_cpg_table(store):
            if not renew and _opens(store):
                return
            own = (name for name in newest_records(store) if self.folder.state(JobId(name, cohort)))
            self._vacate(store, set(own))
        step = Step("making a store of results")
        step.writing(self.folder.path(MANIFEST))
        step.run(create_results_store, str(store), sheet)

    def ingested_id(self, cohort: str, made_from: str, state: dict[str, Any]) -> str | None:
        """The id of the cohort's store, if that is complete and was made from these inputs."""
        root = _root(Location.of(self.folder.cohort_store(cohort)))
        if root.get("complete") and (
            root.get("made_from") == made_from or (state.get("key") == made_from and _is_own(root, cohort, state))
        ):
            return root["id"]
        return None

    def clear_for_ingest(self, cohort: str, state: dict[str, Any]) -> None:
        store = Location.of(self.folder.cohort_store(cohort))
        root = _root(store)
        if root.get("complete") is False or not has_cpg_table(store):
            return
        if not (_is_own(root, cohort, state) if root else state):
            raise InputError(
                f"There is a store at {store} that this study did not make, so it is not replaced. "
                "Give it as the cohort's path, or move it."
            )
        if len(list(filter(REVISION.fullmatch, store.names("tables/samples")))) > 1:
            raise InputError(
                f"{store} must be made again, but its sample sheet has been corrected since it was ingested. Put the "
                f"corrections in the plan's sheet, and then: ctsdask remove {store}"
            )
        self._vacate(store, set())

    def _vacate(self, store: Location, own: set[str]) -> None:
        records = newest_records(store)
        if others := sorted(name for name in records.keys() - own if "damage" not in records[name]):
            raise InputError(
                f"{store} must be made again, but holds {listing(others)}, which this study did not save. "
                f"Move the store to keep that, or else: ctsdask remove {store}"
            )
        with store.writing():
            vacate(store)

    def _results(self, cohort: str) -> Location:
        return Location.of(self.folder.results_store(cohort))

    def _is_input(self, key: str) -> bool:
        return absolute(self.folder.path(key)) in self.inputs


def _is_own(root: dict[str, Any], cohort: str, state: dict[str, Any]) -> bool:
    if "store" in state:
        return state["store"] == root.get("id")
    return "key" in state and root.get("name") == cohort  # Releases before 0.3 noted no id.


def _root(store: Location) -> dict[str, Any]:
    with suppress(DamageError):
        return store.read_record("") or {}
    return {}


def _has_beta(store: Location) -> bool:
    return bool(store.entries("beta/c")) and _root(store).get("complete") is not False


def _opens(store: Location) -> bool:
    if not _root(store).get("complete"):
        return False
    with suppress(DamageError):
        open_cohort(str(store))
        return not nameless(newest_records(store))
    return False


def _stamp(store: Location, result_id: str) -> str:
    """A fingerprint of the names, sizes and times of a result's files."""
    return fingerprint(store.entries(f"results/{result_id}"))
