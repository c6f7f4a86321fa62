"""Every option of every analysis changes its fingerprint, and reaches its provenance."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.catalog.references import Reference, load_reference
from ctsdask.core.parameters import RUN_OPTIONS
from ctsdask.core.registry import Gives, analyses
from ctsdask.kinds.description import describe
from ctsdask.methods.enrichment import enrich

TYPES, OTHER_TYPES = ["neuronal", "glial", "endothelial_stromal"], ["a", "b", "c"]
IDS = [f"cg{number:08d}" for number in range(300)]

# Findings are printed, not saved, so they have no provenance. An option that help hides is always refused.
CASES = [
    (name, option)
    for name, analysis in analyses().items()
    if analysis.gives is not Gives.FINDINGS
    for option, parameter in analysis.options.items()
    if option not in RUN_OPTIONS and parameter.option.in_help
]


def cohort(seed):
    data, random = cts.simulate(len(IDS), 72, seed=seed, dmct_share=0.2).compute(), np.random.default_rng(seed)
    columns = {name: data["fraction"].sel(cell_type=name).values for name in TYPES}
    columns |= dict(zip(OTHER_TYPES, random.dirichlet([9, 9, 9], 72).T, strict=True))
    columns |= {name: random.normal(data["age"].values, 9) for name in ("u", "v", "w", "x")}
    columns |= {name: random.permutation(72) % 3 + 1 for name in ("dose", "score")}
    columns |= {name: random.permutation(["p", "q"] * 36) for name in ("half", "side")}
    columns |= {name: [f"{seed}-{each}" for each in random.permutation(72) // 2] for name in ("home", "street")}
    columns |= {name: random.exponential(size=72) for name in ("days", "weeks")}
    data = data.assign_coords({name: ("sample", values) for name, values in columns.items()})
    data = data.assign_coords(chromosome=("cpg", ["1"] * 300), position=("cpg", np.arange(1, 301) * 900))
    return data.assign_attrs(cohort=f"c{seed}")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with cts.running(quiet=True):
        cohorts = [cohort(seed) for seed in range(5)]
        training, tested = cohorts[4], cohorts[:4]
        hannum = cts.train(training, features="all", folds=3, name="hannum")  # eeaa asks for that name
        intrinsic = cts.train(training, features="all", kind="intrinsic", fractions=TYPES, folds=3, name="within")
        stores = [tmp_path_factory.mktemp("stores") / "results.zarr" for _ in range(2)]
        for each, store in zip(tested, stores, strict=False):
            for name in ("age", "diagnosis"):
                cts.save(cts.ewas(each, phenotype=name), store, name=name, create=True)
        by_type = tmp_path_factory.mktemp("stores") / "by-type.zarr"
        for name in ("age", "diagnosis"):
            cts.save(cts.celldmc(tested[0], phenotype=name, fractions=TYPES), by_type, name=name, create=True)
        return SimpleNamespace(
            cohorts=tested,
            reference=cts.true_reference(training),
            clock=hannum,
            intrinsic=intrinsic,
            stores=stores,
            by_type=by_type,
            hits=[cts.celldmc(each, phenotype="age", fractions=TYPES) for each in tested[:2]],
            effects=[cts.ewas(each, phenotype="diagnosis") for each in tested],
            of_clocks=[cts.associate(each, phenotype="diagnosis", clocks=hannum) for each in tested],
        )


def usual_call(name, made):
    """The first argument, as ``data``, and the least options."""
    first, second = made.cohorts[:2]
    return {
        "deconvolve": {"reference": made.reference},
        "pca": {},
        "celldmc": {"phenotype": "diagnosis", "fractions": TYPES},
        "ewas": {"phenotype": "diagnosis"},
        "train": {"features": "dmc", "folds": 2},
        "decompose": {"validation": second, "fractions": TYPES, "folds": 2, "restrict_to": [IDS[:40]]},
        "predict": {"clocks": made.clock},
        "accel": {"clocks": made.clock},
        "associate": {"clocks": made.clock, "phenotype": "diagnosis"},
        "diagnose": {"clocks": made.clock, "phenotype": "diagnosis"},
        "meta": {"data": made.effects},
        "validate": {"data": made.hits[0], "cohorts": second, "phenotype": "diagnosis"},
        "pinpoint": {"data": made.hits[0]},
        "regions": {"data": made.hits[0], "correlations": first, "gap": 1000},
        "enrich": {"data": made.hits[0], "sets": {"some": IDS[:90], "few": IDS[200:220]}},
    }[name] | ({} if name in ("meta", "pinpoint", "validate", "regions", "enrich") else {"data": first})


def trial(name, parameter, made):
    """Two values of an option, and what else a call needs for them to apply."""
    _, second, third, _ = made.cohorts
    markers, places = made.reference, pd.DataFrame({"cpg": IDS, "chromosome": "1", "position": np.arange(1, 301) * 700})
    moved = places.assign(position=places["position"].to_numpy()[np.random.default_rng(0).permutation(300)])
    selecting = {"select_on": second, "kind": "intrinsic", "fractions": TYPES}
    specificity = {"data": made.cohorts, "cohorts": None, "phenotype": None, "target": "c0", "clocks": made.clock}
    traits = pd.DataFrame({"snp": ["rs1", "rs2"], "trait": ["height", "weight"], "p": 1e-9})
    mqtls = pd.DataFrame({"cpg": IDS, "snp": ["rs1", "rs2"] * 150, "p": 1e-9})
    links, near = (
        {"sets": None, "gwas": traits, "mqtl": mqtls, "annotation": places.assign(gene="G")},
        {"sets": None, "near": markers, "annotation": places},
    )
    genes = pd.DataFrame({"entrez": [7, 8], "chr": "1", "tss": [900, 9000]})
    by_gene = near | {"near": "genes", "annotation": places, "build": "hg19"}
    table = pd.DataFrame({"cpg": IDS, "trait": "height", "study": ["s", "t"] * 150, "p": [1e-9, 1e-9, 1e-3] * 100})
    cox = {"phenotype": None, "time": "days", "event": "half", "baseline": "p"}
    trials = {
        "where": ("age>25", "age>30", {}),
        "by": ("half", "side", {}),
        "exclude": (IDS[:1], IDS[1:2], {}),
        "phenotype": ("diagnosis", "half", {}),
        "baseline": ("case", "control", {}),
        "interaction": ("half", "side", {}),
        "time": ("days", "weeks", cox),
        "event": ("half", "side", cox),
        "covariates": ("u", "v", {}),
        "categorical": ("dose", "score", {"covariates": "dose,score"}),
        "numeric": ("dose", "score", {"covariates": "dose,score"}),
        "donor": ("home", "street", {}),
        "batches": ("half", "side", {}),
        "fractions": (TYPES, OTHER_TYPES, {}),
        "merge": ("ab=a+b", "ab=a+c", {"fractions": OTHER_TYPES}),
        "clocks": (made.clock, made.intrinsic, {"fractions": TYPES}),
        "components": (2, 3, {}),
        "latent": (1, 2, {}),
        "min_coverage": (0.5, 0.6, {}),
        "alpha": (0.4, 0.6, {}),
        "folds": (2, "half", {}),
        "seed": (1, 2, {}),
        "restrict_to": ([IDS[:50]], [IDS[:60]], {}),
        "fdr": (0.1, 0.2, {}),
        "result": ("age", "diagnosis", {"data": made.stores if name == "meta" else made.stores[0]}),
        "cell_type": ("neuronal", "glial", {}),
        "deconvolve.reference": (markers, markers[1:], {}),
        "deconvolve.sum_to_one": (False, True, {"method": "cp"}),
        "deconvolve.split": (
            *({"glial": each.iloc[:, :2].set_axis(["g", "h"], axis=1)} for each in (markers, markers[1:])),
            {},
        ),
        "deconvolve.merge": ("m=neuronal+glial", "m=glial+endothelial_stromal", {}),
        "train.features": ("dmc", "all", {}),
        "train.cell_type": ("neuronal", "glial", {"features": "dmct", "fractions": TYPES, "top": 9}),
        "train.top": (9, 10, {}),
        "train.choose": (
            "celldmc",
            "pinpoint",
            {"features": "dmct", "cell_type": "glial", "fractions": TYPES, "top": 9},
        ),
        "train.target": ("age", "diagnosis", {}),
        "train.baseline": ("case", "control", {"target": "diagnosis"}),
        "train.transform": (None, "log-linear", {}),
        "train.age_model": ("linear", "none", {"target": "diagnosis"}),
        "train.name": ("one", "other", {}),
        "train.select_on": (second, third, {}),
        "train.select_where": ("age>25", "age>30", selecting),
        "train.select_fractions": (
            second["fraction"],
            second["fraction"].copy(data=np.roll(second["fraction"], 1, 0)),
            selecting,
        ),
        "decompose.validation": (second, third, {}),
        "decompose.controls": ("half=p", "half=q", {}),
        "accel.controls": ("half=p", "half=q", {}),
        "accel.immune": ("u,v,w", "u,v,x", {"measure": "eeaa"}),
        "diagnose.probes": (made.clock.cpgs[:1], made.clock.cpgs[1:2], {}),
        "meta.subgroups": (*(dict(zip(["c0", "c1", "c2", "c3"], each, strict=True)) for each in ("aabb", "abab")), {}),
        "meta.per_sd": (False, True, {"data": made.of_clocks}),
        "meta.min_cohorts": (2, 3, {}),
        "meta.values": (
            "beta",
            "m",
            {"data": [cts.to_table(each)[["cpg", "estimate", "se"]] for each in made.effects]},
        ),
        "validate.cohorts": (second, third, {}),
        "validate.target": ("c0", "c1", specificity),
        "validate.clocks": (made.clock, made.intrinsic, specificity | {"sorted": "c0,c1,c2,c3"}),
        "validate.sorted": ("c0", "c1", specificity),
        "validate.controls": ("half=p", "half=q", specificity),
        "validate.annotation": (
            places,
            places.assign(position=moved["position"] * 99),
            {"data": made.hits, "cohorts": None, "phenotype": None},
        ),
        "pinpoint.result": ("age", "diagnosis", {"data": made.by_type, "allow_component": True}),
        "regions.correlations": (second, third, {}),
        "regions.gap": (1000, 2000, {}),
        "regions.annotation": (places, moved, {}),
        "enrich.sets": ({"some": IDS[:50]}, {"some": IDS[:60]}, {}),
        "enrich.near": (markers, markers[9:], near),
        "enrich.distance": (100, 200, near),
        "enrich.permutations": (10, 20, near | {"classic": True}),
        "enrich.annotation": (places, moved, near),
        "enrich.tss": (genes, genes.assign(tss=genes["tss"] * 2), by_gene),
        "enrich.build": ("hg19", "hg38", {}),
        "enrich.gwas": (traits, traits[:1], links),
        "enrich.mqtl": (mqtls, mqtls.assign(p=1e-8), links),
        "enrich.background": (IDS[:250], IDS[:260], {}),
        "enrich.set_column": ("trait", "study", {"sets": table}),
        "enrich.max_p": (1e-2, 1e-5, {"sets": table}),
        "enrich.min_size": (2, 30, {}),
    }
    if found := trials.get(f"{name}.{parameter.name}") or trials.get(parameter.name):
        return found
    values = (False, True) if parameter.scalars == (bool,) else parameter.option.choices[:2]
    assert values, f"Add two values of {parameter.name} to the trials."
    return *values, {}


@pytest.fixture(autouse=True)
def downloads(monkeypatch, made):
    """Stand-ins for Horvath's gold standard, and for a reference whose markers are genes."""
    genes = Reference(made.reference[:2].set_axis(["7", "8"]), weights=pd.Series([1.0, 1.0]))
    monkeypatch.setattr(enrich, "load_reference", lambda each: genes if isinstance(each, str) else load_reference(each))
    monkeypatch.setattr("ctsdask.methods.enrichment.genome.build_of", lambda positions: "hg19")
    means = made.cohorts[0]["beta"].mean("sample").to_series().astype(float)
    monkeypatch.setattr("ctsdask.methods.clocks.normalisation.standard_values", lambda: means)


@pytest.mark.parametrize(("name", "option"), CASES)
def test_an_option_changes_the_fingerprint_and_is_recorded(name, option, made):
    analysis = analyses()[name]
    parameter = analysis.options[option]
    *values, needs = trial(name, parameter, made)
    records = []
    for value in values:
        call = usual_call(name, made) | needs | {option: value}
        result = analysis.function(call.pop("data"), quiet=True, **call)
        records.append(result.provenance if isinstance(result, cts.Clock) else describe(result).provenance)
    one, other = records
    assert one["fingerprint"] != other["fingerprint"]
    if parameter.recorded(values[1]) is not None:  # a flag, a number, a word or a column
        assert one["parameters"].get(option) != other["parameters"][option]
    else:  # It stands for data, which is recorded by a label or a hash.
        assert (one["parameters"], one["inputs"]) != (other["parameters"], other["inputs"])
