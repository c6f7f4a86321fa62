"""How regions are shown."""

from collections.abc import Mapping

from ctsdask.core.names import counted, joined
from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.regions import plots
from ctsdask.methods.regions.regions import LABELS
from ctsdask.report.section import Entry, Plot, Section, cohort_by_cohort, p_text
from ctsdask.report.tables import to_table

_TOP = 20
_CAPTION = "The strongest regions: each CpG's effect with its 95% interval, and as a band the region's."


def regions(section: Section, entries: list[Entry]) -> None:
    methods = {}
    drawn: list[tuple[Entry, Mapping[str, Plot]]] = []
    for entry in entries:
        result = entry.load()
        table, about = to_table(result), describe(result)
        methods[entry.cohort] = _method(about)
        of = str(about.query) if len(entries) == 1 else f"{about.query} in {entry.cohort}"
        keys, limit = [key for key in LABELS if key in table], min(about.parameters["fdr"], SIGNIFICANT)
        table["place"] = [f"chr{row.chromosome}:{row.start:,}-{row.end:,}" for row in table.itertuples()]
        found = table[table["fdr"] < limit]
        names = found.assign(name=found["genes"].fillna(found["place"])).drop_duplicates("name").head(3)
        named = [
            f"{row['name']} ({', '.join([*(row[key] for key in keys), p_text(row['p'])])})"
            for _, row in names.iterrows()
        ]
        said = f"{of} has {counted(len(found), 'region')} at FDR < {limit:g}"
        said += f", of {counted(about.parameters['clusters'], 'cluster')} of CpGs"
        section.findings.append(f"{said}{f'; the strongest at {joined(named)}' if named else ''}.")
        if table.empty:
            continue
        if keys and len(found):
            sides = found.assign(hyper=found["estimate"] > 0, hypo=found["estimate"] < 0).groupby(keys)
            counts = sides.agg(regions=("p", "size"), hyper=("hyper", "sum"), hypo=("hypo", "sum")).reset_index()
            section.add_table(f"The regions of {of}. The FDR is within each row.", counts)
        build = f", in {table['build'].iloc[0]}" if "build" in table else ""
        columns = ["region", *keys, "place", "genes", "cpgs", "estimate", "se", "p", "fdr"]
        section.add_table(f"The regions of {of} with the least p{build}.", table.head(_TOP), columns)
        drawn.append((entry, {_CAPTION: plots.region}))
    section.methods += cohort_by_cohort(methods)
    section.add_cohort_pictures(drawn)


def _method(about: Description) -> str:
    return (
        f"Regions were sought in clusters of CpGs at most {about.parameters['gap']:,} bp apart, by summing the "
        "z-scores in every window, allowing for the residual correlations in "
        f"{joined(about.parameters['correlations'])}, and combining each cluster's windows by their harmonic "
        "mean p-value."
    )
