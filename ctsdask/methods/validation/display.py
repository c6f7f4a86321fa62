"""How each kind of validation is shown."""

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, joined
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.phenotype_display import by_method, sandwich, subject
from ctsdask.report.section import HITS, Entry, Section, p_text
from ctsdask.report.tables import to_table

_WELCH = "Welch 1947, Biometrika 34:28-35"


def validation(section: Section, entries: list[Entry]) -> None:
    result = entries[0].load()
    about = describe(result)
    show = {"specificity": _specificity, "replication": _replication, "overlap": _overlap}[str(about.check)]
    show(section, result, to_table(result))
    section.remarks.append(by_method(about))
    if about.check == "overlap":
        unit = "each region of neighbouring CpGs once" if about.method == "calibrated" else "CpGs as independent"
        section.methods.append(f"The overlap of hit lists was tested counting {unit}.")
    elif about.inference:
        if about.inference == "classic":
            kind = "those of least squares"
        else:
            kind = f"Welch's{section.cite(_WELCH)}" if about.check == "specificity" else sandwich(section)
        section.methods.append(f"In the validation across cohorts, standard errors were {kind}.")


def _specificity(section: Section, result: xr.Dataset, table: pd.DataFrame) -> None:
    lead = table.drop_duplicates("clock")
    named = [f"{row.estimate:+.2f} for {row.clock!s} ({p_text(row.p)})" for row in lead.itertuples()]
    section.findings.append(f"In the target cohorts, the correlation with age leads the others' by {joined(named, 4)}.")
    caption = "The target's lead in r, weighted by cohort size."
    section.add_table(caption, lead, ["clock", "estimate", "se", "p", "fdr"])
    table["cohort"] += np.where(table["cohort"].map(result["is_target"].to_series()), " *", "")
    section.add_table("Correlation with age; * marks the target.", table, ["cohort", "clock", "n", "r"])


def _replication(section: Section, result: xr.Dataset, table: pd.DataFrame) -> None:
    agree = table["agrees"] & (table["fdr"] < SIGNIFICANT)
    section.findings.append(
        f"In other cohorts, the mean β of the hyper and hypo hits moves the same way in {agree.sum():,} of "
        f"{counted(table['p'].count(), 'test')}, at {HITS}."
    )
    table["agrees"] = np.where(table["p"].isna(), "-", np.where(table["agrees"], "yes", "no"))
    columns = ["cohort", "cell_type", "term", "direction", "hits", "estimate", "r", "p", "fdr", "agrees"]
    section.add_table(f"Mean β of the hits against {subject(describe(result))}.", table, columns, long=True)


def _overlap(section: Section, result: xr.Dataset, table: pd.DataFrame) -> None:
    found, pairs = (table["fdr"] < SIGNIFICANT).sum(), counted(table["p"].count(), "pair")
    section.findings.append(f"{found:,} of {pairs} of hit lists overlap beyond chance, at {HITS}.")
    columns = ["cohort_a", "cell_type_a", "term_a", "cohort_b", "cell_type_b", "term_b", "hits_a", "hits_b"]
    columns += ["overlap", "expected", "fdr", "concordant", "shared_regions", "expected_regions"]
    section.add_table("Hits in common, among the CpGs that both tested.", table, columns, long=True)
