import pandas as pd
import pytest

import ctsdask as cts


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("sites"), []
    for seed, region in enumerate(["PFC", "PFC", "$STG$"]):
        truth = cts.simulate(300, 60, seed=seed, dmct_share=0.1).assign_coords(region=("sample", [region] * 60))
        paths.append(folder / f"site{seed}.zarr")
        cohort = cts.ingest(truth, to=paths[-1])
        cts.save(cts.celldmc(cohort, phenotype="age", fractions=truth[["fraction"]]), paths[-1])
        cts.save(cts.ewas(cohort, phenotype="age"), paths[-1])
    return paths


def test_a_summary_is_pooled_with_stores_then_enriched(command, stores, tmp_path):
    assert (
        "region=$STG$"
        in command("share", stores[2], "celldmc", "--out", tmp_path / "s.parquet", "--keep", "region").output
    )
    out, by_cohort, figure = tmp_path / "pooled.csv", tmp_path / "cohorts.csv", tmp_path / "forest.svg"
    options = [
        "--result",
        "celldmc",
        "--subgroups",
        "region",
        "--out",
        out,
        "--out-cohorts",
        by_cohort,
        "--plot",
        figure,
    ]
    printed = command(
        "meta", *stores[:2], tmp_path / "s.parquet", *options, "--to", stores[0], "--name", "pooled"
    ).output
    assert "3 cohorts, 180 samples" in printed
    table = pd.read_csv(out)
    assert {"cpg", "cell_type", "subgroup", "estimate", "se", "p", "fdr", "tau2", "q", "i2", "k"} <= set(table)
    assert len(table) == len(pd.read_csv(by_cohort)) == 300 * 3 * 3
    assert "$STG$" in figure.read_text()

    hits = table.query("cell_type == 'glial' and subgroup == 'all' and fdr < 0.05")["cpg"]
    hits.to_csv(tmp_path / "mine.txt", index=False, header=False)
    options = ["--sets", tmp_path / "mine.txt", "--out", out, "--plot", tmp_path / "sets.png"]
    assert (
        "The hits of pooled are enriched in 1 of 1 set"
        in command("enrich", stores[0], "--result", "pooled", *options).output
    )
    assert pd.read_csv(out, index_col="cell_type").loc["glial", "overlap"] == len(hits) > 0


def test_each_kind_of_validation_prints_its_table(command, stores, tmp_path):
    assert "concordant" in command("validate", *stores, "--result", "celldmc").output
    assert "yes" in command("validate", stores[0], "--result", "ewas", "--in", stores[1]).output
    cts.Clock(name="own", cpgs=["cg00000001"], weights=[1.0]).save(tmp_path / "own.json")
    assert "site1 *" in command("validate", *stores, "--clocks", tmp_path / "own.json", "--target", "region=PFC").output


def test_mistakes_get_one_clear_error(command, stores):
    for arguments, message in (
        (["meta", *stores], "Choose one with --result"),
        (["meta", stores[0], stores[0]], "given twice"),
        (["meta", stores[0], "--result", "ewas"], "only the cohort"),
        (["meta", *stores, "--result", "ewas", "--subgroups", "sex"], "is not known"),
        (["meta", *stores, "--result", "ewas", "--out", "pooled.doc"], "Cannot tell how to write"),
        (["validate", *stores, "--clocks", "hannum"], "--target"),
        (["enrich", stores[0], "--result", "ewas"], "Give one of"),
    ):
        assert message in command(*arguments, code=1).output


def test_no_output_replaces_an_input_or_another_output(truth, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, samples in (("a", slice(40)), ("b", slice(40, None))):
        cts.export(cts.ewas(truth.isel(sample=samples), phenotype="age"), f"{name}.csv")
    before = (tmp_path / "a.csv").read_bytes()
    for more in (["--out", tmp_path / "a.csv"], ["--out", "c.csv", "--out-cohorts", "./c.csv"]):
        assert "would overwrite" in command("meta", "a.csv", "b.csv", *more, code=1).stderr
    assert (tmp_path / "a.csv").read_bytes() == before

    command("meta", "a.csv", "b.csv", "--classic", "--out", "c.csv", "--out-cohorts", "each.CSV.GZ")
    assert (tmp_path / "each.CSV.GZ").read_bytes()[:2] == b"\x1f\x8b"
    again = cts.meta("each.CSV.GZ", classic=True)
    assert again["estimate"].values == pytest.approx(pd.read_csv("c.csv")["estimate"].to_numpy())


def test_classic_reaches_meta_validate_and_enrich(command, stores, tmp_path):
    cpgs = cts.open_cohort(stores[0]).indexes["cpg"]
    pd.DataFrame({"cpg": cpgs, "chr": 1, "pos": range(100, 100 + 700 * len(cpgs), 700)}).to_csv(tmp_path / "at.csv")
    pd.DataFrame({"cpg": cpgs[:40], "trait": "a"}).to_csv(tmp_path / "sets.csv")
    keeper = tmp_path / "kept.zarr"
    cts.ingest(cts.simulate(10, 5), to=keeper)
    for arguments in (
        ["meta", *stores],
        ["validate", stores[0], "--in", stores[1]],
        ["enrich", stores[0], "--sets", tmp_path / "sets.csv", "--annotation", tmp_path / "at.csv"],
    ):
        for method, flags in (("calibrated", []), ("classic", ["--classic"])):
            name = f"{arguments[0]}-{method}"
            command(*arguments, *flags, "--result", "ewas", "--to", keeper, "--name", name)
            assert cts.open_result(keeper, name).attrs["inference"] == method
