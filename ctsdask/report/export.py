"""Writing β, a sample sheet or a result to a table."""

import os
from collections.abc import Iterator
from typing import Any

import polars as pl
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.options import Exclude, Where
from ctsdask.engine.blocks import BLOCK_BYTES, batches, iter_blocks, regrouped
from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import running
from ctsdask.engine.source import rows_within
from ctsdask.engine.steps import as_step
from ctsdask.inputs.annotation import Manifest
from ctsdask.inputs.probes import kept_rows
from ctsdask.inputs.samples import select
from ctsdask.kinds.cohort import beta_of, sample_sheet
from ctsdask.report.files import write_frames, write_table

_FRAME_BYTES = 2**28


@as_step("annotation", "exclude")
def export(
    data: xr.Dataset,
    to: str | os.PathLike[str] | None,
    *,
    samples: bool = False,
    details: bool = False,
    annotation: Manifest | None = None,
    where: Where = None,
    exclude: Exclude = None,
    scheduler: Any = None,
    workers: int | None = None,
    quiet: bool = False,
) -> None:
    """Write a cohort's β, block by block, or a result, to a ``.csv``, ``.tsv`` or ``.parquet`` file.

    Parameters
    ----------
    data
        A cohort, or the Dataset that an analysis returned.
    to
        Text may be compressed, as ``.csv.gz``. None writes CSV to stdout.
    samples
        Write the sample sheet instead.
    details
        To a result's table, add the sample sheet, the CpG annotation and measures of quality.
    annotation
        A manifest, whose positions and genes are then those of the details.
    where
        Conditions that samples must meet, such as ``"age>=18"``.
    exclude
        Probes to leave out: ``"sex"`` for those on X and Y, ``"masked"``, files of their ids, or the ids.
    scheduler, workers, quiet
        Where it runs, and whether it shows its progress; see ``running``.

    Examples
    --------
    >>> cohort = cts.simulate(300, 80)
    >>> cts.export(cohort, "women.csv.gz", where="sex=female")
    >>> cts.export(cts.ewas(cohort, phenotype="age"), "effects.parquet")
    """
    with running(scheduler, workers, quiet):
        if (where and "sample" not in data.dims) or (exclude and "cpg" not in data.dims):
            raise InputError("--where chooses samples and --exclude CpGs, and this result has no such rows.")
        if annotation is not None and ("beta" in data or samples):
            raise InputError("--annotation is for the --details of a result by CpG.")
        chosen = select(data, where).chosen if where else None
        rows = kept_rows(data, exclude)
        if "beta" in data and not samples:
            write_frames(_beta_frames(data, rows, chosen), to)
            return
        data = data.isel({dim: kept for dim, kept in (("sample", chosen), ("cpg", rows)) if kept is not None})
        write_table(sample_sheet(data) if samples else data, to, details, annotation)


def _beta_frames(cohort: xr.Dataset, rows: Positions | None, chosen: Positions | None) -> Iterator[pl.DataFrame]:
    cpgs = cohort.indexes["cpg"] if rows is None else cohort.indexes["cpg"][rows]
    samples = cohort.indexes["sample"] if chosen is None else cohort.indexes["sample"][chosen]
    names = [str(name) for name in samples]
    # Each frame has a cost for each column, so those of a wide cohort are many blocks high.
    height = max(rows_within(BLOCK_BYTES, 4 * len(names), 2**17), rows_within(_FRAME_BYTES, 4 * len(names), 2048))
    blocks = (block if chosen is None else block[:, chosen] for block in iter_blocks(beta_of(cohort), rows=rows))
    with progress("export", len(cpgs)) as advance:
        for span, values in zip(batches(len(cpgs), height), regrouped(blocks, height), strict=True):
            frame = pl.DataFrame(values, schema=names, orient="row", nan_to_null=True)
            yield frame.insert_column(0, pl.Series("cpg", cpgs[span].astype(str)))
            advance(len(values))
