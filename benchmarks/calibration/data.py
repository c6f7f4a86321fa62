"""The real data that the scenarios are drawn from."""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from ctsdask.catalog.examples import BLOOD_FRACTIONS
from ctsdask.readers.r.__init__ import read_r

LYMPHOCYTES = "lymphocyte=CD4T+CD8T+B+NK"


def real_file(name: str) -> Path:
    """A file anywhere in the folder of test data."""
    folder = os.environ.get("CTSDASK_TEST_DATA")
    found = next(Path(folder).rglob(name), None) if folder else None
    if found is None:
        sys.exit(f"This scenario needs {name}, in the folder that CTSDASK_TEST_DATA names.")
    return found


@cache
def controls() -> pd.DataFrame:
    """The sheet of 1,128 blood controls of 14 batches (Martin-Herranz et al. 2019)."""
    return pd.read_csv(real_file("controls_data_downstream.tsv"), sep="\t", index_col=0, dtype={"Slide_ID": str})


@cache
def controls_beta() -> pd.DataFrame:
    """Theirs, at the 71 CpGs of Hannum's clock."""
    return pd.read_csv(real_file("betas_for_probes_hannum_controls.csv"), index_col=0)[controls().index]


@cache
def horvath_cpgs(series: str) -> pd.DataFrame:
    """β of a blood cohort, at the 353 CpGs of Horvath's clock."""
    return pd.read_csv(real_file(f"{series}_horvath_clock_beta_values.csv"), index_col=0)


def characteristic(series: str, key: str) -> pd.Series:
    """From GEO's ``key: value`` cells, for the samples of ``horvath_cpgs``."""
    cells = pd.read_csv(real_file(f"{series}_samples.tsv"), sep="\t", index_col="geo_accession", dtype=str).stack()
    found = cells[cells.str.startswith(f"{key}: ")].str.removeprefix(f"{key}: ").droplevel(1)
    return found.reindex(horvath_cpgs(series).columns)


@cache
def arthritis() -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """β (3,000 × 100), fractions and sheet of TOAST's blood cohort, from GSE42861."""
    cohort = read_r(real_file("RA_100samples.RData"))["RA_100samples"]
    return np.asarray(cohort["Y_raw"]), np.asarray(cohort["Prop"]), cohort["Pheno"].reset_index(drop=True)


@cache
def mucosa() -> np.ndarray:
    """β (24,273 × 24) of chromosomes 18 and 21 on EPIC, from GSE199057."""
    return np.asarray(read_r(real_file("beta.rda"))["beta"]).T


def adult_fractions(rng: np.random.Generator, samples: int, types: int = 6) -> pd.DataFrame:
    """Those of adults among the controls: six types, or granulocytes, monocytes and lymphocytes."""
    adults = controls().loc[lambda sheet: sheet["Age_years"] >= 18, BLOOD_FRACTIONS].clip(lower=0)
    drawn = adults.iloc[rng.choice(len(adults), samples, replace=samples > len(adults))].reset_index(drop=True)
    drawn = drawn if types == 6 else three_types(drawn)
    return drawn.div(drawn.sum(axis=1), axis=0)


def three_types(fractions: pd.DataFrame) -> pd.DataFrame:
    return fractions[["Gran", "Mono"]].assign(lymphocyte=fractions[["CD4T", "CD8T", "B", "NK"]].sum(axis=1))


def normal_noise(rng: np.random.Generator, cpgs: int, samples: int) -> np.ndarray:
    """Each row has a log-normal sd about 0.025."""
    return rng.standard_normal((cpgs, samples), np.float32) * rng.lognormal(np.log(0.025), 0.5, (cpgs, 1))


def real_noise(rng: np.random.Generator, cpgs: int, samples: int) -> np.ndarray:
    """As ``normal_noise``, but each row is a CpG of GSE111629 in random samples: skewed, and with far outliers."""
    rows = horvath_cpgs("GSE111629").to_numpy(np.float32)
    drawn = rng.permuted(rows[rng.integers(len(rows), size=cpgs)], axis=1)[:, :samples]
    drawn -= drawn.mean(axis=1, keepdims=True)
    return drawn * (rng.lognormal(np.log(0.025), 0.5, (cpgs, 1)) / drawn.std(axis=1, keepdims=True))


def gamma_noise(rng: np.random.Generator, cpgs: int, samples: int) -> np.ndarray:
    """Every row is skewed, by 1.4."""
    return (rng.gamma(2, size=(cpgs, samples)) - 2) * 0.02


@cache
def t_cells() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the donors in GSE59065 who gave both CD4 and CD8 T cells: β, each sample's donor, and whether it is CD8."""
    beta = horvath_cpgs("GSE59065")
    titles = pd.read_csv(real_file("GSE59065_samples.tsv"), sep="\t", index_col="geo_accession")["title"]
    parts = titles[beta.columns].str.extract(r"(.*)_CD([48])$").dropna()
    parts = parts[parts.duplicated(0, keep=False)]
    return beta[parts.index].to_numpy(), pd.factorize(parts[0])[0], (parts[1] == "8").to_numpy()
