"""What a test's section says of latent factors, and of a component that inflates the test."""

from collections.abc import Mapping

from ctsdask.kinds.confounder import Confounder
from ctsdask.kinds.description import Description
from ctsdask.report.section import Section

_CATE = "Wang et al. 2017, Annals of Statistics, doi:10.1214/16-AOS1511"


def explain_latent(section: Section, abouts: Mapping[str, Description]) -> None:
    """``abouts`` has each cohort's description."""
    for cohort, about in abouts.items():
        for group, confounder in about.confounders.items():
            names = [cohort] * (len(abouts) > 1) + [f"{about.by} = {group}"] * bool(group)
            warning = (f"In {', '.join(names)}: " if names else "") + _warning(about, confounder)
            section.remarks.append(warning)
            section.warnings += [] if confounder.get("may_be_ageing") else [warning]
    if any(any(about.latent.values()) for about in abouts.values()):
        counted = next(iter(abouts.values())).parameters.get("latent") == "auto"
        section.methods.append(
            "The latent factors were principal components of the model's standardised residuals"
            f"{', chosen by parallel analysis' if counted else ''}. Their links to the phenotype came from a robust "
            f"regression of the CpGs' effects on their loadings{section.cite(_CATE)}."
        )


def _warning(about: Description, confounder: Confounder) -> str:
    if confounder.get("may_be_ageing"):
        return (
            f"λ is {confounder['inflation']:.2f}, mostly because a component of β goes with age (R² = "
            f"{confounder['r2']:.2f}). That may be ageing itself, and then --latent would remove true hits. To see "
            "whether it is a batch, look at pca, or validate the hits in another cohort."
        )
    remedy = (
        "with --latent auto" if about.panel else "with --latent auto, or if it is cell composition with --fractions"
    )
    if "column" in confounder:
        remedy = f"with --covariates {confounder['column']!r}, a column that is much the same, or with --latent auto"
    sign = f"λ is {confounder['inflation']:.2f}, mostly"
    if "explained" in confounder:
        sign = f"About {confounder['explained']:.0%} of the strongest hits arise"
    return (
        f"{sign} because a component of β that is not in the model goes with "
        f"{about.phenotype} (R² = {confounder['r2']:.2f}), so many hits may be false. Adjust for it {remedy}."
    )
