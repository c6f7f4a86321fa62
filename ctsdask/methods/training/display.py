"""How a trained clock, and the shares of a clock's accuracy, are shown."""

import pandas as pd

from ctsdask.core.names import counted, joined
from ctsdask.methods.training.plots import tuning_curve
from ctsdask.methods.training.record import fold_column, fold_table
from ctsdask.report.section import Entry, Section

_HEADINGS = {"rmse": "RMSE", "mae": "MAE", "auc": "AUC", "baseline_rmse": "RMSE with no CpG"}


def training(section: Section, entries: list[Entry]) -> None:
    (entry,) = entries
    clock = entry.load()
    accuracy, record, noun = clock.accuracy, clock.provenance, "clock" if clock.is_age else "score"
    data, given, path = record["trained_on"], record["parameters"], accuracy["path"]["lambda"]
    error = f"RMSE {accuracy['rmse']:.3g}{' years' * clock.is_age} ({accuracy['baseline_rmse']:.3g} with no CpG)"
    if "auc" in accuracy:
        error = f"AUC {accuracy['auc']:.3f}"
    elif not clock.is_age:
        error = f"r = {accuracy['r']:.3f}, {error}"
    section.findings.append(
        f"The {noun} {clock.name} has {counted(len(clock.cpgs), 'CpG')} of {data['cpgs']:,}, from "
        f"{counted(data['samples'], 'sample')}. Tuning {'error' if clock.is_age else 'accuracy'}: {error}."
    )
    section.remarks.append(f"{clock.description}.")
    if "selection" in record:
        *folds, whole = record["selection"]["hits"]
        spread = f", and {min(folds):,} to {max(folds):,} by fold" if folds else ""
        hits = f"At FDR < {given['fdr']}: {whole:,} with all the samples{spread}. " if given["fdr"] else ""
        section.remarks.append(f"{hits}The elastic net was given the best {record['selection']['used']:,}.")
    more = "" if "auc" in accuracy else f" Mean absolute error {accuracy['mae']:.3g}"
    more += f", r = {accuracy['r']:.3f}." if clock.is_age else "." * bool(more)
    section.remarks += [
        f"α = {given['alpha']:g}; λ = {accuracy['lambda']:.3g}, no. {path.index(accuracy['lambda']) + 1} of "
        f"{len(path)}, by {accuracy['method']}.{more}",
        "The held-out samples chose λ, so this is a little optimistic: only another cohort gives a test error.",
    ]
    caption = "The tuning error, and the number of CpGs, along the path of λ"
    if column := fold_column(clock):
        table = fold_table(clock).rename(columns=_HEADINGS).rename_axis(column)
        section.add_grid(f"The accuracy in each held-out {column}.", table)
        caption += f"; and the accuracy in each held-out {column}"
    section.add_picture(f"{caption}.", tuning_curve, entry.load)
    fitted = ""
    if given.get("transform"):
        fitted = " of Horvath's log-linear transform of age"
    elif "auc" in accuracy:
        fitted = " of the two levels, coded 0 and 1"
    section.methods += [
        f"The {noun} {clock.name} ({clock.description}) is an elastic net{fitted}.",
        f"It has α = {given['alpha']:g}, and λ by {accuracy['method']}.",
    ]


def decomposition(section: Section, entries: list[Entry]) -> None:
    result, rows, shares = entries[0].load(), [], []
    for panel in result.indexes["panel"]:
        one = result.sel(panel=panel, drop=True)
        for name, row in one.to_dataframe().iterrows():
            own = _shares(row["intrinsic"], row["low"], row["high"])
            rows.append((panel, name, int(row["n"]), row["r2_unadjusted"], row["r2_adjusted"], *own))
        mean, low, high = (float(one[f"mean_{name}"]) for name in ("intrinsic", "low", "high"))
        rows.append((panel, "mean", int(one["n"].sum()), None, None, *_shares(mean, low, high)))
        shares.append(f"{mean:.0%} with {panel} (95% interval {low:.0%} to {high:.0%})")
    section.findings.append(f"The intrinsic share of a clock's accuracy is {joined(shares)}.")
    header = ["panel", "cohort", "n", "R² unadjusted", "R² adjusted", "intrinsic", "95% interval", "extrinsic"]
    caption = "Shares of the accuracy of a clock on all CpGs, in each validation cohort."
    section.add_table(caption, pd.DataFrame(rows, columns=header))
    section.methods.append(
        "The intrinsic share is the ratio of the R² with age of two clocks on all CpGs, with and without "
        "adjustment for cell fractions; its interval is a bootstrap's."
    )


def _shares(intrinsic: float, low: float, high: float) -> tuple[str, str, str]:
    return f"{intrinsic:.1%}", f"{low:.1%} to {high:.1%}", f"{1 - intrinsic:.1%}"
