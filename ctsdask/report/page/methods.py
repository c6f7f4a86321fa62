"""The report's methods paragraph, from the provenance of what it shows."""

from typing import Any

from ctsdask.catalog.clocks import clock_names, load_clock
from ctsdask.catalog.references import REFERENCES
from ctsdask.core.names import joined
from ctsdask.core.provenance import versions
from ctsdask.kernels.moderation import LEAST_TESTS
from ctsdask.kinds.clock import Clock
from ctsdask.report.contents import Entry

_TONG = "Tong et al. 2024, Aging, doi:10.18632/aging.206184"
_CELLDMC = "Zheng et al. 2018, Nature Methods, doi:10.1038/s41592-018-0213-x"
_EL_KHOURY = "El Khoury et al. 2019, Genome Biology, doi:10.1186/s13059-019-1810-4"
_GLMNET = "Friedman et al. 2010, Journal of Statistical Software, doi:10.18637/jss.v033.i01"
_SANDWICH = "Bell and McCaffrey 2002, Survey Methodology 28:169-181"
_FITS = {"rpc": "robust partial correlations", "cp": "constrained projection", "cbs": "support vector regression"}
_POOLS = {
    "reml": "random effects, with τ² by REML",
    "dl": "DerSimonian–Laird random effects",
    "fixed": "a fixed effect",
}
_TAU2 = {
    "all tests": "its posterior, with a prior fitted to the CpGs by restricted likelihood",
    "each test": "the confidence distribution that Cochran's Q gives it",
}
_AGE = {
    None: "a natural spline from 100 samples up, and linear below",
    "spline": "a natural spline",
    "linear": "linear",
}


class Methods:
    def __init__(self, entries: list[Entry]) -> None:
        self.citations: list[str] = []
        self.versions = versions()
        sentences = []
        for entry in {entry.analysis: entry for entry in entries}.values():
            result = entry.load()
            made: Any = result.provenance if isinstance(result, Clock) else result.attrs["provenance"]
            self.versions |= made.get("versions", {})
            sentences.append(self._sentence(entry.run, made["parameters"], result))
        software = joined((f"{name} {version}" for name, version in self.versions.items() if name != "ctsdask"), 10)
        release = f"ctsdask {self.versions['ctsdask']} ({software})"
        opening = f"The analyses were done with {release}, after Tong et al. {self._cite(_TONG)}."
        closing = "False discovery rates are Benjamini and Hochberg's, within each cell type for CpGs." * bool(entries)
        self.text = " ".join(filter(None, [opening, *dict.fromkeys(sentences), closing]))

    def _cite(self, *sources: str) -> str:
        """Tong's paper is always the first."""
        self.citations = list(dict.fromkeys([_TONG, *self.citations, *sources]))
        return (
            f"[{', '.join(str(self.citations.index(source) + 1) for source in dict.fromkeys(sources))}]"
            if sources
            else ""
        )

    def _sentence(self, run: str, given: dict[str, Any], result: Any) -> str:
        match run:
            case "deconvolve":
                name = given["reference"]
                source = (
                    f"the reference {name} {self._cite(REFERENCES[name].citation)}"
                    if name in REFERENCES
                    else "a reference of the study's own"
                )
                return f"Cell fractions were estimated by {_FITS[given['method']]}, with {source}."
            case "celldmc":
                return (
                    f"Each CpG was tested against {given['phenotype']} within each cell type by CellDMC "
                    f"{self._cite(_CELLDMC)}{self._model(given, result)}."
                )
            case "ewas":
                return f"Each CpG was regressed on {given['phenotype']}{self._model(given, result)}."
            case "associate":
                what = (
                    f"DNAm ages were tested {self._cite(_EL_KHOURY)}"
                    if "clock" in result.dims
                    else "Cell fractions were tested"
                )
                return f"{what} against {given['phenotype']}, each in one linear model{self._model(given, result)}."
            case "predict":
                cited = self._cite(*(load_clock(name).citation for name in given["clocks"] if name in clock_names()))
                clocks = f"{joined(given['clocks'], 30)} {cited}".strip()
                rule = "counted as 0" if given["missing"] == "drop" else "took the cohort's mean, or the tissue's"
                normalised = " Samples were first normalised to Horvath's gold standard." * bool(given.get("normalise"))
                return (
                    f"DNAm ages were predicted by {clocks}. Missing values {rule}; a sample "
                    f"with under {given['min_coverage']:.0%} of a clock's weight got no age.{normalised}"
                )
            case "train":
                return (
                    f"The clock {result.name} ({result.description}) is an elastic net {self._cite(_GLMNET)} with "
                    f"α = {given['alpha']:g}, and λ by {result.accuracy['method']}."
                )
            case "accel":
                return f"Age acceleration was measured as: {'; '.join(result['formula'].values)}."
            case "diagnose":
                return f"Clocks were examined after El Khoury et al. {self._cite(_EL_KHOURY)}."
            case "decompose":
                return (
                    "The intrinsic share is the ratio of the R² with age of two clocks on all CpGs, with and without "
                    "adjustment for cell fractions; its interval is a bootstrap's."
                )
            case "meta":
                return _pooling(given)
            case "validate" if result.attrs.get("inference"):
                kind = "classic" if result.attrs["inference"] == "classic" else "robust to unequal variances"
                return f"In the validation across cohorts, standard errors were {kind}."
            case "enrich":
                return _enrichment(given) if result.attrs["kind"] == "enrichment" else ""
        return ""

    def _model(self, given: dict[str, Any], result: Any) -> str:
        about, terms = result.attrs, list(given["covariates"])
        if "age" in about["covariates"] and "age" not in terms:
            terms.append(f"age ({_AGE[given['age_model']]})")
        terms += about.get("batches", [])
        if about.get("unmerged"):
            terms.append("the unmerged cell fractions")
        elif given.get("fractions") and "cell_type" not in result.dims:
            terms.append("cell fractions")
        if about.get("own_fractions"):
            terms.append(f"in {joined(about['own_fractions'], 12)} the clock's own cell fractions")
        text = f", adjusted for {joined(terms, 12)}" * bool(terms)
        if about.get("within_types"):
            text += f", with {joined(about['within_types'], 12)} acting within each cell type"
        if about.get("inference") != "calibrated":
            clustered = given["donor"] and "inference" not in about  # as results were before they named their method
            return text + (", with CR1 standard errors by donor" if clustered else ", by the classic t-test")
        clusters = [*filter(None, [about.get("donor")]), *about.get("clusters", [])]
        kind = f"CR2, clustered by {joined(clusters)}" if clusters else "HC2"
        moderated = ", moderated across CpGs" * (result.sizes.get("cpg", 0) >= LEAST_TESTS)
        return f"{text}; standard errors were sandwich estimates ({kind}) {self._cite(_SANDWICH)}{moderated}"


def _pooling(given: dict[str, Any]) -> str:
    errors = "taking each error as known" if given["classic"] else "allowing for each cohort's degrees of freedom"
    if source := given.get("heterogeneity"):
        return (
            f"Cohorts were pooled by inverse variance under random effects, {errors}. Each test was averaged over τ², "
            f"weighted by {_TAU2[source]}."
        )
    test = ", with Hartung and Knapp's test" * given["hartung_knapp"]
    return f"Cohorts were pooled by inverse variance under {_POOLS[given['model']]}, {errors}{test}."


def _enrichment(given: dict[str, Any]) -> str:
    tested = "Enrichment was tested one-tailed, within the CpGs that could have been hits"
    if given.get("inference") == "calibrated":
        return f"{tested}. Each region of neighbouring CpGs counted once, against regions of about as many CpGs."
    return f"{tested}, taking CpGs as independent."
