"""One cohort, with its CpGs in order, from any number of matrices."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Float32
from ctsdask.core.cpgs import arrow_ids, ascends
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.engine.blocks import iter_blocks
from ctsdask.files.paths import FilePath
from ctsdask.kinds.cohort import beta_of, coords_table, sample_sheet
from ctsdask.readers.cells import typed
from ctsdask.readers.matrices.matrix import Block, Matrix, check_sample_ids, check_size, no_probes
from ctsdask.readers.matrices.scale import as_beta
from ctsdask.readers.matrices.sources import open_matrices
from ctsdask.readers.matrices.spill import Spill, spill_in
from ctsdask.readers.probes import plain_ids
from ctsdask.readers.samples.sheets import SheetCells, SheetOptions, overlaid, read_sheet, without_hidden
from ctsdask.readers.tables import flattened

FILE_COLUMN = "source_file"


@dataclass(frozen=True)
class Reading:
    """How the user wants the matrices read."""

    scale: str | None
    detection_p: float
    r_object: str | None
    options: SheetOptions
    sheet: SheetCells | None
    """The sheet that will be attached afterwards."""


@dataclass(frozen=True)
class Gathered:
    annotation: pd.DataFrame
    """Indexed by CpG id, unique and sorted."""
    sheet: pd.DataFrame
    blocks: Iterator[Float32]
    readings: list[str]


@contextmanager
def gather_files(source: Sequence[FilePath] | pd.DataFrame, reading: Reading, scratch: Path) -> Iterator[Gathered]:
    """Reads the matrices side by side. A series matrix with an empty table serves as their sheet."""
    series: list[FilePath] = []
    with (
        spill_in(scratch) as spill,
        closing(open_matrices(source, reading.detection_p, reading.r_object, series)) as matrices,
    ):
        file_of: dict[str, str] = {}
        said: dict[str, list[str]] = {}
        sheets = []
        alone = isinstance(source, pd.DataFrame) or len(source) == 1
        count = 0
        for matrix in matrices:
            if alone and reading.sheet and matrix.samples:
                reading.sheet.match(pd.Index(matrix.samples), reading.options.id_column)
            _check_new(matrix, file_of)
            spill.add(as_beta(matrix, reading.scale or matrix.scale), matrix.cpgs, len(matrix.samples), matrix.where)
            _check_new(matrix, file_of)
            file_of |= dict.fromkeys(matrix.samples, matrix.where)
            check_size("The cohort", samples=len(file_of))
            for line in matrix.readings:
                said.setdefault(line, []).append(matrix.where)
            if matrix.sheets:
                own = [sheet[~sheet.index.duplicated()].reindex(matrix.samples) for sheet in matrix.sheets]
                sheets.append(flattened(pd.concat(own, axis=1).reset_index(drop=True)).set_axis(matrix.samples))
            count += 1
        cpgs = spill.finish()
        if not len(cpgs):
            raise no_probes(matrix.where)
        readings = [line if len(files) == count else f"{listing(files, 3)}: {line}" for line, files in said.items()]
        readings += _probe_readings(spill)

        sheet = pd.DataFrame(index=pd.Index(list(file_of), dtype="str"))
        # What the user says of the columns is about the sheet that the user gave, if there is one.
        options = SheetOptions() if reading.sheet else reading.options
        if sheets:
            cells = without_hidden(pd.concat(sheets))
            try:
                table, more = options.harmonise(cells)
            except InputError:
                if not reading.sheet:
                    raise
                table, more = typed(cells), []
            sheet, readings = overlaid(sheet, table), readings + more
        if series:
            read = read_sheet(SheetCells.read(series), sheet.index, options)
            sheet, readings = overlaid(sheet, read.table), readings + read.readings
        if 1 < count < len(sheet) and FILE_COLUMN not in sheet:
            names = {file: Path(file).name for file in file_of.values()}
            distinct = len(set(names.values())) == count
            sheet[FILE_COLUMN] = [names[file] if distinct else file for file in file_of.values()]
        yield Gathered(pd.DataFrame(index=cpgs), sheet, spill.blocks(), readings)


def _check_new(matrix: Matrix, file_of: dict[str, str]) -> None:
    if repeated := [sample for sample in matrix.samples if sample in file_of]:
        raise InputError(
            f"Sample ids occur more than once: {listing(repeated)}, in {matrix.where} and in "
            f"{file_of[repeated[0]]}. Give replicates ids of their own, or keep one of each."
        )


def _probe_readings(spill: Spill) -> list[str]:
    found = {
        "Probe ids are without their EPIC v2 suffix.": spill.suffixed,
        f"Averaged {counted(spill.replicated, 'replicate probe')} with the first of the same CpG.": spill.replicated,
        "The files differ in their CpGs: the store has them all, missing where a file lacks one.": spill.partial,
    }
    return [line for line, holds in found.items() if holds]


def as_cohort(
    source: np.ndarray | xr.DataArray | xr.Dataset, cpgs: Iterable[str] | None, samples: Iterable[str] | None
) -> xr.Dataset:
    if isinstance(source, xr.DataArray):
        return source.to_dataset(name="beta")
    if isinstance(source, xr.Dataset):
        return source
    if cpgs is None or samples is None:
        raise InputError("An array needs its labels: ingest(array, cpgs=..., sample_ids=..., to=...).")
    coords = {"cpg": pd.Index(list(cpgs)).astype(str), "sample": pd.Index(list(samples)).astype(str)}
    shape = (len(coords["cpg"]), len(coords["sample"]))
    if source.shape not in (shape, shape[::-1]):
        raise InputError(
            f"The array has the shape {source.shape}, but there are {shape[0]:,} cpgs and {shape[1]:,} sample_ids."
        )
    if isinstance(source, np.ma.MaskedArray):
        source = np.ma.filled(source.astype(np.float32), np.nan)
    return xr.Dataset({"beta": (("cpg", "sample"), source if source.shape == shape else source.T)}, coords)


@contextmanager
def gather_array(cohort: xr.Dataset, scale: str | None, scratch: Path) -> Iterator[Gathered]:
    """Streams a cohort straight through if its CpGs are in order already."""
    beta, sheet, where = beta_of(cohort), sample_sheet(cohort), "the array"
    if beta.dtype.kind not in "iuf":
        raise InputError(f"The array holds {beta.dtype}, not numbers. Convert it with astype(float).")
    check_size(where, cpgs=len(beta))
    check_sample_ids(sheet.index, where)
    ids = arrow_ids(cohort.indexes["cpg"])
    if ids.null_count:
        raise InputError("A CpG of the array has no id. Give each one its own.")

    def place(start: int, row: int, column: int) -> str:
        return f"{ids[start + row].as_py()} in sample {sheet.index[column]!r}"

    def blocks() -> Iterator[Block]:
        start = 0
        for values in iter_blocks(beta):
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.asarray(values, np.float32)
            yield Block(values, partial(place, start), ids[start : start + len(values)])
            start += len(values)

    matrix = Matrix(where, sheet.index.tolist(), blocks=blocks())
    plain = plain_ids(ids)
    annotation = coords_table(cohort, "cpg").set_axis(pd.Index(plain, dtype="str"))
    if plain.equals(ids) and ascends(ids):
        yield Gathered(annotation, sheet, (block.values for block in as_beta(matrix, scale)), matrix.readings)
        return
    with spill_in(scratch) as spill:
        spill.add(as_beta(matrix, scale), None, len(sheet), where)
        annotation = annotation[~annotation.index.duplicated()].reindex(spill.finish())
        yield Gathered(annotation, sheet, spill.blocks(), matrix.readings + _probe_readings(spill))
