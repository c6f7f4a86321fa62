"""No output replaces an input, another output or a store's own file, by any route."""

import os
from pathlib import Path

import pytest

import ctsdask as cts
from ctsdask.files.overwriting import one_command


@pytest.fixture
def tables(truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, samples in (("a", slice(40)), ("b", slice(40, None))):
        cts.to_table(cts.ewas(truth.isel(sample=samples), phenotype="age")).to_csv(f"{name}.csv", index=False)
    return Path("a.csv").read_bytes()


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(("read", "written"), [("link.csv", "a.csv"), ("a.csv", "link.csv")])
def test_an_input_is_known_through_a_link(tables, command, link, read, written):
    link("a.csv", "link.csv")
    assert "would overwrite" in command("meta", read, "b.csv", "--out", written, code=1).stderr
    assert Path("a.csv").read_bytes() == Path("link.csv").read_bytes() == tables


def test_python_keeps_an_input_too(tables):
    with pytest.raises(cts.InputError, match="is an input"):
        cts.export(cts.meta(["a.csv", "b.csv"]), "a.csv")
    assert Path("a.csv").read_bytes() == tables


def test_a_notebook_can_write_its_own_file_again_but_not_with_what_it_made_of_it(truth, tables):
    for _ in range(2):
        cts.export(cts.ewas(truth.isel(sample=slice(40)), phenotype="age"), "own.csv")
        pooled = cts.meta(["own.csv", "b.csv"])
    with pytest.raises(cts.InputError, match="is an input"):
        cts.export(pooled, "own.csv")


def test_a_command_replaces_its_last_output_but_no_read_only_file(tables, command, monkeypatch):
    for _ in range(2):
        command("meta", "a.csv", "b.csv", "--out", "pooled.csv")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).is_dir())  # since root may write anything
    assert "read-only" in command("meta", "a.csv", "b.csv", "--out", "pooled.csv", code=1).stderr


def test_a_stores_own_files_are_never_replaced(store, command, tmp_path):
    cohort, sheet = cts.open_cohort(store), next(store.glob("tables/samples/*"))
    (link := tmp_path / "link.parquet").symlink_to(sheet)
    (tmp_path / "folder").symlink_to(store / "tables")
    for path in (sheet, link, next(tmp_path.glob("folder/cpgs-*"))):
        assert "a file of the store" in command("export", store, "samples", "--out", path, code=1).stderr
        with pytest.raises(cts.InputError, match="a file of the store"):
            cts.export(cohort, path)
    for key in ("zarr.json", "beta/zarr.json"):
        with pytest.raises(cts.InputError, match="a file of the store"):
            cts.load_clock("hannum").save(store / key)
    cts.export(cohort, store / "tables/mine.csv", samples=True)
    assert cts.verify(store)["tables"] == 2


def test_figures_replace_only_those_of_an_earlier_run(store, truth, command, tmp_path):
    cts.train(truth, features="dmc", folds=3).save(tmp_path / "clock.json")
    diagnose = ["diagnose", store, "--clocks", tmp_path / "clock.json", "--figures"]
    for name in ("samples.csv", "cpgs.csv", "dnam_ages.png"):
        (folder := tmp_path / name.partition(".")[0]).mkdir()
        (folder / name).write_text("sample,age\nS1,50\n")
        assert f"would overwrite {folder / name}" in command(*diagnose, folder, code=1).stderr
        assert [path.read_text() for path in folder.iterdir()] == ["sample,age\nS1,50\n"]
    for _ in range(2):
        command(*diagnose, tmp_path / "figures")
    assert (
        "would overwrite"
        in command(*diagnose, tmp_path / "figures", "--out", tmp_path / "figures/cpgs.csv", code=1).stderr
    )


@pytest.fixture
def sources(truth, command, tmp_path, monkeypatch):
    """The files of a store that earlier commands made and corrected."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    truth.beta[:50].to_pandas().to_csv("beta.csv")
    truth.age.to_pandas().rename("age").to_csv("sheet.csv")
    truth.age.to_pandas().rename("weight").to_csv("later.csv")
    with one_command():  # So that this session does not remember reading them.
        command("ingest", "beta.csv", "--samples", "sheet.csv", "--to", "a.zarr")
        command("samples", "a.zarr", "later.csv")
    return {path.name: path.read_bytes() for path in folder.glob("*.csv")}


def test_the_files_that_a_store_was_made_from_are_inputs(sources, command):
    for name, content in sources.items():
        assert "an input of the store" in command("export", "a.zarr", "samples", "--out", name, code=1).stderr
        with pytest.raises(cts.InputError, match="an input of the store"):
            cts.export(cts.open_cohort("a.zarr"), name, samples=True)
        assert Path(name).read_bytes() == content
    for _ in range(2):
        command("export", "a.zarr", "samples", "--out", "new.csv")


def test_a_stores_source_is_known_after_an_edit_or_a_move(sources, command, tmp_path):
    Path("sheet.csv").write_text("sample,age\n")
    command("export", "a.zarr", "samples", "--out", "sheet.csv", code=1)
    os.chdir(tmp_path)
    Path("project").rename("moved")
    command("export", "moved/a.zarr", "samples", "--out", "moved/beta.csv", code=1)
    assert Path("moved/beta.csv").read_bytes() == sources["beta.csv"]
