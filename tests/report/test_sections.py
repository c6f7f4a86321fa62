"""One section serves the command and the report, and the report says nothing that is untrue of a cohort."""

import ast
import html
import re
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.core.registry import analyses
from ctsdask.kernels.moderation import LEAST_TESTS
from ctsdask.report.html_page import Contents, write_page
from ctsdask.report.section import Entry
from ctsdask.report.text import printed


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr("ctsdask.report.html_page._FIGURE_BYTES", 0)


@pytest.fixture
def page_of(tmp_path):
    """The HTML of one analysis in some cohorts, up to the methods; and the methods."""

    def render(run, **results):
        entries = [Entry("mine", run, name, lambda result=result: result, []) for name, result in results.items()]
        write_page(lambda: Contents("title", "", [], entries), tmp_path / "page.html")
        return html.unescape((tmp_path / "page.html").read_text()).split('id="methods"')

    return render


def rows_of(page):
    return [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in re.findall(r"<tr><td.*</tr>", page)]


def test_results_with_no_section_of_their_own_get_a_plain_table(store, truth, tmp_path):
    fractions = cts.deconvolve(cts.open_cohort(store), reference=cts.true_reference(truth))
    cts.save(merged := cts.merge_types(fractions, "other=glial+endothelial_stromal"), store, name="merged")
    cts.save(xr.Dataset({"score": ("region", [7, 9])}, {"region": ["north", "south"]}), store, name="mine")
    cts.save(xr.Dataset({"total": 16}), store, name="one-number")
    cts.save(xr.Dataset({"spread": truth["beta"].std("sample").compute()}), store, name="by-cpg")
    cts.write_report(store, tmp_path / "r.html", check=False)
    parts = (tmp_path / "r.html").read_text().split('<h3 id="analysis-')[1:]
    shown = {part.partition('"')[0]: rows_of(part) for part in parts}
    np.testing.assert_allclose([float(row[2]) for row in shown["merged"]], merged["fraction"][:, 1], atol=1e-3)
    assert shown["mine"] == [["north", "7"], ["south", "9"]]
    assert shown["one-number"] == [["16"]]
    assert len(shown["by-cpg"]) == 400


def test_what_a_test_was_adjusted_for_is_the_same_wherever_it_is_said(truth, page_of):
    cohort = truth.assign_coords(plate=("sample", ["a", "b"] * 40), ward=("sample", ["east"] * 80))
    options = {"covariates": "sex,ward", "age_model": "linear", "merge": "other=glial+endothelial_stromal"}
    result = cts.celldmc(cohort, phenotype="diagnosis", fractions=cohort, **options)
    said = (  # ward is constant, and so is not in the model
        "The model was adjusted for sex, age (linear), plate and the unmerged cell fractions, "
        "with age and sex acting within each cell type."
    )
    for text in (*page_of("celldmc", a=result), printed("celldmc", result)):
        assert re.findall(r"(?:The model was )?[Aa]djusted for[^.]*\.", text) == [said]


def test_the_methods_give_each_cohort_its_own_model_and_standard_errors(page_of):
    cohort = cts.simulate(LEAST_TESTS, 80).compute()
    columns = {"donor": np.arange(80) // 2, "chip": np.arange(80) % 27}
    cohorts = {"plain": cohort} | {
        f"by-{name}": cohort.assign_coords({name: ("sample", [f"x{each}" for each in values])})
        for name, values in columns.items()
    }
    results = {name: cts.ewas(each, phenotype="age") for name, each in cohorts.items()}
    results["other"] = cts.ewas(cohort, phenotype="age", covariates="diagnosis")
    _, methods = page_of("ewas", **results)
    assert "In plain and other: standard errors were sandwich estimates (HC2) [2], moderated across CpGs" in methods
    for name in columns:
        assert re.search(
            rf"In by-{name}: the fit was generalised least squares[^.]*CR2, clustered by {name}\)", methods
        )
    assert "In other: the model was adjusted for diagnosis and sex." in methods
    few = cts.ewas(cohorts["by-donor"].isel(cpg=slice(20)), phenotype="age")
    assert "Standard errors were sandwich estimates (CR2, clustered by donor) [2]." in page_of("ewas", a=few)[1]


def test_the_command_and_the_report_count_the_same_hits(truth, page_of):
    result = cts.celldmc(truth, phenotype="age", fractions=truth)
    page, text = page_of("celldmc", a=result)[0], printed("celldmc", result)
    for kind, row in zip(result.indexes["cell_type"], rows_of(page), strict=False):
        one = result.sel(cell_type=kind)
        hit = one["fdr"] < 0.05
        counts = [one["p"].count(), hit.sum(), (hit & (one["estimate"] > 0)).sum(), (hit & (one["estimate"] < 0)).sum()]
        assert row[:5] == [kind, *(str(int(count)) for count in counts)]
        assert row in [line.split() for line in text.splitlines()]
        assert f"{int(hit.sum())} {kind}" in text.splitlines()[0]
    assert re.search(r"by CellDMC \[2\]\..*<li>Tong[^<]*</li><li>Zheng", page_of("celldmc", a=result)[1], re.DOTALL)


def test_printing_reads_no_more_than_the_counts_need(truth):
    result = cts.celldmc(truth, phenotype="age", fractions=truth)
    unread = da.zeros(truth.sizes["cpg"]).map_blocks(lambda block: pytest.fail("it was read"), meta=np.zeros(0))
    result = result.assign(dict.fromkeys(("se", "t", "df", "n"), ("cpg", unread))).assign_coords(gene=("cpg", unread))
    assert "DMCTs at FDR" in printed("celldmc", result)


def test_no_display_loads_matplotlib():
    script = (
        "import sys, ctsdask as cts; from ctsdask.core.registry import analyses;"
        "from ctsdask.report.text import printed;"
        "[each.display_function() for each in analyses().values()];"
        "printed('ewas', cts.ewas(cts.simulate(50, 30), phenotype='age', classic=True));"
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_any_part_of_a_result_that_users_save_is_shown(store, tmp_path):
    cohort = cts.open_cohort(store)
    clocks = [cts.Clock(name=cpg, cpgs=[cpg], weights=[80]) for cpg in ("cg00000003", "cg00000009")]
    tests = cts.ewas(cohort, phenotype="age", by="sex")
    wholes = {
        "ewas": tests,
        "meta": cts.meta(tests),
        "accel": cts.accel(cohort, clocks=clocks),
        "diagnose": cts.diagnose(cohort, clocks=clocks, phenotype="sex"),
    }
    parts = {f"{name}-{dim}": whole.isel({dim: 0}) for name, whole in wholes.items() for dim in whole.dims}
    parts |= {f"{name}-variable": whole[list(whole)[:1]] for name, whole in wholes.items()}
    for name, part in parts.items():
        cts.save(part, store, name=name)
    cts.write_report(store, tmp_path / "r.html", check=False)
    sections = (tmp_path / "r.html").read_text().split('<h3 id="analysis-')[1:]
    assert {section.partition('"')[0] for section in sections if rows_of(section)} == set(parts)


def test_the_report_names_no_analysis():
    sources = [path.read_text() for path in Path(cts.__file__).with_name("report").glob("*.py")]
    texts = {node.value for text in sources for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)}
    assert not texts & analyses().keys()
