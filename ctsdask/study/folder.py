"""The folder or URL that a study writes to, and the record there of what is done."""

import hashlib
import json
import re
import threading
from pathlib import Path
from typing import Any

from ctsdask.core.errors import DamageError, InputError
from ctsdask.core.provenance import fingerprint
from ctsdask.engine.steps import Step
from ctsdask.files.cloud import is_url
from ctsdask.files.documents import with_checksum, without_checksum
from ctsdask.files.location import Location
from ctsdask.files.paths import FilePath, absolute, files_under, is_file, make_folder, split_worksheet
from ctsdask.store.root import has_fields, is_store, read_root
from ctsdask.study.jobs import JobId
from ctsdask.study.plan import NAME

FORMAT = 1
MANIFEST = "study.json"
REPORT = "report.html"

DAMAGED = {"damaged": True}
"""Stands for a record that is there but cannot be read."""

_DIGESTS = "state/files.json"
_SMALL_BYTES = 2**22  # Reading less takes no longer than sending a task.
_MANIFEST_FIELDS = {"ctsdask_study": int, "title": str, "description": str, "steps": list, "finished": bool}
_STEP_FIELDS = dict.fromkeys(("analysis", "cohort", "label", "run", "status"), str)


class StudyFolder:
    """A study's folder, laid out as docs/studies.md describes.

    What ``state/`` holds is in the manifest too, so either can stand in for the other where that is damaged.
    """

    def __init__(self, to: FilePath) -> None:
        self.location = Location.of(to)
        self.last_run = self._last_run()
        """The manifest as it was found; empty if there was none that can be read."""
        self._last_steps = {JobId(step["analysis"], step["cohort"]): step for step in self.last_run.get("steps", [])}
        digests = self._read(_DIGESTS)
        known = self.last_run.get("files", {}) if digests in (None, DAMAGED) else digests
        self._digests = {place: entry for place, entry in known.items() if isinstance(entry, list) and len(entry) == 3}
        self._lock = threading.Lock()
        self._claimed = False
        self._unsaved = digests != self._digests

    def path(self, key: str) -> str:
        return f"{self.location}/{key}"

    def file(self, key: str) -> str:
        """The path of a file that is about to be written."""
        make_folder(self.path(key).rpartition("/")[0])
        return self.path(key)

    def delete(self, key: str) -> None:
        with self.location.writing():
            self.location.delete_files([key])

    def cohort_store(self, cohort: str) -> str:
        return self.path(f"cohorts/{cohort}.zarr")

    def results_store(self, cohort: str) -> str:
        return self.path(f"results/{cohort}.zarr")

    def is_study(self) -> bool:
        return bool(self.last_run or self.location.names("state/cohort"))

    def _last_run(self) -> dict[str, Any]:
        manifest = self._read(MANIFEST) or {}
        if manifest.get("ctsdask_study", FORMAT) != FORMAT:
            raise InputError(f"The study in {self.location} was run by a later release. Upgrade ctsdask.")
        whole = has_fields(manifest, _MANIFEST_FIELDS) and all(has_fields(s, _STEP_FIELDS) for s in manifest["steps"])
        return manifest if whole else {}

    def check_own(self) -> None:
        """A study replaces its own files, so it keeps out of folders that hold others."""
        if not (self.is_study() or self.location.is_vacant()):
            raise InputError(f"{self.location} holds other files than a study's. Give --to a new or empty folder.")

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        self._write(MANIFEST, {"ctsdask_study": FORMAT, **manifest, "files": self._digests})
        self._claimed = True

    def state(self, job: JobId) -> dict[str, Any]:
        """What a job was last made from, and what it wrote. It is empty if the folder has nothing of that job."""
        state = self._read(_state_key(job))
        if state in (None, DAMAGED) and "key" in (step := self._last_steps.get(job, {})):
            return {field: value for field, value in step.items() if field not in _STEP_FIELDS}
        return state or {}

    def record(self, job: JobId, state: dict[str, Any]) -> None:
        self._write(_state_key(job), state)

    def forget(self, job: JobId) -> None:
        self._last_steps.pop(job, None)
        self.delete(_state_key(job))

    def known_jobs(self) -> list[JobId]:
        """The jobs of all earlier runs that may have left something here."""
        jobs = [
            JobId(analysis, name.removesuffix(".json"))
            for analysis in self.location.names("state")
            for name in self.location.names(f"state/{analysis}")
            if name.endswith(".json")
        ]
        jobs += [job for job, step in self._last_steps.items() if "key" in step]
        return [job for job in dict.fromkeys(jobs) if all(re.fullmatch(NAME, name, re.ASCII) for name in job)]

    def known_files(self) -> set[str]:
        return set(self._digests)

    def digest(self, path: str, may_be_gone: bool = False) -> str:
        """A checksum of a file's content, which is read again only when its size or time has changed."""
        file = str(split_worksheet(path)[0])
        self._read_changed(file)
        digest = self._digest(file, may_be_gone)
        with self._lock:  # Once for a whole folder, which may hold a file for each of thousands of samples.
            if self._claimed and self._unsaved:
                self._write(_DIGESTS, self._digests)
                self._unsaved = False
        return digest if file == path else fingerprint([digest, path.removeprefix(file)])

    def holds(self, key: str, digest: object) -> bool:
        """Whether one of the study's own files is as it was written."""
        return is_file(self.path(key)) and self.own_digest(key) == digest

    def own_digest(self, key: str) -> str:
        """A checksum of one of the study's own files. They are small, so they are read each time."""
        return hashlib.sha256(self.location.read(key) or b"").hexdigest()

    def _digest(self, path: str, may_be_gone: bool = False) -> str:
        if is_store(path):
            return read_root(Location.of(path))["id"]
        place = absolute(path)
        if (inside := files_under(path)) is not None:
            return fingerprint([(Path(file).name, self._digest(str(file))) for file in inside])
        if not is_file(path):
            if may_be_gone and place in self._digests:
                return self._digests[place][-1]
            raise InputError(f"There is no file {path}.")
        if is_url(path):  # Reading it would be a download.
            entry = Location.of(path).entry()
            return fingerprint([place, entry and [entry.size, entry.modified]])
        return self._digests[place][-1]

    def _read_changed(self, path: str) -> None:
        """Bring up to date the checksum of a file on a disk, or of those in a folder."""
        if is_url(path) or is_store(path):
            return
        statuses = {
            absolute(file): Path(absolute(file)).stat() for file in files_under(path) or [path] if is_file(file)
        }
        stamps = {place: [status.st_size, status.st_mtime_ns] for place, status in statuses.items()}
        changed = [place for place, stamp in stamps.items() if self._digests.get(place, [])[:2] != stamp]
        step = Step("checksum", movable=sum(stamps[place][0] for place in changed) > _SMALL_BYTES)
        step.reading(path)
        digests = step.run(_checksums, changed)
        with self._lock:
            self._digests |= {place: [*stamps[place], digest] for place, digest in zip(changed, digests, strict=True)}
            self._unsaved |= bool(changed)

    def _read(self, key: str) -> dict[str, Any] | None:
        """The content of a JSON record: ``DAMAGED`` if it cannot be read, and None if there is no such file."""
        try:
            content = self.location.read_json(key)
        except DamageError:
            return DAMAGED
        if not isinstance(content, dict):
            return None if content is None else DAMAGED
        if content.get("ctsdask_study", FORMAT) != FORMAT:  # A later format may have other checksums.
            return content
        checked = without_checksum(content)
        return DAMAGED if checked is None else checked

    def _write(self, key: str, content: dict[str, Any]) -> None:
        with self.location.writing():
            self.location.write(key, json.dumps(with_checksum(content), indent=1).encode())


def _state_key(job: JobId) -> str:
    return f"state/{job.analysis}/{job.cohort}.json"


def _checksums(files: list[str]) -> list[str]:
    def checksum(place: str) -> str:
        with Path(place).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return list(map(checksum, files))
