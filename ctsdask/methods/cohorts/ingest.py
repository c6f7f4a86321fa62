"""Making a store from the files, tables or arrays that a cohort comes as."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import gettempdir
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.geo import ACCESSION, fetch_series
from ctsdask.core.arrays import Float32
from ctsdask.core.choices import SCALES
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, choose, counted
from ctsdask.core.notes import as_typed, collecting, current_notes, note
from ctsdask.core.parameters import Options
from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import running
from ctsdask.engine.source import is_in_memory
from ctsdask.engine.steps import Step
from ctsdask.files.cloud import is_url
from ctsdask.files.location import StorePath
from ctsdask.files.paths import FilePath, copied
from ctsdask.kinds.cohort import STORED_COHORT
from ctsdask.kinds.description import describe
from ctsdask.methods.cohorts.update_annotation import annotated
from ctsdask.readers.annotation import read_annotation
from ctsdask.readers.files import find_files
from ctsdask.readers.matrices.gather import Reading, as_cohort, gather_array, gather_files
from ctsdask.readers.matrices.statistics import choosing_samples
from ctsdask.readers.samples.sheets import SheetCells, SheetOptions, SheetSource, overlaid, read_sheet
from ctsdask.store.cohort import open_cohort
from ctsdask.store.create import check_vacant, create_store

Source: TypeAlias = FilePath | Sequence[FilePath] | pd.DataFrame | np.ndarray | xr.Dataset | xr.DataArray


def ingest(
    source: Source,
    *,
    to: StorePath,
    samples: SheetSource | Sequence[SheetSource] | None = None,
    tissue: str | None = None,
    name: str | None = None,
    values: str | None = None,
    detection_p: float = 0.01,
    r_object: str | None = None,
    sample_columns: Names = None,
    annotation: FilePath | pd.DataFrame | None = None,
    id_column: str | None = None,
    age_column: str | None = None,
    sex_column: str | None = None,
    sex_codes: str | Mapping[str, str] | None = None,
    cpgs: Iterable[str] | None = None,
    sample_ids: Iterable[str] | None = None,
    scratch: FilePath | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    quiet: bool = False,
) -> xr.Dataset:
    """Write a new store, and open it. The layout of a file is told from its content.

    Parameters
    ----------
    source
        A matrix in text, Parquet, Feather, Excel or an R file; several of them, or a folder, which are joined
        on the union of their CpGs; a GEO series such as ``"GSE41169"``, with any ``"#WORDS"`` from the names of
        the supplementary files to take; a DataFrame; an array; or a cohort, which may be lazy and keeps its
        coordinates.
    to
        The folder or URL of the store. A complete store is never overwritten.
    samples
        The sample sheet, or a GEO series matrix. Its rows are matched to the samples by id.
    tissue, name
        Kept with the store. The name is by default that of its folder.
    values
        ``"beta"``, ``"m"`` or ``"percent"``. By default they are told apart where there is no doubt.
    detection_p
        Where a file has detection p-values, a value whose p is above this becomes missing.
    r_object
        The matrix, assay or experiment to take from an R file that holds several.
    sample_columns
        The columns of the matrix that are samples, where others are statistics; ``*`` stands for any text.
    annotation
        A manifest or other table that gives the probes' chromosome, position or gene.
    id_column, age_column, sex_column
        The sheet's columns, where they cannot be told from the others.
    sex_codes
        What numbers stand for, such as ``"1=male,2=female"``.
    cpgs, sample_ids
        The labels of an array.
    scratch
        A folder with room for 4 bytes a value while the store is made; by default beside the store.
    scheduler, workers, quiet
        Where the work runs, and whether it shows progress and notes; see ``running``.

    Returns
    -------
    The cohort, as from ``open_cohort``. ``info`` lists how the files were read.

    Examples
    --------
    >>> import pandas as pd
    >>> beta = pd.DataFrame({"A": [0.1, 0.8], "B": [0.2, 0.9]}, index=["cg00000029", "cg00000108"])
    >>> sheet = pd.DataFrame({"sample": ["A", "B"], "age": [41, 67]})
    >>> cts.ingest(beta, samples=sheet, to="cohort.zarr", tissue="blood")["beta"].shape
    (2, 2)
    """
    options = Options(locals())
    with running(scheduler, workers, quiet):
        check_vacant(to)
        step = Step("ingest", movable=not is_in_memory(source))
        paths = {"to": step.writing(to), "scratch": step.writing(scratch)}
        paths |= {"samples": step.reading(samples), "annotation": step.reading(annotation)}
        step.run(write_store, step.reading(source), **vars(options) | paths)
    return open_cohort(to)


def write_store(source: Any, **keywords: Any) -> None:
    """The work of ``ingest``, with its keywords."""
    asked = SimpleNamespace(**(ingest.__kwdefaults__ or {}) | keywords)
    to, samples, annotation, name, tissue = asked.to, asked.samples, asked.annotation, asked.name, asked.tissue
    values, detection_p = asked.values, asked.detection_p
    check_vacant(to)
    scale = None if values is None else choose(values, SCALES, "kind of values")
    if not 0 <= detection_p <= 1:
        raise InputError(f"--detection-p must lie between 0 and 1, not {detection_p}. 1 keeps every value.")
    options = SheetOptions(asked.id_column, asked.age_column, asked.sex_column, asked.sex_codes)
    with running(), ExitStack() as stack:
        # The small files come first, so that a fault in one does not wait for the matrix.
        with collecting():
            cells = None if samples is None else SheetCells.read(samples)
            known = None if annotation is None else read_annotation(annotation)
            noted = current_notes()
        if isinstance(source, xr.Dataset):
            tissue = tissue or describe(source).tissue
            if describe(source).members and "cohort" in source.coords:
                source = source.drop_vars(STORED_COHORT, errors="ignore").rename(cohort=STORED_COHORT)
        if isinstance(source, str) and (series := ACCESSION.fullmatch(source)) and not Path(source).exists():
            source, chosen = fetch_series(series["accession"].upper(), series["words"])
            name, noted = name or series["accession"].upper(), chosen + noted
        folder = Path(asked.scratch).expanduser() if asked.scratch else _nearest_folder(to)
        given: Any = None
        if isinstance(source, np.ndarray | xr.DataArray | xr.Dataset):
            cohort = stack.enter_context(gather_array(as_cohort(source, asked.cpgs, asked.sample_ids), scale, folder))
        else:
            given = source if isinstance(source, pd.DataFrame) else find_files(source)
            stack.enter_context(copied([] if isinstance(given, pd.DataFrame) else given, folder))
            reading = Reading(scale, detection_p, asked.r_object, options, cells)
            with collecting(), choosing_samples(asked.sample_columns):
                cohort = stack.enter_context(gather_files(given, reading, folder))
                noted += current_notes()
        sheet, readings = cohort.sheet, noted + cohort.readings
        if cells is not None:
            read = read_sheet(cells, sheet.index, options)
            sheet = overlaid(sheet, read.table).rename(index=read.spellings)
            readings += read.readings
            if read.spellings:
                old, new = next(iter(read.spellings.items()))
                readings.append(
                    f"Undid R's changes to {counted(len(read.spellings), 'sample id')}: {old!r} is {new!r}."
                )
        probes = cohort.annotation
        if known is not None:
            probes = annotated(probes, *known, readings)
        blocks = _checked(cohort.blocks, len(probes))
        files, readings = [given, samples, annotation], list(map(as_typed, readings))
        create_store(
            to, blocks, annotation=probes, sheet=sheet, name=name, tissue=tissue, readings=readings, sources=files
        )
        for line in readings:
            note(line)


def _nearest_folder(store: StorePath) -> Path:
    """A folder on the store's disk, which has room for the data; the system's temporary folder often has not."""
    if is_url(store):
        return Path(gettempdir())
    path = Path(store).expanduser().resolve()
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def _checked(blocks: Iterator[Float32], count: int) -> Iterator[Float32]:
    seen = False
    with progress("Writing the store", count) as advance:
        for block in blocks:
            seen = seen or not np.isnan(block).all()
            yield block
            advance(len(block))
    if not seen:
        raise InputError("Every value is missing, or fails the detection p limit. Check the file and --detection-p.")
