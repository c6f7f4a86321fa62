"""Objects in S3, Google Cloud Storage and Azure, by URL.

Credentials come from the environment of the process that asks. A ``Url`` holds none, so it can be logged, stored
and sent to workers; and no error of the client library is passed on, since those quote signed requests.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from ctsdask.core.errors import InputError, StoreError
from ctsdask.files.location import Entry, Location

if TYPE_CHECKING:
    from ctsdask.files.aws import Access, Settings

_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "az": "az", "azure": "az", "abfs": "az", "abfss": "az"}
_URL = re.compile(r"(?i)([a-z][a-z0-9+.-]+)://([^/]*)(.*)", re.DOTALL)
_AZURE_ROOT = re.compile(r"[a-z0-9-]+@[a-z0-9]+\.(?:dfs|blob)\.core\.windows\.net")
_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or the machine's role",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS or the machine's service account",
    "az": "AZURE_STORAGE_ACCOUNT_NAME with AZURE_STORAGE_ACCOUNT_KEY, a SAS token or the machine's identity",
}
_RETRY_SECONDS = "30"


@dataclass(frozen=True, eq=False)
class Connection:
    client: Any
    """The ``obstore`` store, which cannot itself be the key of a cache."""
    settings: frozenset[str]
    """The names of what it was made with: the environment's variables, and the options of its HTTP client."""


def is_url(path: object) -> bool:
    return isinstance(path, str) and _URL.fullmatch(path) is not None


def without_secrets(url: str) -> str:
    """Less any user, password and query."""
    return re.sub(r"(?s)^(\w[\w+.-]*://)?.*@", r"\1", url.partition("?")[0])


@dataclass(frozen=True)
class Url(Location):
    scheme: str
    bucket: str
    key: str

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = _URL.fullmatch(url)
        assert parts is not None
        scheme, bucket, shown = _SCHEMES.get(parts[1].lower()), parts[2], without_secrets(url)
        if scheme is None:
            raise InputError(f"Cannot reach {shown}. Give a path, or a URL that starts with s3://, gs:// or az://.")
        if scheme == "az" and _AZURE_ROOT.fullmatch(bucket):
            scheme = "abfss"
        elif not re.fullmatch(r"\w[\w.-]*", bucket):
            raise InputError(f"{shown} must start {scheme}://BUCKET/. Credentials go in the environment, not the URL.")
        if "?" in url:
            raise InputError(f"{shown} has a query. Leave it out; credentials go in the environment, not the URL.")
        return cls(scheme, bucket, "") / parts[3]

    def __truediv__(self, key: str) -> Self:
        return type(self)(self.scheme, self.bucket, posixpath.normpath(f"/{self.key}/{key}").lstrip("/"))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}".rstrip("/")

    def connection(self, rooted: bool = False) -> "Connection":
        """To the bucket, or ``rooted`` at this key. It is the same one while the settings and credentials are."""
        prefixes = ("AWS_", "GOOGLE_", "AZURE_", "CTSDASK_RETRY", "REQUESTS_CA_BUNDLE")
        settings, access = tuple((name, os.environ[name]) for name in os.environ if name.startswith(prefixes)), None
        if self.scheme == "s3":
            from ctsdask.files.aws import access_to

            try:
                access = access_to(self.bucket, settings)
            except StoreError as error:
                raise StoreError(f"Cannot reach {self}: {error}") from None
        return _connect(f"{self.scheme}://{self.bucket}/{quote(self.key) if rooted else ''}", settings, access)

    def read(self, key: str = "") -> bytes | None:
        with (url := self / key)._asking("read") as client:
            try:
                return bytes(client.get(url.key).bytes())
            except FileNotFoundError:
                return None

    def entry(self) -> Entry | None:
        with self._asking("read") as client:
            try:
                return _entry(client.head(self.key)) if self.key else None
            except FileNotFoundError:
                return None

    def download(self, to: Path) -> None:
        """In ranges, each of which is retried by itself."""
        with to.open("wb") as file:
            with self._asking("read") as client:
                about = client.head(self.key)
            for start in range(0, about["size"], step := 2**25):
                options = {"range": (start, min(start + step, about["size"])), "if_match": about["e_tag"]}
                with self._asking("read") as client:
                    content = client.get(self.key, options=options).bytes()
                file.write(content)

    def write(self, key: str, content: bytes | Path) -> None:
        with (url := self / key)._asking("write") as client:
            client.put(url.key, content, chunk_size=2**25, max_concurrency=4)

    def names(self, prefix: str = "") -> list[str]:
        with (url := self / prefix)._asking("list") as client:
            found = client.list_with_delimiter(url.key or None)
        keys = [*found["common_prefixes"], *(each["path"] for each in found["objects"])]
        return sorted({key.rpartition("/")[2] for key in keys if key != url.key})

    def exists(self) -> bool:
        if self.is_file():
            return True
        with self._asking("list") as client:  # Not by ``names``: some services go on naming an emptied folder.
            return bool(next(iter(client.list(self.key or None, chunk_size=1)), None))

    def entries(self, prefix: str = "") -> dict[str, Entry]:
        with (url := self / prefix)._asking("list") as client:
            found = client.list(url.key or None, chunk_size=1000).collect()
        return {
            each["path"].removeprefix(self.key).lstrip("/"): _entry(each) for each in found if each["path"] != url.key
        }

    def delete_files(self, keys: Iterable[str]) -> None:
        urls = [self / key for key in keys]
        # Some services call it an error to delete what is not there.
        if len(urls) > 1 or (urls and urls[0].is_file()):
            with self._asking("delete") as client:
                client.delete([url.key for url in urls])

    @contextmanager
    def _asking(self, verb: str) -> Iterator[Any]:
        if not all(map(find_spec, ("obstore", "botocore"))):
            raise StoreError(f'To reach {self}, install the cloud extra. In ctsdask\'s folder: pip install ".[cloud]"')
        from obstore.exceptions import BaseError

        try:
            yield self.connection().client
        except (BaseError, OSError, ValueError) as error:
            problem = self._explained(error)
        else:
            return
        # Outside the handlers, so that the library's error is not even kept as this one's context.
        raise StoreError(f"Cannot {verb} {self}: {problem}") from None

    def _explained(self, error: Exception) -> str:
        """Only the status and the service's code are quoted. The library has one class for most failures."""
        text, credentials = str(error), _CREDENTIALS[_SCHEMES[self.scheme]]
        status, code = re.search(r"status code: (\d{3})", text), re.search(r"<Code>(\w+)</Code>", text)
        said = " ".join(found[1] for found in (status, code) if found)
        if status and status[1] in ("401", "403"):
            return f"access is denied ({said}). Check your permissions there, and {credentials}."
        if isinstance(error, FileNotFoundError) or (status and status[1] == "404"):
            return f"there is no such bucket or object ({said or 404}). Check the URL, or make the bucket first."
        if status:
            return f"the service answers {said}. Check the bucket's region and the endpoint, or try again later."
        if "redirect" in text.lower():
            return "the bucket is in another region. Name that in AWS_REGION."
        if "invalid peer certificate" in text.lower() or "InvalidCertificate" in text:
            named = "AWS_CA_BUNDLE" if self.scheme == "s3" else "SSL_CERT_FILE"
            return f"the service's certificate is not trusted. Check the endpoint, or name its authority in {named}."
        if "Error performing" in text or "HTTP error" in text:
            return "the service does not answer. Check the network and the endpoint, and run this again."
        return f"the settings are incomplete or malformed. Check {credentials}."


def _entry(about: Any) -> Entry:
    return Entry(about["size"], about["last_modified"].timestamp())


@lru_cache(maxsize=32)
def _connect(root: str, settings: "Settings", access: "Access | None") -> Connection:
    from obstore.store import from_url

    config, authorities = (dict(access.config), access.authorities) if access else ({}, None)
    patience = timedelta(seconds=float(dict(settings).get("CTSDASK_RETRY_SECONDS", _RETRY_SECONDS)))
    retries = {"max_retries": 1000, "retry_timeout": patience, "backoff": {"max_backoff": timedelta(seconds=2)}}
    # Unencrypted only where the user has named such an endpoint.
    plain = any(value.startswith("http://") for value in (config or dict(settings)).values())
    client = {"allow_http": plain, "timeout": timedelta(minutes=2)}
    client |= {"root_certificate": authorities} if authorities else {}
    options: Any = {"config": config, "retry_config": retries, "client_options": client}
    return Connection(from_url(root, **options), frozenset([*dict(settings), *client]))
