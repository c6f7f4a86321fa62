"""Figures, each a function from a result to a Matplotlib ``Figure``."""

from ctsdask.methods.cell_types.plots import cell_fractions
from ctsdask.methods.clocks.plots import (
    bias_by_age,
    bland_altman,
    clock_correlations,
    confounding,
    cpg_influence,
    cpg_slopes,
    diagnostic_figures,
    dnam_ages,
)
from ctsdask.methods.components.plots import component_associations, component_scores
from ctsdask.methods.differential.fraction_plot import beta_by_fraction
from ctsdask.methods.differential.plots import manhattan, qq, volcano
from ctsdask.methods.enrichment.plots import enrichment
from ctsdask.methods.pinpointing.plots import patterns
from ctsdask.methods.pooling.plots import forest
from ctsdask.methods.regions.plots import region
from ctsdask.methods.simulation.plots import experiment
from ctsdask.methods.training.plots import tuning_curve
from ctsdask.report.style import save_figure

__all__ = [
    "beta_by_fraction",
    "bias_by_age",
    "bland_altman",
    "cell_fractions",
    "clock_correlations",
    "component_associations",
    "component_scores",
    "confounding",
    "cpg_influence",
    "cpg_slopes",
    "diagnostic_figures",
    "dnam_ages",
    "enrichment",
    "experiment",
    "forest",
    "manhattan",
    "patterns",
    "qq",
    "region",
    "save_figure",
    "tuning_curve",
    "volcano",
]
