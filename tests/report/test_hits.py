"""The tables of hits, their figures, and the methods paragraph."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import ctsdask as cts
from ctsdask.catalog.clocks import published_fields
from ctsdask.catalog.references import REFERENCES
from ctsdask.report.displays import fill
from ctsdask.report.hits import hit_table
from ctsdask.report.html_page import Contents, write_page
from ctsdask.report.phenotypes import by_phenotype
from ctsdask.report.section import Entry, Section, interval

CPGS = 600
PLACES = {
    "chromosome": ("cpg", ["2", "10"] * (CPGS // 2)),
    "position": ("cpg", np.arange(CPGS) * 1000 + 1),
    "gene": ("cpg", [f"G{at};G{at}" for at in range(CPGS)]),
}


def simulated(seed, samples=90):
    cohort = cts.simulate(CPGS, samples, seed=seed, dmct_share=0.05, disease_effect=0.2).compute()
    random = np.random.default_rng(seed)
    stage = np.where(cohort["diagnosis"] == "case", random.choice(["early", "late"], samples), "control")
    years = random.exponential(np.exp(-4.0 * (stage != "control")))
    sheet = {"stage": stage, "years": years, "died": (random.random(samples) < 0.9).astype(int)}
    coords = PLACES | {name: ("sample", values) for name, values in sheet.items()}
    return cohort.assign_coords(coords).assign_attrs(cohort=f"c{seed}")


@pytest.fixture(scope="module")
def cohorts():
    return [simulated(seed) for seed in (1, 2, 3)]


@pytest.fixture(scope="module")
def tests(cohorts):
    return [cts.celldmc(cohort, phenotype="diagnosis", fractions=cohort) for cohort in cohorts]


@pytest.fixture(scope="module")
def pooled(tests):
    return cts.meta(tests, model="fixed", leave_one_out=True)


def section_of(run, *results):
    section = Section()
    fill(section, [Entry("", run, f"c{at}", lambda each=each: each, []) for at, each in enumerate(results, 1)])
    return section


def listed(section):
    (table,) = (each for each in section.tables if each.browsing)
    return table, pd.DataFrame(table.rows, columns=table.header)


def test_the_table_has_every_hit_with_the_interval_of_its_regression(cohorts):
    cohort = cohorts[0]
    result = cts.ewas(cohort, phenotype="age", classic=True)
    hits = hit_table(result)
    assert set(hits["cpg"]) == set(result.indexes["cpg"][result["fdr"].values < 0.05]) != set()
    assert hits["p"].is_monotonic_increasing
    last = hits.iloc[-1]
    fit = sm.OLS(cohort["beta"].sel(cpg=last["cpg"]).values, sm.add_constant(cohort["age"].values)).fit()
    assert [last["ci_low"], last["ci_high"]] == pytest.approx(fit.conf_int()[1], rel=1e-4)
    assert [last["gene"], last["position"]] == [cohort[name].sel(cpg=last["cpg"]) for name in ("gene", "position")]


def test_a_pooled_hit_has_its_heterogeneity_and_opens_on_each_cohort_and_cell_type(tests, pooled):
    section = section_of("meta", pooled)
    table, rows = listed(section)
    assert len(rows) == (pooled["fdr"] < 0.05).sum()
    row = rows.iloc[-1]
    at = {"cpg": row["CpG"], "cell_type": row["cell type"]}
    assert row["direction"] == "".join("+" if each["estimate"].sel(at) > 0 else "−" for each in tests)
    assert row["I²"] == f"{pooled['i2'].sel(at).item():.0%}"
    assert row["gene"] == f"G{int(row['CpG'][2:])}"

    effects, without = table.browsing.details[table.browsing.opens[-1]].tables
    assert effects.header[1:] == list(pooled.indexes["cell_type"])
    for line, result in zip(effects.rows, [*tests, pooled], strict=True):
        shown = [float(text.split()[0].replace("−", "-")) for text in line[1:]]
        assert shown == pytest.approx(result["estimate"].sel(cpg=row["CpG"]).values, abs=0.005)
    others = cts.meta(tests[1:], model="fixed")
    assert f"p = {others['p'].sel(at).item():.2g}" in without.rows[0][without.header.index(row["cell type"])]
    (remaining,) = (each for each in section.tables if each.caption.startswith("Leave-one-out"))
    kept = (pooled["fdr"] < 0.05) & (others["p"] < 0.001) & (others["estimate"] * pooled["estimate"] > 0)
    assert remaining.rows[0][remaining.header.index("and p < 0.001")] == str(kept.sum().item())


def test_the_hits_of_cohorts_with_different_cpgs_are_one_list(tests, monkeypatch):
    monkeypatch.setattr("ctsdask.methods.differential.hit_display.MOST_HITS", 25)
    results = [tests[0].isel(cpg=slice(300)), tests[1].isel(cpg=slice(None, 299, -1))]
    table, rows = listed(section_of("celldmc", *results))
    p = np.sort(np.concatenate([each["p"].values[each["fdr"] < 0.05] for each in results]))
    assert table.caption.startswith(f"The strongest 25 of {len(p)} hits")
    assert rows["p"].astype(float).tolist() == pytest.approx(p[:25], rel=0.01, abs=0)
    for row, opens in zip(rows.to_dict("records"), table.browsing.opens, strict=True):
        (grid,) = table.browsing.details[opens].tables
        cells = {line[0]: line[grid.header.index(row["cell type"])] for line in grid.rows}
        assert cells.pop(row["cohort"]).startswith(row["Δβ (95% interval)"])
        assert list(cells.values()) == ["-"]


@pytest.mark.parametrize(
    ("options", "heading"),
    [
        ({"phenotype": "stage", "baseline": "control"}, "term"),
        ({"phenotype": "diagnosis", "values": "m"}, "ΔM (95% interval)"),
        ({"time": "years", "event": "died"}, "log HR per unit of β (95% interval)"),
    ],
)
def test_every_kind_of_test_lists_its_hits_alone_and_pooled(options, heading, cohorts):
    results = [cts.ewas(cohort, **options) for cohort in cohorts]
    together = cts.meta(results, model="fixed", leave_one_out=True, subgroups={"c1": "a", "c2": "a", "c3": "b"})
    for run, result in (("ewas", results[0]), ("meta", together)):
        _, rows = listed(section_of(run, result))
        assert heading in rows
        assert len(rows) == (result["fdr"].isel(subgroup=0, missing_dims="ignore") < 0.05).sum()


def test_pinpointed_hits_have_their_own_measures(tests):
    result = cts.pinpoint(tests[0])
    _, rows = listed(section_of("pinpoint", result))
    assert "p" not in rows
    one = result.sel(cpg=rows["CpG"].iloc[-1], cell_type=rows["cell type"].iloc[-1])
    shown = rows[["lfsr", "this type alone"]].iloc[-1].astype(float).tolist()
    assert shown == pytest.approx([one["lfsr"].item(), one["specific"].item()], rel=0.01)


def test_masked_probes_are_marked(tests, monkeypatch):
    known = cts.annotate(tests[0]).assign(masked=pd.array([True, False, None] * (CPGS // 3)))
    monkeypatch.setattr("ctsdask.report.hits.annotate", lambda _: known)
    _, rows = listed(section_of("celldmc", tests[0]))
    assert rows["probe"].tolist() == ["masked" * (int(cpg[2:]) % 3 == 0) for cpg in rows["CpG"]]


def test_a_clocks_leave_one_out_is_shown(cohorts):
    clock = cts.Clock(name="mine", cpgs=["cg00000003"], weights=[80])
    results = [cts.associate(cohort, clocks=clock, phenotype="diagnosis") for cohort in cohorts]
    table = section_of("meta", cts.meta(results, model="fixed", leave_one_out=True)).tables[1]
    assert [row[table.header.index("without")] for row in table.rows] == ["c1", "c2", "c3"]
    without = cts.meta(results[1:], model="fixed")["estimate"].item()
    assert float(table.rows[0][table.header.index("estimate")]) == pytest.approx(without, rel=0.02)


def test_phenotypes_are_counted_by_level_and_amounts_summarised():
    sheet = pd.DataFrame({"dx": ["b", "a", "a", None] * 2, "died": [0.0, 1.0] * 4, "bmi": [*range(20, 27), -999]})
    assert by_phenotype(["DX", "died", "bmi", "absent"], lambda: sheet) == {
        "DX": "a: 4, b: 2, unknown: 2",
        "died": "0: 4, 1: 4",
        "bmi": "median 23 (20 to 26), unknown: 1",
    }


def test_manhattan_names_the_strongest_gene_at_its_dot(tests):
    for axes, kind in zip(cts.plots.manhattan(tests[0]).axes, tests[0].indexes["cell_type"], strict=True):
        p = tests[0]["p"].sel(cell_type=kind).values
        assert axes.texts[0].get_text() == f"G{p.argmin()}"
        assert axes.texts[0].xy[1] == pytest.approx(-np.log10(p.min()))
    assert not cts.plots.manhattan(tests[0], genes=0).axes[0].texts


def test_forest_gives_n_and_the_numbers(pooled):
    one = pooled.sel(cpg="cg00000003", cell_type="glial")
    (axes,) = cts.plots.forest(pooled, cpg="cg00000003", cell_type="glial").axes
    assert [label.get_text() for label in axes.get_yticklabels()][2:] == ["c3 (n = 90)", "pooled (n = 270)"]
    assert axes.texts[-1].get_text() == interval(*(one[name].item() for name in ("estimate", "ci_low", "ci_high")))
    assert interval(-0.1234, -0.2, -0.0468) == "−0.12 (−0.20 to −0.05)"


def test_beta_by_fraction_draws_the_samples_and_fractions_that_were_tested(cohorts):
    cohort, merge = cohorts[0], "other=glial+endothelial_stromal"
    result = cts.celldmc(cohort, phenotype="diagnosis", fractions=cohort, merge=merge, where="age>25", by="sex")
    group = result.sel(cohort="male")
    (axes,) = cts.plots.beta_by_fraction(group, cohort, cell_type="other", top=1).axes
    cpg = group["p"].sel(cell_type="other").idxmin().item()
    cases = cohort.sel(sample=(cohort["age"] > 25) & (cohort["sex"] == "male") & (cohort["diagnosis"] == "case"))
    x, y = 1 - cases["fraction"].sel(cell_type="neuronal").values, cases["beta"].sel(cpg=cpg).values
    np.testing.assert_allclose(axes.lines[2].get_xydata(), np.column_stack([x, y]), atol=1e-6)
    ends, line = axes.lines[3].get_data()
    np.testing.assert_allclose(line, np.polyval(np.polyfit(x, y, 1), ends), atol=1e-5)
    with pytest.raises(cts.InputError, match="several groups"):
        cts.plots.beta_by_fraction(result, cohort)
    with pytest.raises(cts.InputError, match="fractions that were tested"):
        cts.plots.beta_by_fraction(group, cohorts[1])


@pytest.fixture
def methods_of(tmp_path, monkeypatch):
    """The methods paragraph of some results, with each citation in place of its number."""
    monkeypatch.setattr("ctsdask.report.html_page._FIGURE_BYTES", 0)

    def render(**results):
        entries = [Entry(run, run, "a", lambda each=each: each, []) for run, each in results.items()]
        write_page(Contents("title", "", [], entries), tmp_path / "page.html")
        text, _, rest = html.unescape((tmp_path / "page.html").read_text()).split('id="methods"')[1].partition("<ol")
        sources = re.findall("<li>(.*?)</li>", rest.partition("</ol>")[0])
        numbers = re.findall(r"\[([\d, ]+)\]", text)
        assert {int(each) for each in ",".join(numbers).split(",")} == set(range(1, len(sources) + 1))
        return re.sub(r"\s\[(\d+)\]", lambda number: f" [{sources[int(number[1]) - 1]}]", text)

    return render


@pytest.fixture(scope="module")
def blood():
    from ctsdask.catalog.references import load_reference

    clocks = (cts.load_clock(name).cpgs for name in ("hannum", "phenoage", "neu-in"))
    ids = sorted({*load_reference("blood6").markers, *(cpg for cpgs in clocks for cpg in cpgs)})
    return cts.simulate(ids, 80).compute()


@pytest.mark.parametrize(
    ("run", "options"),
    [
        ("predict", {}),
        ("accel", {"measure": "ieaa", "fractions": "blood6"}),
        ("associate", {"phenotype": "sex", "fractions": "blood6"}),
        ("diagnose", {}),
        ("check", {"reference": "blood6"}),
        ("deconvolve", {"reference": "blood6"}),
        ("ewas", {"phenotype": "sex", "fractions": "blood6"}),
        ("pca", {"fractions": "blood6"}),
    ],
)
def test_the_methods_name_and_cite_every_clock_and_reference(run, options, blood, methods_of):
    clocks = ["hannum", "phenoage"] * (run not in ("deconvolve", "ewas", "pca"))
    text = methods_of(**{run: getattr(cts, run)(blood, **options, **({"clocks": clocks} if clocks else {}))})
    for name in clocks:
        assert f"{name} [{published_fields(name)['citation']}]" in text
    assert (f"blood6 [{REFERENCES['blood6'].citation}]" in text) == ("blood6" in options.values())


def test_the_methods_cite_an_intrinsic_clocks_reference_and_no_namesake(blood, methods_of):
    text = methods_of(enrich=cts.enrich("hannum", sets="neu-in", background=blood))
    assert f"neu-in [{published_fields('neu-in')['citation']}]" in text
    assert f"hibed3 [{REFERENCES['hibed3'].citation}]" in text
    own = cts.train(blood, features="all", name="hannum", folds=3)
    assert "Hannum" not in methods_of(train=own, predict=cts.predict(blood, clocks=own))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"phenotype": "age"}, r"sandwich estimates \(HC2\) \[Bell.*moderated across CpGs \[Smyth"),
        ({"phenotype": "age", "donor": "person"}, r"\(CR2, clustered by person\) \[Bell"),
        ({"phenotype": "age", "classic": True}, "standard errors of ordinary least squares"),
        ({"time": "years", "event": "died"}, r"score test.*\(HC2\) \[Bell"),
        ({"time": "years", "event": "died", "classic": True}, r"partial likelihood \[Cox"),
    ],
)
def test_the_methods_name_and_cite_each_kind_of_standard_error(options, words, cohorts, methods_of):
    cohort = cohorts[0].assign_coords(person=("sample", np.arange(90) // 2)) if "donor" in options else cohorts[0]
    assert re.search(words, methods_of(ewas=cts.ewas(cohort, **options)))
