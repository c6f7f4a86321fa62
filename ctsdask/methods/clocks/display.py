"""How DNAm ages, their acceleration, their tests and their diagnostics are shown."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, joined, listing
from ctsdask.inputs.seen import seen_in
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.clocks import plots
from ctsdask.methods.clocks.ages import in_years, is_age, predicted, what_is_predicted
from ctsdask.methods.clocks.analyses import EL_KHOURY
from ctsdask.methods.clocks.marks import remarked, units, untrained
from ctsdask.methods.phenotype_display import Tested, by_method, subject, with_one_fdr
from ctsdask.report.section import HITS, Entry, Plot, Section, among, cohort_by_cohort, p_text, span, stacked

_TESTED = ["n", "estimate", "se", "p", "fdr", "joint_p", "trained_on"]
_HAZARDS = ["events", "sd", *(f"hazard_ratio{per}{end}" for per in ("", "_per_sd") for end in ("", "_low", "_high"))]


def _rows(result: xr.Dataset, names: list[str]) -> pd.DataFrame:
    """Those of the variables ``names`` that it has, by clock or cell type and anything else that they are by."""
    table = result[[name for name in names if name in result]].reset_coords(drop=True).to_dataframe().reset_index()
    return remarked(table, result)


def _across_cohorts(section: Section, tables: Mapping[str, pd.DataFrame], column: str, what: str) -> set[str]:
    """Add a finding on each clock's range of ``column``, outside its training samples. Returns the cohorts in it."""
    table = pd.concat(table.assign(cohort=name) for name, table in tables.items())
    tested = table[untrained(table)].dropna(subset=column)
    if len(tested):
        values = tested.groupby("clock", sort=False)[column]
        named = [
            f"{span(values.get_group(name), '.2f')} for {name}" for name in values.median().nlargest(len(table)).index
        ]
        held_out = ", outside the training samples" if "remark" in table else ""
        section.findings.append(f"{what}, {among(tested['cohort'])}{held_out}: {joined(named, 5)}.")
    return set(tested["cohort"])


def ages(section: Section, entries: list[Entry]) -> None:
    tables, of_ages, samples = {}, {}, 0
    for entry in entries:
        result = entry.load()
        tables[entry.cohort] = table = pd.concat([remarked(_accuracy(result), result), *_where_untrained(result)])
        of_ages[entry.cohort] = table[table["clock"].isin(result.indexes["clock"][is_age(result)])]
        samples += result.sizes["sample"]
    unseen = _across_cohorts(section, of_ages, "r with age", "Correlation with age")
    what = what_is_predicted(result)
    caption = f"{what} of {counted(samples, 'sample')}. Coverage is the median sample's share of a clock's weight."
    section.add_table(caption, stacked(tables))
    if section.printing:
        return
    drawn: list[tuple[Entry, Mapping[str, Plot]]] = []
    for entry in sorted(entries, key=lambda entry: entry.cohort not in unseen):
        equality = " The dashed one is equality." * bool(tables[entry.cohort]["median error"].notna().any())
        figures: dict[str, Plot] = {f"Each clock against age, with its line.{equality}": plots.dnam_ages}
        if tables[entry.cohort]["median error"].notna().any():
            figures["Bland–Altman plots, with the bias and its ±1.96 sd."] = plots.bland_altman
        if tables[entry.cohort]["r with age"].notna().any():
            drawn.append((entry, figures))
    section.add_cohort_pictures(drawn)
    section.methods += _prediction(what, describe(result).parameters)


def _accuracy(result: xr.Dataset) -> pd.DataFrame:
    known = "age" in result.coords and result["age"].dtype.kind in "fi"
    age = result["age"].to_series().astype(float) if known else pd.Series(np.nan, result.indexes["sample"])
    rows = []
    for (name, unit), comparable in zip(units(result).items(), in_years(result), strict=True):
        values, coverage = (each.sel(clock=name).to_series() for each in (predicted(result), result["coverage"]))
        both = pd.concat([values, age], axis=1).dropna()
        r = both.corr().iloc[0, 1] if len(both) > 2 else np.nan
        error = (values - age).abs().dropna().median() if comparable else np.nan
        rows.append((name, values.count(), coverage.dropna().median(), values.mean(), r, error, unit))
    columns = ["clock", "scored", "coverage", "mean", "r with age", "median error", "unit"]
    return pd.DataFrame(rows, columns=columns)


def _where_untrained(result: xr.Dataset) -> Iterator[pd.DataFrame]:
    """A row for each clock that was trained on only some of the samples, with its accuracy in the others."""
    clocks = result.indexes["clock"].intersection(describe(result).trained_here)
    for clock, seen in zip(clocks, seen_in(result, clocks, result.indexes["sample"]), strict=True):
        if not seen.all():
            yield _accuracy(result.sel(clock=[clock]).isel(sample=~seen)).assign(remark="its other samples")


def _prediction(what: str, given: dict[str, Any]) -> list[str]:
    rule = "counted as 0" if given["missing"] == "drop" else "took the cohort's mean, or the tissue's"
    return [
        f"{what} were predicted by {joined(given['clocks'], 30)}.",
        f"Missing values {rule}; a sample with under {given['min_coverage']:.0%} of a clock's weight was not scored.",
        *(["Samples were first normalised to Horvath's gold standard."] if given.get("normalise") else []),
    ]


def acceleration(section: Section, entries: list[Entry]) -> None:
    spreads, means, formulas = {}, [], {}
    for entry in entries:
        result = entry.load()
        values = result["acceleration"].to_series().groupby(["measure", "clock"], sort=False)
        table = values.agg(samples="count", mean="mean", sd="std").query("samples > 0").reset_index()
        table["mean"] = table["mean"].round(2) + 0
        table["unit"] = table["clock"].map(units(result))
        table["formula"] = table["measure"].map(result["formula"].to_series())
        spreads[entry.cohort] = remarked(table, result)
        means.append(remarked(pd.DataFrame(describe(result).means), result))
        formulas[entry.cohort] = f"Age acceleration was measured as: {'; '.join(result['formula'].values)}."
    section.add_table("Age acceleration.", stacked(spreads))
    section.methods += cohort_by_cohort(formulas)
    if len(tested := pd.concat(means, ignore_index=True)):
        _mean_accelerations(section, with_one_fdr(tested.astype({"se": float, "p": float}), untrained(tested)))


def _mean_accelerations(section: Section, table: pd.DataFrame) -> None:
    caption = "Each cohort's mean against 0."
    if (table["measure"] == "control").any():
        caption += " That of the measure control is in the samples that are not controls."
    if (table["measure"] != "control").any():
        caption += " A clock's own offset, or a slope under 1, moves it too."
    section.add_table(caption, table, ["cohort", "clock", "measure", "n", "mean", "se", "p", "fdr", "remark"])
    named = [
        f"{row['clock']} {row['mean']:+.1f} in {row['cohort']} ({row['measure']}, {p_text(row['p'])})"
        for _, row in table[table["fdr"] < SIGNIFICANT].sort_values("p").iterrows()
    ]
    if tests := table["fdr"].count():
        section.findings.append(
            f"Mean acceleration differs from 0 in {len(named):,} of {counted(tests, 'test')} at {HITS}"
            + (f": {joined(named, 3)}." if named else ".")
        )


def effect_text(row: pd.Series) -> str:
    what = row["clock"] if "clock" in row else f"the fraction of {row['cell_type']}"
    what += f" ({row['term']})" if "term" in row else ""
    if "hazard_ratio_per_sd" in row:
        return f"{what}, with a hazard ratio of {row['hazard_ratio_per_sd']:.2f} per sd"
    return f"{what} {row['estimate']:+.3g} {row.get('unit', '')}".strip()


def associations(section: Section, entries: list[Entry]) -> None:
    tested, tables = Tested(entries), []
    for group, effects in tested.groups():
        table = _rows(effects, [*_TESTED, *_HAZARDS]).assign(cohort=group.cohort)
        tables.append(table.assign(unit=table["clock"].map(units(effects))) if "unit" in effects.coords else table)
    table, about = pd.concat(tables, ignore_index=True), tested.about
    table = with_one_fdr(table, untrained(table))
    hits = table[table["fdr"] < SIGNIFICANT].sort_values("p")
    named = [f"{effect_text(row)} in {row['cohort']} ({p_text(row['p'])})" for _, row in hits.iterrows()]
    if len(counts := table.dropna(subset="fdr")):
        what = f"{counted(len(counts), 'test')} of {'clocks' if 'clock' in table else 'fractions'}"
        section.findings.append(
            f"Against {subject(about)}, {among(counts['cohort'])}: {len(hits):,} of {what} at {HITS}"
            + (f"; {joined(named, 2)}." if named else ".")
        )
    what = {"dnam_age": "DNAm ages", "score": "The clocks' scores"}.get(about.outcome or "", "Cell fractions")
    cited = section.cite(EL_KHOURY) if about.outcome == "dnam_age" else ""
    how = subject(about) if about.time else f"{about.phenotype}, each in one linear model{cited}"
    tested.explain(section, f"{what} were tested against {how}.")
    if "own FDR" in table:
        section.remarks.append("The FDR is over all the tests in the table. A result's own is within its cohort.")
    if "remark" in table:
        section.remarks.append("A clock's test in a cohort that it was trained on is biased, and does not count.")
    caption, effect = f"Effect of {subject(about)}.", ["estimate", "se"]
    if about.time:
        caption, effect = "Hazard ratios, with 95% intervals.", ["events", "per sd"]
        table["per sd"] = _intervals(table, "hazard_ratio_per_sd")
        if "clock" in table:
            caption, effect = f"{caption} A clock's sd is that of its residuals on age.", [*effect, "sd", "per unit"]
            table["per unit"] = _intervals(table, "hazard_ratio")
    columns = ["clock", "cell_type", "term", "n", *effect, "p", "fdr", "own FDR", "joint_p", "unit", "remark"]
    section.add_table(caption, table, ["cohort", *columns] if len(tables) > 1 else columns)


def _intervals(table: pd.DataFrame, name: str) -> list[str]:
    ratios = table[[name, f"{name}_low", f"{name}_high"]].itertuples(index=False)
    return ["-" if np.isnan(ratio) else f"{ratio:#.4g} ({low:#.4g} to {high:#.4g})" for ratio, low, high in ratios]


def diagnostics(section: Section, entries: list[Entry]) -> None:
    measures = ["n", "slope", "r", "rmse", "median_error", "bias", "far_samples"]
    measures += ["saturated_share", "discordant_share", "listed_share"]
    accuracy, bands, tests, methods = {}, {}, {}, {}
    drawn: list[tuple[Entry, Mapping[str, Plot]]] = []
    for entry in entries:
        result = entry.load()
        accuracy[entry.cohort] = _rows(result, measures)
        bias = result["band_bias"].transpose("clock", "age_band").to_pandas().dropna(how="all").round(1)
        bands[entry.cohort] = remarked(bias.reset_index(), result)
        if len(far := result.indexes["sample"][result["far"].any("clock").values]):
            samples = f"{counted(len(far), 'sample')} of {entry.cohort}"
            section.remarks.append(f"{samples} far from the recorded age, perhaps swapped: {listing(far, 10)}.")
        if "model" in result.dims:
            tests[entry.cohort] = _rows(result, ["estimate", "se", "p"])
            methods[entry.cohort] = by_method(describe(result))
        applying = plots.diagnostics_that_apply(result)
        drawn.append((entry, {str(inspect.getdoc(plot)).partition("\n")[0]: plot for plot in applying}))
    _across_cohorts(section, accuracy, "slope", "Slope on age")
    relative = " A clock that is relative to its cohort has no error or bias." if result["relative"].any() else ""
    section.add_table(f"Accuracy.{relative}", stacked(accuracy))
    section.add_table("Mean DNAm age − age, by age.", stacked(bands))
    if len(entries) == 1 and 1 < result.sizes["clock"] <= 10:
        section.add_grid("Correlations of the accelerations.", result["correlation"].to_pandas().round(2))
    if tests:
        about = describe(result)
        section.remarks += cohort_by_cohort(methods)
        caption = f"Effect of {about.phenotype} ({about.comparison}). One that goes when age is added is age's own."
        section.add_table(caption, stacked(tests))
    section.add_cohort_pictures(drawn)
    section.methods.append("Each clock was examined for its accuracy, its bias by age and the behaviour of its CpGs.")
