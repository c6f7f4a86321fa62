"""R's ``.rds``, ``.rda`` and ``.RData`` files, which have to be loaded whole."""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath, local, split_worksheet
from ctsdask.readers.files import EXTENSIONS, kind_of, open_bytes, reading
from ctsdask.readers.r.frames import READINGS
from ctsdask.readers.r.objects import Experiment, Unread, by_name
from ctsdask.readers.r.parser import pairs, parse, parts

# The serialised bytes, the arrays in this machine's byte order, and room for their labels and for copies.
_COPIES = 4

GEO_LIST = re.compile(r"GSE\d+(-GPL\d+)?_series_matrix")
"""In the name of each element of the list that GEOquery gives: the platforms of one series."""


def read_r(path: FilePath) -> dict[str, object]:
    """The objects of an R file by name, as ``objects.converted`` gives them.

    The one object of an ``.rds`` file takes the file's name.
    """
    if kind_of(path) != "r":
        raise InputError(f"{path} is not an R file. Save it with saveRDS or save.")
    content = _load(path)
    named = content.startswith(b"RD")
    # The parser has no error class of its own: a damaged file can trip it anywhere. R's NA is a signalling NaN.
    with reading(path, Exception), np.errstate(invalid="ignore"):
        node = parse(content)
        del content
        return by_name(
            list(pairs(node)) if named else [(re.sub(EXTENSIONS, "", Path(split_worksheet(path)[0]).name), node)]
        )


def read_r_objects(path: FilePath) -> dict[str, Any]:
    """The lists, data frames and environments of a published ``.rda`` file. An environment is a dict, as a list is."""
    found = {name: (by_name([(name, node)])[name], node) for name, node in pairs(parse(_load(path)))}
    return {name: by_name(parts(node)) if isinstance(value, Unread) else value for name, (value, node) in found.items()}


def read_r_table(path: FilePath, *, of_samples: bool = False) -> pd.DataFrame:
    """The one table of an R file, or the one that ``FILE#NAME`` names.

    Of an experiment it is the assay or, if a table ``of_samples`` is asked for, the sample sheet.
    """
    objects, (path, wanted) = read_r(path), split_worksheet(path)
    everything, found = leaves(objects), experiments(objects)
    tables = tables_in(objects)
    sheets = [name for owner, each in found.items() if (name := f"{owner}${each.samples_name}") in tables]
    if wanted is not None:
        chosen = called(wanted, tables)
    elif of_samples:
        chosen = [name for name in tables if name in sheets or name.rpartition("$")[0] not in found]
    else:
        chosen = [name for name in tables if name not in sheets]
    if not tables:
        refuse_unread(path, everything)
        raise InputError(
            f"{path} holds no matrix or data frame, only {listing(everything) or 'NULL'}. Save a table with saveRDS."
        )
    one_series = chosen and all(name in sheets and GEO_LIST.search(name) for name in chosen)
    if len(chosen) != 1 and not one_series:
        example = (chosen or list(tables))[0]
        raise InputError(f"{path} holds the tables {listing(tables, 20)}. Say which to read, as '{path}#{example}'.")
    if len(everything) > 1:
        note(f"Of the R objects in {path}, read {listing(chosen)}; {left_out(everything, chosen)}.")
    for name in chosen:
        for line in tables[name].attrs.pop(READINGS, []):
            note(f"{path}: {line}")
    return pd.concat([tables[name] for name in chosen]) if chosen[1:] else tables[chosen[0]]


def leaves(objects: Mapping[str, object]) -> dict[str, object]:
    """All that is in the objects, however deep in lists and experiments, under names such as ``list$part``."""
    found: dict[str, object] = {}
    for name, value in objects.items():
        if isinstance(value, Experiment):
            sheet = {value.samples_name: value.samples} if value.samples.shape[1] else {}
            value = value.assays | sheet | {slot: Unread(slot) for slot in value.others}
        if isinstance(value, dict):
            found |= {f"{name}${part}": leaf for part, leaf in leaves(value).items()}
        else:
            found[name] = value
    return found


def tables_in(objects: Mapping[str, object]) -> dict[str, pd.DataFrame]:
    return {name: value for name, value in leaves(objects).items() if isinstance(value, pd.DataFrame)}


def experiments(objects: Mapping[str, object]) -> dict[str, Experiment]:
    found = {}
    for name, value in objects.items():
        if isinstance(value, Experiment):
            found[name] = value
        elif isinstance(value, dict):
            found |= {f"{name}${part}": each for part, each in experiments(value).items()}
    return found


def called(wanted: str, names: Iterable[str]) -> list[str]:
    """The names that are ``wanted``, or else end in it, or else do so in another letter case."""
    names = list(names)
    ends = [name for name in names if f"${name}".casefold().endswith(f"${wanted}".casefold())]
    return [name for name in names if name == wanted] or [name for name in ends if name.endswith(wanted)] or ends


def left_out(everything: Iterable[str], used: Iterable[str]) -> str:
    taken = set(used)
    return f"left out {listing((name for name in everything if name not in taken), 20) or 'none'}"


def refuse_unread(path: FilePath, everything: Mapping[str, object]) -> None:
    """Names the first object that R could turn into a matrix, if there is one."""
    for name, value in everything.items():
        if isinstance(value, Unread) and value.conversion:
            whole = name.rpartition("$")[0] if value.is_assay else name
            raise InputError(
                f"In {path}, {name!r} is of the class {value.kind}, which {value.why} and is not read. In R, with "
                f"{whole!r} as x: saveRDS({value.conversion.format('x')}, 'beta.rds')"
            )


def _load(path: FilePath) -> bytes:
    import psutil

    free = psutil.virtual_memory().available
    size = local(path).stat().st_size
    content = io.BytesIO()
    with open_bytes(path) as stream, reading(path):
        while (needed := max(size, content.tell()) * _COPIES) <= free:
            if not (piece := stream.read(2**24)):
                return content.getvalue()
            content.write(piece)
    raise InputError(
        f"{path} is an R file, which has to be loaded whole. That takes at least {needed / 1e9:.1f} GB of "
        f"memory, and {free / 1e9:.1f} GB are free. Text and Parquet of any size are streamed; in R: "
        "data.table::fwrite(as.data.frame(beta), 'beta.csv.gz', row.names = TRUE)"
    )
