"""Sections on what is measured of each sample, and on the clocks that measure it."""

import numpy as np
import pandas as pd

from ctsdask.core.names import counted, joined
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.contents import Entry
from ctsdask.report.marks import method_of, remarked, untrained
from ctsdask.report.page.parts import HITS, Part, Section, among, p_text, span
from ctsdask.report.plots import clocks as plots
from ctsdask.report.plots.fractions import cell_fractions
from ctsdask.report.plots.training import tuning_curve
from ctsdask.report.summaries.scores import clock_accuracy
from ctsdask.report.tables import to_table


def fractions(section: Section, entries: list[Entry]) -> None:
    results = {entry.cohort: entry.load() for entry in entries}
    rows = [
        {"cohort": name, "samples": int(result["fraction"].notnull().all("cell_type").sum())}
        | result["fraction"].mean("sample").to_series().round(3).to_dict()
        | {"marker coverage": float(result["coverage"].median()), "fit error": float(result["fit_error"].median())}
        for name, result in results.items()
    ]
    first = next(iter(results.values())).attrs
    section.add_table(f"Mean fractions, by the reference {first['reference']} ({first['method']}).", rows)
    section.add_picture("Cell fractions: medians, quartiles and outlying samples.", cell_fractions, lambda: results)


def ages(section: Section, entries: list[Entry]) -> None:
    tables, absolute = [], {}
    for entry in entries:
        result = entry.load()
        table = clock_accuracy(result)
        tables.append(table.assign(cohort=entry.cohort))
        absolute[entry.cohort] = table["median error"].notna().any() if table["r with age"].notna().any() else None
    table = pd.concat(tables)
    tested = table[untrained(table) & table["r with age"].notna()]
    if len(tested):
        order = tested.groupby("clock", sort=False)["r with age"].median().nlargest(len(tested)).index
        r = [f"{span(tested.loc[tested['clock'] == name, 'r with age'], '.2f')} for {name}" for name in order]
        held_out = ", outside the training cohorts" if "remark" in table else ""
        section.findings.append(f"Correlation with age, {among(tested['cohort'])}{held_out}: {joined(r, 5)}.")
    section.add_table(
        "DNAm ages. Coverage is the median share of a clock's weight that a sample has.",
        table,
        ["cohort", *table.columns.drop("cohort")],
    )
    parts = [Part(entry.cohort, entry.load) for entry in entries if absolute[entry.cohort] is not None]
    unseen = set(tested["cohort"])
    for part in section.drawn(sorted(parts, key=lambda part: part.name not in unseen)):
        group = part.name if len(parts) > 1 else ""
        section.add_picture(
            "Each clock against age, with its line. The dashed one is equality.", plots.dnam_ages, part.load, group
        )
        if absolute[part.name]:
            section.add_picture(
                "Bland–Altman plots, with the bias and its ±1.96 sd.", plots.bland_altman, part.load, group
            )


def acceleration(section: Section, entries: list[Entry]) -> None:
    spreads, means = [], []
    for entry in entries:
        result, rows = entry.load(), []
        table = to_table(result).dropna(subset="acceleration").groupby(["measure", "clock", "formula"], sort=False)
        for (measure, clock, formula), values in table["acceleration"]:
            spread = {"samples": len(values), "mean": round(values.mean(), 2) + 0, "sd": values.std()}
            rows.append({"cohort": entry.cohort, "clock": clock, "measure": measure, **spread, "formula": formula})
        spreads.append(remarked(pd.DataFrame(rows), result))
        means.append(remarked(pd.DataFrame([mean for mean in result.attrs["means"] if mean["p"] is not None]), result))
    section.add_table("Age acceleration.", pd.concat(spreads))
    if len(tested := pd.concat(means, ignore_index=True)):
        _mean_accelerations(section, tested)


def _mean_accelerations(section: Section, table: pd.DataFrame) -> None:
    table["fdr"] = benjamini_hochberg(np.where(untrained(table), table["p"], np.nan))
    columns = ["cohort", "clock", "measure", "n", "mean", "se", "p", "fdr", "remark"]
    section.add_table("Each cohort's mean against 0.", table, columns)
    named = [
        f"{row['clock']} {row['mean']:+.1f} in {row['cohort']} ({row['measure']}, {p_text(row['p'])})"
        for _, row in table[table["fdr"] < SIGNIFICANT].sort_values("p").iterrows()
    ]
    if tests := table["fdr"].count():
        section.findings.append(
            f"Mean acceleration differs from 0 in {len(named):,} of {counted(tests, 'test')} at {HITS}"
            + (f": {joined(named, 3)}." if named else ".")
        )


def diagnostics(section: Section, entries: list[Entry]) -> None:
    tables, tests, parts, methods = [], [], [], {}
    for entry in entries:
        result = entry.load().compute()
        tables.append(remarked(to_table(result), result).assign(cohort=entry.cohort))
        parts.append((Part(entry.cohort, entry.load), plots.diagnostics_that_apply(result)))
        if "model" in result.dims:
            tests.append(remarked(to_table(result[["estimate", "se", "p"]]), result).assign(cohort=entry.cohort))
            methods[entry.cohort] = method_of(result)
    table = pd.concat(tables)
    tested = table[untrained(table)].dropna(subset="slope")
    if slopes := [f"{span(rows['slope'], '.2f')} for {name}" for name, rows in tested.groupby("clock")]:
        held_out = ", outside the training cohorts" if "remark" in table else ""
        section.findings.append(f"Slope on age, {among(tested['cohort'])}{held_out}: {joined(slopes, 5)}.")
    columns = ["cohort", "clock", "n", "slope", "r", "rmse", "median_error", "bias", "far_samples"]
    section.add_table("Accuracy.", table, [*columns, "saturated_share", "discordant_share", "listed_share", "remark"])
    if tests:
        section.name_methods(methods)
        caption = "The phenotype without and with age in the model. An effect that goes when age is added is age's own."
        section.add_table(caption, pd.concat(tests), ["cohort", "clock", "model", "estimate", "se", "p", "remark"])
    for part, (_, applying) in zip(section.drawn([part for part, _ in parts]), parts, strict=False):
        for plot in applying:
            section.add_picture(
                str(plot.__doc__).replace("``", ""), plot, part.load, part.name if len(parts) > 1 else ""
            )


def training(section: Section, entries: list[Entry]) -> None:
    (entry,) = entries
    clock = entry.load()
    accuracy, data = clock.accuracy, clock.provenance["trained_on"]
    section.findings.append(
        f"The clock {clock.name} has {counted(len(clock.cpgs), 'CpG')}, from {counted(data['samples'], 'sample')}; its "
        f"tuning error is {accuracy['rmse']:.1f} years (RMSE; {accuracy['baseline_rmse']:.1f} with no CpG)."
    )
    section.remarks.append(
        f"{clock.description}. λ was chosen by {accuracy['method']}, so this error is a little optimistic; "
        "only another cohort gives a test error."
    )
    section.add_picture("The tuning error, and the number of CpGs, along the path of λ.", tuning_curve, entry.load)


def decomposition(section: Section, entries: list[Entry]) -> None:
    result = entries[0].load()
    means = result[["mean_intrinsic", "mean_low", "mean_high"]].to_pandas()
    shares = [
        f"{share:.0%} with {panel} (95% interval {low:.0%} to {high:.0%})"
        for panel, share, low, high in means.itertuples()
    ]
    section.findings.append(f"The intrinsic share of a clock's accuracy is {joined(shares)}.")
    columns = ["panel", "cohort", "n", "r2_unadjusted", "r2_adjusted", "intrinsic", "low", "high", "extrinsic"]
    section.add_table(
        "Shares of the accuracy of a clock on all CpGs, in each validation cohort.", to_table(result), columns
    )
