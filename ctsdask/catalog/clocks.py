"""Clocks by name or from a file."""

import os
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path

from ctsdask.model.clock import Clock
from ctsdask.model.errors import InputError
from ctsdask.model.files import is_file, local
from ctsdask.model.names import find_name, suggestion
from ctsdask.model.notes import note

ClockLike = str | os.PathLike[str] | Clock

_DATA = files(__package__) / "data"
_FOLDER = _DATA / "clocks"


@cache
def clock_names() -> tuple[str, ...]:
    """Of the bundled clocks."""
    return tuple(sorted(entry.name.removesuffix(".json") for entry in _FOLDER.iterdir()))


def load_clock(clock: ClockLike) -> Clock:
    """A bundled clock by its name, in any letter case, a clock file (``.json``), or a table of CpGs and weights."""
    if isinstance(clock, Clock):
        return clock
    if isinstance(clock, str) and (name := find_name(clock, clock_names())):
        return _bundled(name)
    if not is_file(clock):
        raise InputError(
            f"The clock {str(clock)!r} is neither a name nor a file. {suggestion(str(clock), list(clock_names()))}"
        )
    path = local(clock)
    return Clock.from_json(path.read_bytes(), str(clock)) if path.suffix.lower() == ".json" else _from_table(path)


def _from_table(path: Path) -> Clock:
    import pandas as pd

    from ctsdask.readers.weights import read_weights

    table = read_weights(path)
    fill = table.fill
    if fill.hasnans:
        with as_file(_DATA / "typical.parquet") as file:
            typical = pd.read_parquet(file, filters=[("cpg", "in", fill.index.tolist())])
        fill = fill.fillna(typical.set_index("cpg")["percent"] / 100)
    note(f"{path.name} is taken to give age in years, as {table.intercept:g} + Σ weight · β, with no transform.")
    stem = path.name.partition(".")[0]
    return Clock(
        name=f"own-{stem}" if not stem or find_name(stem, clock_names()) else stem,
        intercept=table.intercept,
        cpgs=table.weights.index.tolist(),
        weights=table.weights.tolist(),
        fill=[None if pd.isna(value) else value for value in fill],
    )


@cache
def _bundled(name: str) -> Clock:
    return Clock.from_json((_FOLDER / f"{name}.json").read_bytes(), name)
