"""A plan file: its cohorts and analyses. It is data; nothing in it is run as code."""

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, suggestion
from ctsdask.files.cloud import is_url
from ctsdask.files.documents import DEEPEST, is_too_deep

POOLED = "pooled"
"""Stands for all the cohorts."""

NAME = r"[A-Za-z0-9]\w{0,39}([-+]\w{1,20}){0,4}"
# tomllib takes time and memory by the square of a dotted key's length.
_ENDLESS_KEY = rf"""(?m)^[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{DEEPEST}}}"""

Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Levels = Annotated[list[str | float], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Model = TypeVar("Model", bound=BaseModel)


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class CohortEntry(_Table):
    path: Texts = []
    samples: Texts = []
    summaries: str | None = None
    tissue: str | None = None
    region: str | None = None
    role: Texts = []
    columns: dict[str, str] = {}
    levels: dict[str, dict[str, Levels]] = {}
    where: Texts = []
    # The rest are ingest's.
    values: str | None = None
    detection_p: float | None = None
    r_object: str | None = None
    sample_columns: Texts = []
    annotation: str | None = None
    id_column: str | None = None
    age_column: str | None = None
    sex_column: str | None = None
    sex_codes: str | dict[str, str] | None = None

    def ingest_options(self) -> dict[str, Any]:
        own = {"path", "summaries", "tissue", "region", "role", "columns", "levels", "where"}
        return self.model_dump(exclude=own, exclude_defaults=True)

    def labels(self) -> dict[str, list[str]]:
        """The words, other than its name, by which an analysis can choose this cohort."""
        return {"role": self.role, "tissue": [self.tissue or ""], "region": [self.region or ""]}


class _Top(_Table):
    title: str | None = None
    description: str = ""
    to: str | None = None
    cohorts: dict[str, Any] = {}
    analyses: dict[str, Any] = {}


@dataclass
class Mistakes:
    """A plan's mistakes, gathered so that they can all be put right in one go."""

    found: list[str] = field(default_factory=list)

    def add(self, place: str, problem: object) -> None:
        self.found.append(f"{place}: {' '.join(str(problem).split())}")

    def refuse(self, source: Path) -> None:
        if lines := [f"- {line}" for line in dict.fromkeys(self.found)]:
            raise InputError("\n".join([f"{source} has {counted(len(lines), 'mistake')}, so nothing was run.", *lines]))


@dataclass(frozen=True)
class Plan:
    source: Path
    title: str
    description: str
    to: str
    cohorts: dict[str, CohortEntry]
    analyses: dict[str, dict[str, Any]]

    def locate(self, path: str) -> str:
        """Where a path in the plan leads: it is relative to the plan's own file."""
        return path if is_url(path) else str(self.source.parent / Path(path).expanduser())


def read_plan(path: str | os.PathLike[str], mistakes: Mistakes) -> Plan:
    """Read a plan. What is faulty is added to ``mistakes`` and left out, so that the rest can still be checked."""
    source = Path(path).expanduser()
    try:
        top = _valid_part(_Top, _parsed(source), "", mistakes)
    except OSError as error:
        raise InputError(f"Cannot read the plan {source}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The plan {source} is not text in UTF-8. Save it as that.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"The plan {source} is not valid TOML: {error}. Text goes in quotes, and a Windows path in single ones."
        ) from error
    if not top.cohorts:
        mistakes.add("cohorts", 'There are none. Give each a table, such as [cohorts.first] with path = "beta.csv".')
    cohorts = {
        name: _valid_part(CohortEntry, table, f"cohorts.{name}.", mistakes)
        for name, table in _named_tables(top.cohorts, "cohorts", mistakes).items()
    }
    to = top.to or f"{source.stem}-results"
    to = to if is_url(to) else str(source.parent / Path(to).expanduser())
    analyses = _named_tables(top.analyses, "analyses", mistakes)
    return Plan(source, top.title or source.stem, top.description.strip(), to, cohorts, analyses)


def _parsed(source: Path) -> dict[str, Any]:
    text = source.read_text(encoding="utf-8-sig")
    with suppress(RecursionError):
        if not re.search(_ENDLESS_KEY, text) and not is_too_deep(tables := tomllib.loads(text)):
            return tables
    raise InputError(f"The plan {source} nests lists or tables over {DEEPEST} deep. Check that it is a plan.")


def _named_tables(tables: dict[str, Any], part: str, mistakes: Mistakes) -> dict[str, dict[str, Any]]:
    """The tables of cohorts or analyses. Their names become file names, on disks that may ignore letter case."""
    seen = {POOLED, "all", "cohort", "ingest"}
    for name, table in tables.items():
        if not isinstance(table, dict):
            mistakes.add(f"{part}.{name}", f"This must be a table of its own, headed [{part}.{name}].")
        elif not re.fullmatch(NAME, name, re.ASCII):
            mistakes.add(f"{part}.{name!r}", "A name is a few words of letters, digits and '_', joined by '-'.")
        elif name.casefold() in seen:
            mistakes.add(f"{part}.{name}", "This name is already taken. Choose another.")
        seen.add(name.casefold())
    return {name: table for name, table in tables.items() if isinstance(table, dict)}


def plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    """A key may be spelt as the command line's option is."""
    return {key.casefold().replace("-", "_"): value for key, value in table.items()}


def _valid_part(model: type[Model], table: dict[str, Any], prefix: str, mistakes: Mistakes) -> Model:
    table = plain_keys(table)
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problems = {str(problem["loc"][0]): problem for problem in error.errors()}
    for key, problem in problems.items():
        if problem["type"] == "extra_forbidden":
            mistakes.add(prefix + key, f"There is no such key. {suggestion(key, list(model.model_fields))}")
        else:
            mistakes.add(prefix + key, f"{problem['msg']}, not {problem['input']!r}.")
    return model.model_validate({key: value for key, value in table.items() if key not in problems})
