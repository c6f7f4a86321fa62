"""Runs each page's examples in order, in a folder with the files that they name. A ``text`` block is not run."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata

import ctsdask as cts

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """The language and the text of each block."""
    blocks = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in blocks if language not in ("text", "r")]


def cortex(murphy, name, seed, count=100):
    """Mixtures of real samples, with Horvath's CpGs added and made to age in neurons."""
    random = np.random.default_rng(seed)
    shares = random.dirichlet(np.full(murphy.sizes["sample"], 0.03), count).T
    age, neuronal = murphy["age"].values @ shares, murphy["neuronal"].values @ shares
    clock = cts.load_clock("horvath2013")
    ageing = np.array(clock.fill)[:, None] + 0.006 * np.outer(np.sign(clock.weights), neuronal * (age - 45))
    beta = pd.concat([murphy["beta"].to_pandas() @ shares, pd.DataFrame(ageing, clock.cpgs)]).groupby(level=0).first()
    beta = (beta + random.normal(0, 0.004, beta.shape)).clip(0, 1).rename(columns=lambda number: f"{name}{number}")
    sheet = pd.DataFrame({"sample": beta.columns, "age": age.round(1), "donor": beta.columns + "d", "region": name})
    sheet["sex"], sheet["diagnosis"] = (random.choice(two, count) for two in (["F", "M"], ["control", "AD"]))
    return beta.rename_axis("cpg"), sheet


def write_effects(folder, cpgs):
    random = np.random.default_rng(0)

    def table(key, estimate, se):
        return pd.DataFrame({key: cpgs, estimate: random.normal(0, 0.01, len(cpgs)), se: 0.01})

    for name in "ab":
        table("ID", "logFC", "se").to_csv(folder / f"limma-{name}.csv", index=False)
    table("MarkerName", "Effect", "StdErr").to_csv(folder / "metal.tbl", sep="\t", index=False)
    regions = zip("abcd", ["frontal", "temporal"] * 2, strict=True)
    cohorts = [table("cpg", "estimate", "se").assign(cohort=name, region=region, n=50) for name, region in regions]
    pd.concat(cohorts).to_csv(folder / "by-cohort.csv", index=False)


def write_catalogs(folder, cpgs):
    snps = [f"rs{number + 1}" for number in range(len(cpgs))]
    for name, columns in {
        "ewascatalog-results.txt.gz": {"CpG": cpgs, "StudyID": np.resize(["s1", "s2"], len(cpgs)), "P": 1e-9},
        "ewascatalog-studies.txt.gz": {"StudyID": ["s1", "s2"], "Trait": ["Smoking", "Age"]},
        "mqtl.txt": {"cpg": cpgs, "snp": snps},
        "brain-mqtl.txt": {"cpg": cpgs, "snp": snps},
        "gwas-catalog.tsv": {"snp": snps, "trait": "Dementia"},
    }.items():
        pd.DataFrame(columns).to_csv(folder / name, sep="\t", index=False)


@pytest.fixture(scope="module")
def inputs(real, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    murphy = real("MurphyGSE88890.rda")
    neuronal = cts.deconvolve(murphy, reference="hibed3")["fraction"].sel(cell_type="neuronal", drop=True)
    murphy = murphy.compute().assign(neuronal=neuronal)
    for seed, name in enumerate(["pfc", "stg", "other", "a", "b"]):
        beta, sheet = cortex(murphy, name, seed)
        cts.ingest(beta, samples=sheet, to=folder / f"{name}.zarr", tissue="brain")
    site = cts.celldmc(cts.open_cohort(folder / "b.zarr"), phenotype="age", fractions="hibed3")
    cts.share(site, folder / "site3.parquet")
    pai = real("PaiGSE112179.rda")
    sorted_cells = pai.assign_coords(sample_cell_type=("sample", ["neuron"] * pai.sizes["sample"]))
    cts.ingest(sorted_cells, to=folder / "neurons.zarr", tissue="brain")

    beta, sheet = cortex(murphy, "new", 9)
    beta.to_csv(folder / "beta.csv.gz", float_format="%.4f")
    sheet.to_excel(folder / "sheet.xlsx", index=False)
    sheet[["sample"]][:2].assign(age=[41, 52]).to_csv(folder / "corrections.csv", index=False)
    for number, part in ((1, beta.iloc[:50, :5]), (2, beta.iloc[:50, 5:10])):
        rdata.write_rds(folder / f"batch{number}.rds", part.set_axis(part.index.astype(object)))
    write_effects(folder, beta.index[:50])
    write_catalogs(folder, beta.index[::7])
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_a_page_runs_as_written(page, inputs, command, tmp_path, monkeypatch):
    code = "".join(text for _, text in examples(page))
    assert "://" not in code, "an example that needs a server is fenced as text"
    made = re.findall(r'(?:--to |to=")([\w.]+)', code)
    shutil.copytree(inputs, tmp_path, ignore=shutil.ignore_patterns(*made), dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in examples(page):
        if language == "sh":
            for line in text.replace("\\\n", " ").strip().splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "ctsdask", line
                command(*arguments)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "toml":
            Path("example.toml").write_text(text)
            command("run", "example.toml")
        else:
            assert language == "json"
            Path("example.json").write_text(text)
            assert cts.load_clock("example.json").cpgs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
