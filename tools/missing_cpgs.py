"""How far a clock moves when a random tenth of its CpGs is removed from real samples, by each rule.

python -m tools.missing_cpgs FOLDER_OF_REAL_DATA
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from ctsdask.catalog import typical
from ctsdask.catalog.clocks import clock_names
from ctsdask.core.choices import MISSING_RULES

_MOST_SAMPLES = 40
COHORTS = {
    "Murphy's cortex": ("MurphyGSE88890.rda", "brain"),
    "Pai's neurons": ("PaiGSE112179.rda", "brain"),
    "Horvath's cortex": ("MethylationDataExample55.rda", "brain"),
    "CTSclocks' liver": ("ExampleData_Liver.rda", "liver"),
    "GSE111629": ("GSE111629_horvath_clock_beta_values.csv", "blood"),
    "1,128 controls": ("betas_for_probes_hannum_controls.csv", "blood"),
    "methylclock's 27K": ("TestDataset.rda", "blood"),
}
TRIALS = [
    *((clock, name) for clock in ("neu-sin", "glia-sin") for name in ("Murphy's cortex", "Pai's neurons")),
    ("neu-sin", "Horvath's cortex"),
    ("cortical", "Murphy's cortex"),
    ("hep", "CTSclocks' liver"),
    ("liver", "CTSclocks' liver"),
    ("horvath2013", "Horvath's cortex"),
    ("horvath2013", "GSE111629"),
    ("hannum", "1,128 controls"),
    *((clock, "methylclock's 27K") for clock in ("phenoage", "vidal-bralo")),
]


def real_cohorts(data: Path) -> dict[str, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            name: cts.ingest(next(data.rglob(file)), to=Path(folder, f"{file}.zarr"), quiet=True)["beta"].to_pandas()
            for name, (file, _) in COHORTS.items()
        }


def removal_errors(cohorts: dict[str, pd.DataFrame], draws: int = 300) -> pd.DataFrame:
    """Root mean squares. No cohort is filled from itself, but for the one of liver: half of it fills the other half."""
    rows = {}
    for name, source in TRIALS:
        beta, (file, tissue) = cohorts[source], COHORTS[source]
        means = {other: cohorts[label].mean(axis=1) for label, (other, _) in COHORTS.items()}
        means[file] = beta.iloc[:, 1::2].mean(axis=1) if tissue == "liver" else pd.Series(dtype=float)
        beta = beta.iloc[:, ::2] if tissue == "liver" else beta
        clock = within(cts.load_clock(name), beta)
        blood = clock.model_copy(update={"fill": typical.blood_values(clock.cpgs).tolist(), "fill_tissue": None})
        with patch.object(typical, "cohort_means", means.get):
            moved = {rule: shifts(beta, clock, tissue, rule, draws) for rule in MISSING_RULES}
        moved["blood"] = shifts(beta, blood, tissue, "fill-any", draws)
        rows[name, source] = {
            "has": f"{len(clock.cpgs)} of {len(cts.load_clock(name).cpgs)}",
            "given": moved.pop("fill").notna().all(axis=1).mean(),
            **{rule: np.sqrt((shift**2).mean(axis=None)) for rule, shift in moved.items()},
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def within(clock: cts.Clock, beta: pd.DataFrame) -> cts.Clock:
    """The part of the clock whose CpGs all these samples have. The others stand at their fill values."""
    table = pd.DataFrame({"weights": clock.weights, "fill": clock.fill}, index=clock.cpgs)
    has = table.index.isin(beta.dropna().index)
    intercept = clock.intercept + table["weights"][~has] @ table["fill"][~has]
    part = {"cpgs": table.index[has].tolist(), **table[has].to_dict("list")}
    return clock.model_copy(update={"intercept": intercept, **part})


def shifts(beta: pd.DataFrame, clock: cts.Clock, tissue: str, rule: str, draws: int, size: int = 0) -> pd.DataFrame:
    """draw × sample: the change when ``size`` CpGs, or else a tenth, are removed. NaN where no age is given."""
    whole = beta.loc[clock.cpgs].iloc[:, :: -(-beta.shape[1] // _MOST_SAMPLES)].to_numpy()
    (cpgs, samples), random = whole.shape, np.random.default_rng(0)
    # Each draw is a group of its own, in which the removed CpGs have no value at all. The first is intact.
    copies = np.repeat(whole[:, None], draws + 1, axis=1)
    for draw in range(1, draws + 1):
        copies[random.choice(cpgs, size or max(1, round(cpgs / 10)), replace=False), draw] = np.nan
    groups = np.arange(draws + 1).repeat(samples)
    coords = {"cpg": clock.cpgs, "sample": range(len(groups)), "draw": ("sample", groups)}
    cohort = xr.Dataset({"beta": (("cpg", "sample"), copies.reshape(cpgs, -1))}, coords, {"tissue": tissue})
    result = cts.predict(cohort, clocks=clock, missing=rule, min_coverage=0, by="draw", quiet=True)
    ages = result["dnam_age"].to_pandas().sort_index().to_numpy().reshape(draws + 1, samples)
    return pd.DataFrame(ages[1:] - ages[0])


def guess_errors(cohorts: dict[str, pd.DataFrame], draws: int = 100) -> pd.Series:
    """The cohort's mean shift in each draw, where 1 to 16 CpGs are removed and only blood's values are known.

    Every clock of years that is filled from blood, on each cohort of another tissue that has 50 of its CpGs.
    """
    clocks = [cts.load_clock(name) for name in clock_names()]
    usable = [clock for clock in clocks if clock.fill_tissue and clock.unit == "years" and clock.input.step == "beta"]
    parts = [
        shifts(beta, part, "colon", "fill", draws, size).mean(axis=1)
        for name, beta in cohorts.items()
        for part in (within(clock, beta) for clock in usable)
        for size in (1, 2, 4, 8, 16)
        if COHORTS[name][1] != "blood" and len(part.cpgs) >= 50
    ]
    return pd.concat(parts)


if __name__ == "__main__":
    real = real_cohorts(Path(sys.argv[1]))
    for (name, source), row in removal_errors(real).iterrows():
        errors = " | ".join(f"{row[rule]:.1f}" for rule in ("fill-any", "blood", "drop"))
        print(f"| `{name}` | {source} | {row['has']} | {errors} | {row['given']:.0%} |")
    guesses = guess_errors(real)
    print(f"Of {len(guesses):,} gaps with no fit value, {guesses.notna().mean():.1%} get an age.")
    print(f"Of those, {(guesses.dropna().abs() > 2).mean():.1%} are shifted by over 2 years.")
