import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.kinds.description import Description, make_result
from ctsdask.store.create import create_results_store

pytestmark = pytest.mark.figures

HOSTILE = "<script>alert(1)</script>$^{"


@pytest.fixture
def browse(required):
    """Opens a page on a narrow screen, and gives it with all that the browser asked for and complained of."""
    program = required(shutil.which("chromium") or shutil.which("chromium-browser"), "needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:

        def visit(path, scripts=True):
            page, events = browser.new_page(viewport={"width": 360, "height": 740}, java_script_enabled=scripts), []
            page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url[:80]))
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda happening: events.append(happening))
            page.goto(path.as_uri())
            return page, events

        yield visit


def test_the_page_is_whole_quiet_and_narrow_and_users_text_stays_text(planned, browse, tmp_path):
    names = f'region = "{HOSTILE}"\nlevels.diagnosis = {{ "{HOSTILE}" = "case" }}\n'
    plan = planned("a", "b", "c", more=names + "[analyses.check]\nreference = 'types.csv'\n", clock=True)
    text = (
        plan.read_text()
        .replace('role = "validation"\n\n', f'role = "validation"\n{names}')
        .replace('role = "training"\n', f'role = "training"\n{names}')
    )
    plan.write_text(f'title = "{HOSTILE}"\n{text}\n[analyses.ages]\nrun = "predict"\nclocks = "clock"')
    cts.run_study(plan)
    page, events = browse(tmp_path / "study-results/report.html")
    assert not events
    assert page.title() == page.inner_text("h1") == HOSTILE
    assert f"({HOSTILE} vs control)" in page.inner_text("main ul")
    assert page.locator("script").count() == 2  # ours
    assert page.locator("h2").all_inner_texts()[:3] == ["Findings", "Samples and checks", "Cell fractions"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("document.images.length > 12 && [...document.images].every(image => image.naturalWidth)")
    assert page.evaluate("[...document.links].every(link => document.getElementById(link.hash.slice(1)))")


def test_a_reader_can_search_sort_and_open_the_hits(planned, browse, tmp_path):
    from playwright.sync_api import expect

    plan = planned("a", "b")
    genes = [HOSTILE if at % 2 else f"GENE{at}x" for at in range(600)]
    places = {"chromosome": ["2", "10"] * 300, "position": np.arange(1, 601) ** 2, "gene": genes}
    pd.DataFrame(places, pd.Index([f"cg{at:08}" for at in range(600)], name="cpg")).to_csv(tmp_path / "genes.csv")
    text = plan.read_text().replace("\nrole", '\nannotation = "genes.csv"\nwhere = "age>20"\nrole')
    plan.write_text(
        text.replace('"diagnosis"', '"age"\ncovariates = "sex"') + '[analyses.ewas]\nphenotype = "diagnosis"'
    )
    study, folder = cts.run_study(plan), tmp_path / "study-results"
    hits, pooled = pd.read_csv(folder / "tables/pooled-disease.csv"), study.result("pooled-disease")
    assert len(hits) == (pooled["fdr"] < 0.05).sum() > 10
    assert len(pd.read_csv(folder / "tables/disease.a.csv")) == (study.result("disease", "a")["fdr"] < 0.05).sum()

    page, events = browse(folder / "report.html")
    counts = pd.read_csv(tmp_path / "a.csv").query("age > 20")["diagnosis"].value_counts()
    assert f"case: {counts['case']}, control: {counts['control']}" in page.locator("tbody tr").first.inner_text()
    assert page.locator("img[alt*='each sample']").count() == 2  # Each cohort's own, and none where they are pooled.
    listing = page.locator(".dt-container").last
    shown = listing.locator("tbody td:first-child")
    assert shown.all_inner_texts() == hits["cpg"][:10].tolist()
    for heading, columns in (("position", ["chromosome", "position"]), ("Δβ", ["estimate"])):
        listing.locator("th", has_text=heading).click()
        expect(shown).to_have_text(hits.sort_values(columns)["cpg"][:10].tolist())
    hit = hits[hits["gene"] != HOSTILE].iloc[-1]
    for words in (hit["gene"].lower(), hit["cpg"]):
        listing.get_by_role("searchbox").fill(HOSTILE)
        expect(listing.locator("tbody td:nth-child(2)").first).to_have_text(HOSTILE)
        listing.get_by_role("searchbox").fill(words)
        expect(shown).to_have_text([hit["cpg"]] * int((hits["cpg"] == hit["cpg"]).sum()))
    assert not events

    for each in (page, browse(folder / "report.html", scripts=False)[0]):
        each.locator("table.browsed").last.get_by_role("button", name=hit["cpg"]).first.click()
        opened = each.locator("[popover]:visible")
        assert opened.locator("th").all_inner_texts() == ["", *pooled.indexes["cell_type"], "a", "b", "◆ pooled"]
        assert hit["gene"] in opened.inner_text()
    assert each.locator("table.browsed").last.locator("tbody tr").count() == len(hits)


def test_a_stores_report_shows_its_results_and_names_the_stale_ones(truth, command, tmp_path):
    ids = [HOSTILE, "=cmd()", *truth["sample"].values[2:]]
    broken = truth.assign_coords(sample=ids, site=("sample", [HOSTILE, "=cmd()"] * 40)).copy(deep=True)
    broken["beta"][::2, :2] = np.nan
    cohort = cts.ingest(broken, to=(store := tmp_path / "a.zarr"), name=HOSTILE)
    clock = cts.Clock(name=HOSTILE, cpgs=["cg00000003", "cg00000009"], weights=[80, 40])
    for name, result in {
        "cells": cts.deconvolve(cohort, reference=cts.true_reference(truth)),
        "grouped": cts.ewas(cohort, phenotype="age", by="site", classic=True),  # which does not rest on sex
        "faster": cts.accel(cohort, clocks=clock, measure="delta"),
        "behaviour": cts.diagnose(cohort, clocks=clock, phenotype="diagnosis"),
        "outdated": cts.ewas(cohort, phenotype="sex"),
    }.items():
        cts.save(result, store, name=name)
    cts.update_samples(store, cohort["sex"].to_series().iloc[::-1].set_axis(ids).to_frame())
    assert (
        "grouped: Against age (per year), in 2 cohorts" in command("report", store, "--out", tmp_path / "r.html").stdout
    )
    page = (tmp_path / "r.html").read_text()
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<strong>outdated</strong>: It is stale" in page
    assert f"ctsdask {cts.__version__}" in page
    command("export", store, "grouped", "--out", tmp_path / "t.csv")
    assert "\n=cmd()" not in (tmp_path / "t.csv").read_text()


def test_figures_of_a_whole_array_are_small_and_keep_every_outlier(tmp_path):
    random, cpgs = np.random.default_rng(0), 850_000
    z = random.standard_normal((cpgs, 2))
    z[123_456, 0] = 30
    p = np.exp(-(z**2) / 2)
    by_test = {"estimate": z / 100, "p": p, "fdr": np.minimum(p * cpgs, 1)}
    coords = {"cpg": np.arange(cpgs).astype(str), "cell_type": ["a", "b"]}
    coords |= {
        "chromosome": ("cpg", random.integers(1, 23, cpgs).astype(str)),
        "position": ("cpg", random.integers(1, 10**8, cpgs)),
    }
    variables = {name: (("cpg", "cell_type"), values) for name, values in by_test.items()} | {
        "n": ("cpg", np.full(cpgs, 9))
    }
    made = {"function": "celldmc", "notes": [], "parameters": {"phenotype": "age", "covariates": [], "donor": None}}
    effects = make_result(Description(kind="effects", name="big", provenance=made), variables, coords)
    for plot in (cts.plots.qq, cts.plots.volcano, cts.plots.manhattan):
        lines = plot(effects).axes[0].lines
        assert max(np.max(line.get_ydata(), initial=0) for line in lines) == pytest.approx(450 / np.log(10))
        assert sum(len(line.get_ydata()) for line in lines) < 40_000
    create_results_store(tmp_path / "r.zarr")
    cts.save(effects, tmp_path / "r.zarr")
    cts.write_report(tmp_path / "r.zarr", tmp_path / "r.html")
    assert 50_000 < (tmp_path / "r.html").stat().st_size < 500_000


def test_figures_past_the_pages_budget_are_left_out_and_named(store, monkeypatch, tmp_path):
    monkeypatch.setattr("ctsdask.report.html_page._FIGURE_BYTES", 15_000)
    cts.save(cts.ewas(cts.open_cohort(store), phenotype="age", by="sex"), store)
    cts.write_report(store, tmp_path / "r.html", check=False)
    assert sum(map(len, re.findall('base64,([^"]*)', (tmp_path / "r.html").read_text()))) < 15_000
    assert "Left out to keep this page small" in (tmp_path / "r.html").read_text()


def test_a_figure_of_the_wrong_result_says_what_it_takes():
    with pytest.raises(cts.InputError, match="tests by CpG"):
        cts.plots.qq(xr.Dataset())


def test_a_saved_slice_of_a_result_does_not_cost_the_report(store, truth, tmp_path):
    cohort = cts.open_cohort(store)
    cts.save(cts.ewas(cohort, phenotype="age").isel(cpg=5), store, name="one-cpg")
    cts.save(cts.deconvolve(cohort, reference=cts.true_reference(truth)).isel(sample=0), store, name="one-sample")
    cts.write_report(store, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Against age (per year)" in page.partition('id="analysis-one-cpg"')[2]
    assert f"<td>{truth.indexes['sample'][0]}</td>" in page.partition('id="analysis-one-sample"')[2]
    assert "This report is incomplete" not in page
