"""What tests and their meta-analysis print."""

from typing import Any

import xarray as xr

from ctsdask.core.names import counted
from ctsdask.kinds.effects import SIGNIFICANT, cohorts_pooled
from ctsdask.report.hits import hit_counts, with_one_fdr
from ctsdask.report.marks import method_of, remarked, training_remarks
from ctsdask.report.summaries.scores import units
from ctsdask.report.summaries.text import aligned, by_cohort, shown, whole
from ctsdask.report.tables import to_table

_MODELS = {"reml": "random effects (REML)", "dl": "random effects (DerSimonian–Laird)", "fixed": "a fixed effect"}


def _heading(result: xr.Dataset) -> str:
    about = result.attrs
    adjusted = [*about["covariates"], *(["cell fractions"] if about.get("panel") else [])]
    return (
        f"Effect of {about['phenotype']} ({about['contrast']}) in {counted(about['samples'], 'sample')}"
        + (f", adjusted for {', '.join(adjusted)}" if adjusted else "")
        + f"; {method_of(result)}"
    )


def _hits(result: xr.Dataset) -> str:
    return whole(hit_counts(result).rename(columns={"hits": f"FDR < {SIGNIFICANT}"}))


def hits_summary(result: xr.Dataset) -> str:
    """Of CellDMC or an EWAS: the hits, and the smallest effect that could have been one."""
    lines = [_heading(result), _hits(result)]
    if "joint_fdr" in result:
        grouped = "cohort" in result["joint_fdr"].dims
        fdr = (with_one_fdr(result, "joint_p", "joint_fdr") if grouped else result)["joint_fdr"]
        hits = counted(int((fdr < SIGNIFICANT).sum()), "hit")
        lines.append(f"Joint test across cell types: {hits}{', with the FDR over all the groups' * grouped}.")
    lines.append(f"detectable: the smallest change of β ({result.attrs['contrast']}) that would be found 4 times in 5.")
    return "\n".join(lines)


def associations_summary(result: xr.Dataset) -> str:
    names = [name for name in ("n", "estimate", "se", "p", "fdr", "trained_on") if name in result]
    table = result[names].reset_coords(drop=True).to_dataframe().reset_index()
    if "unit" in result.coords:
        table["unit"] = table["clock"].map(units(result))
    about = result.attrs | ({"panel": None} if "cell_type" in result.dims else {})
    table = remarked(table, result).drop(columns="trained_on", errors="ignore")
    return f"{_heading(result.assign_attrs(about))}\n{whole(table)}"


def pooled_summary(result: xr.Dataset) -> str:
    about = result.attrs
    what = f" of {about['phenotype']}" if "phenotype" in about else "s"
    what += f" ({about['contrast']})" if "contrast" in about else ""
    size = counted(cohorts_pooled(result), "cohort") + (
        f", {counted(about['samples'], 'sample')}" if "samples" in about else ""
    )
    how = _MODELS[about["model"]] + ", Hartung–Knapp" * bool(about.get("hartung_knapp"))
    lines = [f"Pooled effect{what} in {size}, by {how}; {method_of(result)}"]
    if "cpg" in result.dims:
        lines += [
            _hits(result),
            "",
            by_cohort(result["inflation"], "Inflation (λ) in each cohort; true effects raise it too"),
        ]
    else:
        columns = ["estimate", "ci_low", "ci_high", "p", "fdr", "i2", "k", "direction", "loo_p", "subgroup_p", "unit"]
        lines.append(shown(to_table(result), [*map(str, result["estimate"].dims), *columns]))
        lines += [f"{clock} is pooled {remark}." for clock, remark in training_remarks(result).items()]
    if "relative" in result.coords and result["relative"].any():
        lines += [
            "",
            by_cohort(
                result["slope"].isel(clock=result["relative"].values.astype(bool)), "Slope on age in each cohort"
            ),
        ]
    return "\n".join(lines)


def shared_summary(header: dict[str, Any], path: object) -> str:
    """All the text that leaves the site."""
    about = dict(header["about"])
    groups = about.pop("sampling")["groups"]
    fields = {
        **about,
        **header["keys"],
        "kept": sorted({f"{k}={v}" for g in groups.values() for k, v in g["shared"].items()}),
    }
    rows = [
        (key, ", ".join(value) if isinstance(value, list) else str(value)) for key, value in fields.items() if value
    ]
    return (
        f"Wrote {path}. It holds estimates, errors, degrees of freedom and counts, a hash of each cohort's whole list "
        f"of samples, and this:\n{aligned(['field', 'value'], rows)}"
    )
