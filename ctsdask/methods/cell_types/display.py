"""How cell fractions are shown."""

import pandas as pd

from ctsdask.catalog.references import REFERENCES
from ctsdask.kinds.description import Description, describe
from ctsdask.methods.cell_types.plots import cell_fractions
from ctsdask.report.section import Entry, Section, cohort_by_cohort

_FITS = {"rpc": "robust partial correlations", "cp": "constrained projection", "cbs": "support vector regression"}


def fractions(section: Section, entries: list[Entry]) -> None:
    results = {entry.cohort: entry.load() for entry in entries}
    tables = {name: result["fraction"].to_pandas().dropna() for name, result in results.items()}
    abouts = {name: describe(result) for name, result in results.items()}
    fits = [
        {"cohort": name, "samples": len(tables[name]), "reference": about.reference, "method": about.estimator}
        | {"marker coverage": f"{results[name]['coverage'].median():.0%}"}
        | {"fit error": float(results[name]["fit_error"].median())}
        for name, about in abouts.items()
    ]
    section.add_table("The fit. Coverage and error are those of the median sample.", pd.DataFrame(fits))
    if len(tables) == 1:
        spread = tables[entries[0].cohort].agg(["mean", "std", "min", "max"]).T.rename(columns={"std": "sd"})
        section.add_grid("Fractions.", spread.rename_axis("cell type").round(3))
    else:
        means = pd.DataFrame([table.mean() for table in tables.values()], pd.Index(list(tables), name="cohort"))
        section.add_grid("Mean fractions.", means.round(3))
    section.add_picture("Cell fractions: medians, quartiles and outlying samples.", cell_fractions, lambda: results)
    section.methods += cohort_by_cohort({name: _method(section, about) for name, about in abouts.items()})


def _method(section: Section, about: Description) -> str:
    name = about.parameters["reference"]
    source = "a reference of the study's own"
    if name in REFERENCES:
        source = f"the reference {name}{section.cite(REFERENCES[name].citation)}"
    return f"Cell fractions were estimated by {_FITS[about.parameters['method']]}, with {source}."
