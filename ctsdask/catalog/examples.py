"""Real cohorts for the demos."""

from pathlib import Path

import pandas as pd

from ctsdask.catalog.downloads import fetch

BLOOD_FRACTIONS = ["Gran", "CD4T", "CD8T", "B", "Mono", "NK"]
"""The columns of the blood sheet that hold cell fractions."""

_LEAST_BATCH = 20


def blood_controls() -> tuple[Path, pd.DataFrame]:
    """The matrix and the sheet of Martin-Herranz et al. 2019's controls, at the CpGs of Hannum's clock.

    ``study`` names the batch of a sample in the twelve that have 20 or more, and is missing in the others.
    """
    from ctsdask.readers.tables import read_table

    sheet = read_table(fetch("controls_data_downstream.tsv"))
    large = sheet.groupby("Batch")["Batch"].transform("size") >= _LEAST_BATCH
    sheet = sheet[["GEO_sample", "Age_years", "Sex", *BLOOD_FRACTIONS]].assign(study=sheet["Batch"].where(large))
    return fetch("betas_for_probes_hannum_controls.csv"), sheet
