"""The folder or URL that a study writes to, and the record there of what is done."""

import hashlib
import json
import threading
from pathlib import Path
from typing import Any

from ctsdask.model.cloud import Url, is_url
from ctsdask.model.errors import InputError
from ctsdask.model.files import FilePath, absolute, files_under, is_file, make_folder
from ctsdask.model.provenance import fingerprint
from ctsdask.store.location import Location
from ctsdask.store.root import is_store, read_root
from ctsdask.study.jobs import JobId

FORMAT = 1
MANIFEST = "study.json"
REPORT = "report.html"

_DIGESTS = "state/files.json"


class StudyFolder:
    """docs/studies.md describes its layout."""

    def __init__(self, to: FilePath) -> None:
        self.location = Location.of(to)
        self._digests: dict[str, list[Any]] = self.location.read_json(_DIGESTS) or {}
        self._lock = threading.Lock()
        self._claimed = False
        self._unsaved = False

    def path(self, key: str) -> str:
        return f"{self.location}/{key}"

    def file(self, key: str) -> str:
        """The path of a file that is about to be written."""
        make_folder(self.path(key).rpartition("/")[0])
        return self.path(key)

    def cohort_store(self, cohort: str) -> str:
        return self.path(f"cohorts/{cohort}.zarr")

    def results_store(self, cohort: str) -> str:
        return self.path(f"results/{cohort}.zarr")

    def manifest(self) -> dict[str, Any] | None:
        """What the last run did; None if this is not a study's folder."""
        manifest = self.location.read_json(MANIFEST)
        if not (isinstance(manifest, dict) and "ctsdask_study" in manifest):
            return None
        if manifest["ctsdask_study"] != FORMAT:
            raise InputError(f"The study in {self.location} was run by a later release. Upgrade ctsdask.")
        return manifest

    def check_own(self) -> None:
        """A study replaces its own files, so it keeps out of folders that hold others."""
        if self.manifest() is None and not self.location.is_vacant():
            raise InputError(f"{self.location} holds other files than a study's. Give --to a new or empty folder.")

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        self._write(MANIFEST, {"ctsdask_study": FORMAT, **manifest})
        self._claimed = True

    def state(self, job: JobId) -> dict[str, Any]:
        return self.location.read_json(f"state/{job.analysis}/{job.cohort}.json") or {}

    def record(self, job: JobId, state: dict[str, Any]) -> None:
        self._write(f"state/{job.analysis}/{job.cohort}.json", state)

    def known_files(self) -> set[str]:
        return set(self._digests)

    def digest(self, path: str, may_be_gone: bool = False) -> str:
        """Of a file's content, which is read again only when its size or time has changed."""
        digest = self._digest(path, may_be_gone)
        with self._lock:  # Once for a whole folder, which may hold a file for each of thousands of samples.
            if self._claimed and self._unsaved:
                self._write(_DIGESTS, self._digests)
                self._unsaved = False
        return digest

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
            entry = Url.of(path).entry()
            return fingerprint([place, entry and [entry.size, entry.modified]])
        status = Path(place).stat()
        stamp = [status.st_size, status.st_mtime_ns]
        if self._digests.get(place, [])[:2] != stamp:
            with Path(place).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            with self._lock:
                self._digests[place] = [*stamp, digest]
                self._unsaved = True
        return self._digests[place][-1]

    def _write(self, key: str, content: Any) -> None:
        with self.location.writing():
            self.location.write(key, json.dumps(content, indent=1, default=lambda value: value.tolist()).encode())
