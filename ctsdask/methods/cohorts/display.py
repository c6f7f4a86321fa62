"""How the checks of cohorts are shown."""

import pandas as pd

from ctsdask.core.names import joined
from ctsdask.report.section import Entry, Section


def checks(section: Section, entries: list[Entry]) -> None:
    """An entry gives the result of ``check``, or just its findings, which are all that a study keeps."""
    results = {entry.cohort: entry.load() for entry in entries}
    table = pd.concat(
        pd.DataFrame(getattr(each, "findings", each)).assign(cohort=name) for name, each in results.items()
    )
    for check, tried in table.reindex(columns=["check", "tried"]).dropna().itertuples(index=False):
        (section.used.references if check == "reference" else section.used.clocks).extend(tried)
    problem = table["status"] == "problem"
    if problem.any():
        section.warnings.append(f"The checks found problems in {joined(table['cohort'][problem].unique(), 8)}.")
    if len(entries) == 1:
        rows = []
        for row in table.itertuples():
            rows += [(row.status, row.check, row.message), *([("", "", row.remedy)] if row.remedy else [])]
        section.add_table("", pd.DataFrame(rows, columns=["status", "check", "finding"]))
        return
    worst = table.drop_duplicates(["cohort", "check"]).pivot(index="cohort", columns="check", values="status")
    section.add_grid("Checks.", worst.reindex(list(results)).fillna("skipped"))
    section.add_table("Problems.", table[problem], ["cohort", "message", "remedy"])
    section.notes += [f"{row.cohort!s}, {row.check!s}: {row.message!s}" for row in table[~problem].itertuples()]
