"""What summaries and the report count, and what they mark."""

import numpy as np
import pytest
import xarray as xr
from scipy.stats import false_discovery_control

import ctsdask as cts
from ctsdask.methods.clocks.marks import TRAINED
from ctsdask.report.displays import fill
from ctsdask.report.section import Entry, Section
from ctsdask.report.text import printed

ABOUT = {"phenotype": "diagnosis", "contrast": "case vs control", "covariates": [], "samples": 50}


def section_of(run, **results):
    section = Section("")
    fill(section, [Entry("", run, name, lambda result=result: result, []) for name, result in results.items()])
    return section


def column(table, name):
    return [row[table.header.index(name)] for row in table.rows]


def made_up(p, dims, **about):
    """Effects whose FDR is within each row of ``p``."""
    p = np.array(p, dtype=float)
    values = {"estimate": np.ones_like(p), "se": p, "p": p, "fdr": false_discovery_control(p, axis=-1)}
    coords = {dim: [f"{dim}{at}" for at in range(size)] for dim, size in zip(dims, p.shape, strict=True)}
    variables = {name: (dims, array) for name, array in (values | {"n": np.full(p.shape, 50)}).items()}
    return xr.Dataset(variables, coords, ABOUT | about)


def test_associations_of_many_cohorts_share_one_fdr():
    p = [0.03, 0.001, *np.linspace(0.2, 0.9, 8)]
    section = section_of("associate", **{f"c{at}": made_up([one], ("clock",)) for at, one in enumerate(p)})
    assert "1 of 10 tests of clocks at FDR < 0.05; clock0 +1 in c1 " in section.findings[0]
    assert list(map(float, column(section.tables[0], "FDR"))) == pytest.approx(false_discovery_control(p), rel=0.01)


def test_cpgs_of_many_cohorts_share_one_fdr():
    p = np.random.default_rng(0).random((12, 200)) ** np.r_[6, 1.4, np.ones(10)][:, None]
    result = made_up(p, ("cohort", "cpg"))
    together = np.count_nonzero(false_discovery_control(p.ravel()) < 0.05)
    assert 0 < together < (result["fdr"] < 0.05).sum()
    assert f"in 12 cohorts: {together} of 2,400 tests at" in section_of("celldmc", a=result).findings[0]
    joint = result.expand_dims(cell_type=["a"]).assign(joint_p=result["p"], joint_fdr=result["fdr"])
    assert f"Joint test across cell types: {together} hits" in printed("celldmc", joint)


def test_the_sets_of_several_queries_share_one_fdr():
    result = made_up([[0.02, 0.9], [0.5, 0.9], [0.6, 0.6]], ("cell_type", "set"), kind="enrichment", query="q")
    result = result.assign(dict.fromkeys(("overlap", "hits", "background"), result["n"])).assign(test="binomial")
    assert "enriched in 0 of 2 sets at FDR < 0.05 over all 6 tests" in section_of("enrich", a=result).findings[0]
    assert column(section_of("enrich", a=result).tables[0], "enriched") == ["1", "0", "0"]  # each query alone


def test_a_test_in_the_training_cohort_is_marked_and_makes_no_finding():
    trained = made_up([1e-9, 0.5], ("clock",)).assign(trained_on=("clock", [1, 0]))
    section = section_of("associate", home=trained, away=made_up([0.4, 0.02], ("clock",)))
    assert "0 of 3 tests" in section.findings[0]
    assert column(section.tables[0], "remark") == [TRAINED, "", "", ""]
    assert column(section.tables[0], "FDR") == ["-", "0.5", "0.5", "0.06"]
    assert [TRAINED in line for line in printed("associate", trained).splitlines()[-2:]] == [True, False]
    assert not section_of("associate", home=trained.isel(clock=[0])).findings


@pytest.fixture(scope="module")
def clocks(truth):
    own = cts.train(truth, features="all", name="own")
    return [own, own.model_copy(update={"name": "other", "provenance": None})]


@pytest.mark.parametrize(
    ("run", "options"), [("predict", {}), ("accel", {"measure": "delta"}), ("diagnose", {"phenotype": "sex"})]
)
def test_scores_in_the_training_cohort_are_marked_everywhere(run, options, truth, clocks):
    result = getattr(cts, run)(truth, clocks=clocks, **options)
    table = cts.to_table(result)
    assert (table["trained_on"] == (table["clock"] == "own")).all()
    lines = printed(run, result).splitlines()
    assert any(TRAINED in line and "own" in line for line in lines)
    assert not any(TRAINED in line and "other" in line for line in lines)
    section = section_of(run, a=result)
    assert section.findings
    assert not any("own" in finding for finding in section.findings)
    for shown in (table for table in section.tables if not table.caption.startswith("Correlations")):
        assert column(shown, "remark") == [TRAINED * (name == "own") for name in column(shown, "clock")]
    texts = [[text.get_text() for text in axes.texts] for axes in cts.plots.dnam_ages(result).axes]
    assert texts == [[TRAINED], []]


@pytest.mark.parametrize(("allow", "word"), [(None, "without"), ("training", "with")])
def test_meta_says_whether_the_training_cohort_is_pooled(allow, word, truth, clocks):
    others = [cts.simulate(600, 60, seed=seed, dmct_share=0.05).assign_attrs(cohort=f"c{seed}") for seed in (2, 3)]
    tests = [cts.associate(cohort, clocks=clocks, phenotype="sex") for cohort in (truth, *others)]
    pooled = cts.meta(tests, allow=allow)
    remark = f"{word} {pooled.indexes['cohort'][0]}, which it was trained on"
    assert any(line.startswith("own") and line.endswith(remark) for line in printed("meta", pooled).splitlines())
    assert column(section_of("meta", a=pooled).tables[0], "remark") == [remark, ""]
    assert [sum(text.get_text() == TRAINED for text in axes.texts) for axes in cts.plots.forest(pooled).axes] == [1, 0]


def test_each_result_says_its_method_and_one_that_names_none_is_classic():
    new, old = made_up([0.5], ("clock",), inference="calibrated"), made_up([0.5], ("clock",))
    assert "Of 50 samples. By calibrated tests." in printed("associate", new).splitlines()
    assert "Of 50 samples. By classic tests, as published." in printed("associate", old).splitlines()
    remarks = section_of("associate", a=new, b=old).remarks
    assert remarks[0] == "Of 100 samples. In a: by calibrated tests. In b: by classic tests, as published."
