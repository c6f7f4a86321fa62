"""The fractions that intrinsic clocks were scored with, as terms of a model.

An intrinsic clock takes out of each CpG all that goes with the fractions, the part of age that does included. So among
people of one age its score depends on the fractions, and a loss of neurons would pass for slower ageing.
"""

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.kinds.description import describe
from ctsdask.models.adjustments import products
from ctsdask.models.design import Design

OWN_FRACTIONS = "its own cell fractions"


def own_fractions(ages: xr.Dataset, samples: pd.Index) -> list[Floats]:
    """For each clock, sample × type. A clock that used no fractions has no columns."""
    if "own_fraction" not in ages:
        if ages["relative"].any():
            raise InputError(
                f"These ages by {listing(ages.indexes['clock'][ages['relative'].values.astype(bool)])} lack the cell "
                "fractions that they were made with, which the model needs. Run predict again."
            )
        return [np.empty((len(samples), 0))] * ages.sizes["clock"]
    values = ages["own_fraction"].reindex(sample=samples).transpose("clock", "sample", "own_type").values
    tables = (pd.DataFrame(each).dropna(axis=1, how="all") for each in values)
    return [table.fillna(table.mean()).to_numpy(float) for table in tables]  # A sample without them has no age either.


def designs_by_clock(ages: xr.Dataset, sheet: pd.DataFrame, columns: Design) -> list[tuple[Positions, Design]]:
    """The clocks that can take ``columns`` as it is, and each of the others with its own fractions added."""
    fractions = own_fractions(ages, sheet.index)
    apart = [name for name in describe(ages).scored_apart if name in sheet]
    groups = sheet.groupby(apart, dropna=False).ngroup().to_numpy() if apart else np.zeros(len(sheet))
    members = pd.get_dummies(groups[columns.samples]).to_numpy()
    designs = [(np.flatnonzero([not own.size for own in fractions]), columns)]
    for clock, own in enumerate(fractions):
        if own.size:
            in_groups = products(members, own[columns.samples])
            designs.append((np.array([clock]), columns.adjusted_for(OWN_FRACTIONS, in_groups)))
    return [(clocks, design) for clocks, design in designs if clocks.size]
