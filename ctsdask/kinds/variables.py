"""Every dimension and variable of our Datasets, with its meaning."""

from collections.abc import Hashable, Mapping
from typing import Any

DIMENSIONS = ("cohort", "cpg", "sample", "cell_type", "clock", "term", "measure")
"""In the order in which tables list them."""

COHORT = {
    "beta": "methylated fraction; NaN where it is missing",
    "chromosome": "chromosome of the CpG, without 'chr'",
    "position": "position of the CpG on its chromosome",
    "gene": "genes that the CpG is annotated to",
}

SCORES = {
    "fraction": "share of the sample's cells",
    "dnam_age": "the prediction of a clock of age, in its unit",
    "is_age": "the clock gives dnam_age; any other gives score",
    "acceleration": "DNAm age relative to what the sample's age leads one to expect",
    "coverage": "share of the clock's weight, or of the reference's markers, that the sample has",
    "cpg_coverage": "share of the clock's CpGs that the sample has",
    "fit_error": "root mean square difference between the sample's markers and their fit",
    "even_split": "a parent type was split evenly, because the fit gave none of its children any weight",
    "reason": "why there is no value; empty where there is one",
    "relative": "the clock is standardised within the cohort, so only differences between samples count",
    "unit": "unit of the clock's prediction",
    "target": "what the clock predicts",
    "unmerged_fraction": "the fractions before any types were summed",
    "own_fraction": "the cell fractions that an intrinsic clock was scored with",
    "formula": "how the measure of acceleration is computed",
}

SCORE = {"score": "the prediction of a clock that is not of age, in its unit"}
"""Many sheets have a column of this name. It is renamed only in a result that has the variable."""

OF_CLOCKS = ("unit", "target", "relative", "is_age")
"""The coordinates along clock. A result with only ages has no ``is_age``."""

EFFECTS = {
    "estimate": "change per unit of the phenotype, or its level's difference from the baseline",
    "se": "standard error of the estimate",
    "t": "estimate / se",
    "df": "degrees of freedom of the test",
    "p": "two-sided p-value",
    "fdr": "Benjamini-Hochberg adjusted p-value",
    "n": "samples in the fit",
    "events": "samples in the fit that had the event",
    "hazard_ratio": "per unit of what was tested, such as a year of DNAm age",
    "hazard_ratio_low": "lower limit of its 95% confidence interval",
    "hazard_ratio_high": "upper limit of its 95% confidence interval",
    "hazard_ratio_per_sd": "hazard ratio per sd",
    "hazard_ratio_per_sd_low": "lower limit of its 95% confidence interval",
    "hazard_ratio_per_sd_high": "upper limit of its 95% confidence interval",
    "joint_p": "p-value of the test that the effect is 0 in every cell type and term",
    "joint_fdr": "Benjamini-Hochberg adjusted joint_p",
    "bulk_widening": "with donors or chips: the variance of the types' mean effect, over what se and correlation imply",
    "joint_estimate": "the estimate where the cell types are pooled together",
    "joint_se": "its standard error, widened for heterogeneity",
    "joint_widening": "the factor of joint_se² that only the bulk effect needs",
    "ci_low": "lower limit of the 95% confidence interval",
    "ci_high": "upper limit of the 95% confidence interval",
    "tau2": "variance of the true effect between cohorts",
    "q": "Cochran's Q",
    "q_p": "p-value of the test that all cohorts have one effect",
    "i2": "share of the variation that is between cohorts",
    "k": "cohorts that have the test",
    "direction": "each cohort's sign, in their order; ? where it lacks the test",
    "cohort_estimate": "the cohort's estimate, as it was pooled",
    "cohort_se": "its standard error",
    "inflation": "genomic control's λ: the median z² over its null value",
    "inflation_after": "λ after the correction",
    "null_mean": "the bias that was taken off each z",
    "null_sd": "what each standard error was multiplied by",
    "subgroup_q": "Q between the subgroups",
    "subgroup_p": "p-value of the test that all subgroups have one effect",
    "loo_low": "least pooled estimate with one cohort left out",
    "loo_high": "greatest pooled estimate with one cohort left out",
    "loo_p": "greatest p-value with one cohort left out",
    "without_estimate": "pooled estimate of the other cohorts",
    "without_se": "its standard error",
    "without_p": "its p-value",
    "lfsr": "probability that the effect is none, or of the other sign",
    "specific": "probability that this cell type changes, and no other",
    "share": "estimated share of all the CpGs that change in just these cell types",
    "found": "CpGs with hits in just these cell types",
    "in_pattern": "1 where the cell type is in the pattern",
    "learned": "the share of CpGs that change, the sd of the fractions' errors, and the inflation of the null",
    "overlap": "CpGs in both",
    "expected": "overlap that chance would give",
    "odds_ratio": "of the 2 × 2 table of the background",
    "hits": "the query's CpGs in the background",
    "size": "the set's CpGs in the background",
    "background": "CpGs that could have been hits",
    "hits_a": "the first side's hits, among the CpGs that both tested",
    "hits_b": "the second side's",
    "concordant": "hits of both that have the same sign in both",
    "concordance_p": "one-tailed binomial p-value that more than half have",
    "agrees": "the mean β moves in the direction of the hits",
    "snp": "a GWAS hit that is an mQTL of the CpG",
    "trait": "what the SNP is associated with",
    "mqtl_p": "least p-value of the SNP with the CpG",
    "gwas_p": "least p-value of the SNP with the trait",
    "slope": "slope of the clock on age",
    "sd": "standard deviation of a clock's residuals on age; in a Cox model, also of a fraction or a CpG",
    "trained_on": "1 where the clock was trained on this cohort, whose accelerations it has fitted away",
    "shared_regions": "regions of neighbouring CpGs that hold a CpG of both",
    "expected_regions": "such regions that chance would give",
    "weighted_overlap": "the set's genes with hits, where a run of hits in several genes is shared out among them",
    "genes": "the genes of the region's CpGs, or the set's genes that have hits",
    "too_few": "1 where missing values leave so few people that the estimate is not shared",
    "detectable": "smallest effect found with 80% power at a typical CpG, were it the only one",
}

DIAGNOSTICS = {
    "r": "Pearson correlation of the clock with age",
    "rmse": "root mean square of DNAm age − age",
    "median_error": "median of |DNAm age − age|",
    "bias": "mean of DNAm age − age",
    "lower_limit": "bias − 1.96 sd: Bland and Altman's lower limit of agreement",
    "upper_limit": "bias + 1.96 sd",
    "band_bias": "mean of DNAm age − age in the age band",
    "band_n": "samples in the age band",
    "far": "DNAm age is so far from what the recorded age leads one to expect that the sample may be swapped",
    "far_samples": "samples that are far",
    "weight": "the CpG's weight in the clock",
    "mean_beta": "the CpG's mean β",
    "variation": "coefficient of variation of the CpG's β",
    "influence": "|weight| / coefficient of variation",
    "age_slope": "change of β per year",
    "age_p": "p-value of that slope",
    "saturated": "in the oldest third β is near 0 or 1, and the clock expects it to move further that way",
    "discordant": "β moves with age against its weight's sign",
    "listed": "the CpG is in the given list of probes",
    "saturated_share": "share of the clock's CpGs present that are saturated",
    "discordant_share": "share of the clock's CpGs present that are discordant",
    "listed_share": "share of the clock's CpGs that are listed",
    "correlation": "Pearson correlation of two clocks' residuals on age, or of two cell types' estimates at a CpG",
}

COMPONENTS = {
    "pc_score": "the sample's place along the principal component",
    "variance_share": "the component's share of the variance of all the CpGs",
    "isolation": "the sample's distance from the others, over that of the median sample",
    "outlier": "the sample is far from all but a few others",
}

RESERVED = frozenset([*DIMENSIONS, *COHORT, *SCORES]) - {"term"}  # Only Effects have it, and they have no sheet.
"""Names that can meet the sample sheet in a Dataset. A column called so opens as ``sample_<name>``."""


def described(variables: Mapping[str, tuple[Any, Any]]) -> dict[Hashable, Any]:
    """``{name: (dims, values)}`` with each variable's meaning attached, as ``xarray.Dataset`` takes it."""
    meanings = COHORT | SCORES | SCORE | EFFECTS | DIAGNOSTICS | COMPONENTS
    return {
        name: (*variable, {"description": meanings[name]} if name in meanings else {})
        for name, variable in variables.items()
    }
