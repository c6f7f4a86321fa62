"""How pooled effects, and a summary file, are shown."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.cpgs import places_in
from ctsdask.core.names import counted, joined
from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.effects import SIGNIFICANT, cohorts_pooled
from ctsdask.methods.clocks.display import effect_text
from ctsdask.methods.differential.counts import Tally
from ctsdask.methods.differential.display import add_cpg_pictures
from ctsdask.methods.differential.hit_display import add_hits
from ctsdask.methods.phenotype_display import by_method, subject
from ctsdask.methods.pooling.plots import forest
from ctsdask.report.section import HITS, Entry, Section, p_text
from ctsdask.report.tables import to_table
from ctsdask.report.text import aligned

_MODELS = {"reml": "random effects (REML)", "dl": "random effects (DerSimonian–Laird)", "fixed": "a fixed effect"}
_TAU2 = {
    "all tests": "its posterior, with a prior fitted to the CpGs by restricted likelihood",
    "each test": "the confidence distribution that Cochran's Q gives it",
}
_CITES = {
    "reml": ["Viechtbauer 2005, Journal of Educational and Behavioral Statistics 30:261-293"],
    "dl": ["DerSimonian and Laird 1986, Controlled Clinical Trials 7:177-188"],
    "knha": ["Hartung and Knapp 2001, Statistics in Medicine 20:1771-1782"],
}
_BACON = "van Iterson et al. 2017, Genome Biology 18:19"
_COLUMNS = (
    *("clock", "cell_type", "term", "subgroup", "k", "estimate", "ci_low", "ci_high"),
    *("hazard_ratio", "hazard_ratio_per_sd", "p", "fdr", "joint_p", "i2"),
    *("direction", "loo_p", "subgroup_p", "unit", "remark"),
)


def pooled(section: Section, entries: list[Entry]) -> None:
    (entry,) = entries
    result = entry.load()
    about, cohorts = describe(result), counted(cohorts_pooled(result), "cohort")
    lead = f"Pooled over {cohorts}, against {subject(about)}{', in M-values' * (about.scale == 'm')}"
    size = f"{cohorts}, {counted(about.samples, 'sample')}" if about.samples else cohorts
    section.remarks.append(f"Of {size}, under {_model(about)}. {by_method(about)}")
    section.methods.append(_method(section, about))
    if "cpg" in result.dims:
        _of_cpgs(section, result, lead)
        hits = add_hits(section, entries)
        if len(hits) and "without_p" in result:
            _hits_without_each(section, result, hits)
        add_cpg_pictures(section, entries, hits)
        section.add_picture("The strongest CpGs in each cohort, with 95% intervals.", forest, entry.load)
    else:
        _of_scores(section, result, lead)
        caption = "Forest plot: each cohort's effect and the pooled one, with 95% intervals."
        section.add_picture(caption, forest, entry.load)


def _model(about: Description) -> str:
    model = "random effects" if about.heterogeneity else _MODELS[str(about.model)]
    return f"{model}, with Hartung and Knapp's test" if about.hartung_knapp else model


def _method(section: Section, about: Description) -> str:
    classic = about.parameters.get("classic")
    errors = "taking each error as known" if classic else "allowing for each cohort's degrees of freedom"
    what = "CpGs" if "cpg" in about.dims else "clocks" if "clock" in about.dims else "cell fractions"
    cited = [*_CITES.get(str(about.model), []), *_CITES["knha"] * bool(about.hartung_knapp)]
    text = f"Effects on {what} were pooled by inverse variance under {_model(about)}{section.cite(*cited)}, {errors}."
    if about.heterogeneity:
        text += f" Each test was averaged over τ², weighted by {_TAU2[about.heterogeneity]}."
    if about.parameters.get("leave_one_out"):
        text += " Each cohort was also left out in turn."
    return text


def _hits_without_each(section: Section, result: xr.Dataset, hits: pd.DataFrame) -> None:
    """How the hits that the report lists fare without each cohort in turn."""
    rows, within = np.unique(places_in(result.indexes["cpg"], pd.Index(hits["cpg"])), return_inverse=True)
    at = {dim: result.indexes[dim].get_indexer(hits[dim]) for dim in ("cell_type", "term") if dim in hits}
    others = result[["without_estimate", "without_p"]].reset_coords(drop=True).isel(cpg=rows).compute()
    others = others.isel({dim: xr.Variable("hit", places) for dim, places in (at | {"cpg": within}).items()})
    estimate, p = (others[name].transpose("hit", "cohort").values for name in ("without_estimate", "without_p"))
    ratio = pd.DataFrame(estimate / hits[["estimate"]].to_numpy())
    table = {"without": result.indexes["cohort"], "same sign": (ratio > 0).sum()}
    table |= {f"and p < {limit:g}": ((ratio > 0) & (p < limit)).sum() for limit in (0.05, 0.001)}
    table |= {"median share of the effect": ratio.median().round(2)}
    section.add_table(f"Leave-one-out: what remains of those {counted(len(hits), 'hit')}.", pd.DataFrame(table))


def _scores_without_each(section: Section, result: xr.Dataset) -> None:
    names = {f"without_{name}": name for name in ("estimate", "se", "p")}
    others = result[list(names)].reset_coords(drop=True).rename(names | {"cohort": "without"})
    table = others.to_dataframe(list(map(str, others["p"].dims))).dropna().reset_index()
    section.add_table("Leave-one-out: pooled without each cohort in turn.", table, long=True)


def _of_cpgs(section: Section, result: xr.Dataset, lead: str) -> None:
    tally = Tally()
    for place, name in enumerate(result.indexes.get("subgroup", [""])):
        tally.add(result.isel(subgroup=place, missing_dims="ignore"), {"subgroup": name}, aside=place > 0)
    tally.report(section, lead)
    if "joint_fdr" in result:
        hits = int((result["joint_fdr"].isel(subgroup=0, missing_dims="ignore") < SIGNIFICANT).sum())
        across = joined([name for dim, name in (("cell_type", "cell types"), ("term", "terms")) if dim in result.dims])
        section.remarks.append(f"Joint test across {across}: {counted(hits, 'hit')}.")
    if "inflation_after" in result:
        _correction(section, result)
    else:
        section.add_grid("Inflation (λ) in each cohort.", _by_cohort(result["inflation"]))


def _correction(section: Section, result: xr.Dataset) -> None:
    bacon = describe(result).parameters["correct"] == "bacon"
    names = {"inflation": "λ before", "inflation_after": "λ after"}
    names |= {"null_mean": "bias of z", "null_sd": "factor of se"} if bacon else {}
    table = result[list(names)].reset_coords(drop=True).to_dataframe().dropna().round(2).rename(columns=names)
    method = "bacon" if bacon else "genomic control"
    before, after = (f"{table[name].min():.2f} to {table[name].max():.2f}" for name in ("λ before", "λ after"))
    section.remarks.append(f"Corrected by {method}: the cohorts' λ was {before}, and is now {after}.")
    what = (
        f"bias and inflation were corrected by bacon{section.cite(_BACON)}"
        if bacon
        else f"inflation was corrected by {method}"
    )
    section.methods.append(
        f"Before pooling, each cohort's {what}{', in each cell type' * ('cell_type' in result.dims)}."
    )
    section.add_table(f"Inflation (λ) in each cohort, before and after {method}.", table.reset_index(), long=True)


def _of_scores(section: Section, result: xr.Dataset, lead: str) -> None:
    table = to_table(result)
    if remarks := _training_remarks(result):
        table["remark"] = table["clock"].map(remarks).fillna("")
    whole = table[table["subgroup"] == table["subgroup"].iloc[0]] if "subgroup" in table else table
    named = [
        f"{_with_interval(row)}; {p_text(row['p'])}" + (f"; {row['remark']})" if row.get("remark") else ")")
        for _, row in whole[whole["fdr"] < SIGNIFICANT].sort_values("p").iterrows()
    ]
    what = "test" if "term" in table else "clock" if "clock" in table else "cell type"
    none = f"0 of {counted(whole['p'].count(), what)} at {HITS}"
    section.findings.append(f"{lead}: {joined(named, 3) or none}.")
    section.add_table("Pooled effects.", table, _COLUMNS, long=True)
    if "without_p" in result:
        _scores_without_each(section, result)
    if "relative" in result.coords and result["relative"].any():
        slopes = result["slope"].isel(clock=result["relative"].values.astype(bool))
        section.add_grid("Slope on age in each cohort.", _by_cohort(slopes))


def _with_interval(row: pd.Series) -> str:
    """Its bracket is left open."""
    ratio = next((name for name in ("hazard_ratio_per_sd", "hazard_ratio") if name in row), None)
    low, high = row[[f"{ratio}_low", f"{ratio}_high"] if ratio else ["ci_low", "ci_high"]]
    text = effect_text(row)
    if ratio == "hazard_ratio":
        text = f"{row.get('clock', row.get('cell_type'))}, with a hazard ratio of {row[ratio]:.3g} per unit"
    return f"{text} (95% CI {low:.3g} to {high:.3g}"


def _by_cohort(array: xr.DataArray) -> pd.DataFrame:
    if array.ndim > 2:
        by_term = {term: _by_cohort(array.sel(term=term)) for term in array.indexes["term"]}
        return pd.concat(by_term, names=["term"])
    return pd.DataFrame(array.transpose("cohort", ...).rename("λ").to_pandas()).round(2)


def _training_remarks(pooled: xr.Dataset) -> dict[str, str]:
    """By clock: whether the cohorts that it was trained on are pooled."""
    if "trained_on" not in pooled:
        return {}
    terms = [dim for dim in pooled.dims if dim == "term"]
    trained, given = (pooled["trained_on"] > 0).any(terms), pooled["cohort_estimate"].notnull().any(terms)
    cohorts, remarks = pooled.indexes["cohort"], {}
    for clock in pooled.indexes["clock"][trained.any("cohort").values]:
        own = trained.sel(clock=clock).values
        used = given.sel(clock=clock).values[own].any()
        remarks[clock] = f"{'with' if used else 'without'} {', '.join(cohorts[own])}, which it was trained on"
    return remarks


def shared_summary(header: dict[str, Any], path: object) -> str:
    """All the text that leaves the site."""
    about = dict(header["about"])
    groups = about.pop("sampling")["groups"]
    fields = {
        **about,
        **header["keys"],
        "kept": sorted({f"{k}={v}" for g in groups.values() for k, v in g["shared"].items()}),
    }
    if "latent" in fields:
        fields["latent"] = [f"{label} {count}".strip() for label, count in fields["latent"].items()]
    rows = [
        (key, ", ".join(value) if isinstance(value, list | dict) else str(value))
        for key, value in fields.items()
        if value
    ]
    correlation = " the correlation of the cell types' estimates," if "correlation" in header else ""
    return (
        f"Wrote {path}. It holds estimates, errors, degrees of freedom and counts,{correlation} a hash of each "
        f"cohort's whole list of samples, and this:\n{aligned(['field', 'value'], rows)}"
    )
