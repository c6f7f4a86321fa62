"""Tables with one row a sample."""

import pandas as pd

from ctsdask.readers.cells import typed
from ctsdask.readers.files import FilePath
from ctsdask.readers.matching import match_samples
from ctsdask.readers.tables import flattened, read_cells


def read_sample_table(source: FilePath | pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """A table indexed by exactly ``samples``, without its id column; a sample that it lacks is all NaN."""
    frame = isinstance(source, pd.DataFrame)
    cells = flattened(source) if frame else read_cells(source)
    match = match_samples(cells, samples, "the table" if frame else str(source))
    cells = cells.drop(columns=match.column, errors="ignore")
    if "row" in cells and cells["row"].astype(str).str.isdigit().all():
        cells = cells.drop(columns="row")
    return typed(cells).reindex(match.rows).set_axis(samples)
