import json
import re
import socket

import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.core.errors import StoreError
from ctsdask.methods.simulation.simulate import true_reference


def test_the_main_path_from_a_csv_to_a_table(command, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth["beta"].to_pandas().to_csv("beta.csv")
    truth[["age", "sex", "diagnosis"]].to_dataframe().iloc[::-1].to_csv("sheet.csv")
    true_reference(truth).to_csv("cells.csv")
    command("ingest", "beta.csv", "--to", "s.zarr", "--samples", "sheet.csv")
    assert "Saved as mine" in command("deconvolve", "s.zarr", "--reference", "cells.csv", "--name", "mine").stdout
    model = ["--phenotype", "diagnosis", "--covariates", "sex", "--fractions", "mine", "--where", "age>=25"]
    shown = command("celldmc", "s.zarr", *model, "--out", "dmct.tsv").stdout
    assert "case vs control" in shown
    assert "detectable" in shown
    fractions = cts.deconvolve(truth, reference=true_reference(truth))
    expected = cts.celldmc(truth, phenotype="diagnosis", covariates="sex", fractions=fractions, where="age>=25")
    np.testing.assert_allclose(pd.read_table("dmct.tsv")["t"], expected["t"].values.ravel(), atol=1e-6)

    name = re.search(r"Saved as (\S+)\.", shown)[1]
    assert command("export", "s.zarr", name).stdout.replace(",", "\t") == (tmp_path / "dmct.tsv").read_text()
    assert name in command("info", "s.zarr").stdout
    command("remove", "s.zarr", name)
    assert [result["name"] for result in json.loads(command("info", "s.zarr", "--json").stdout)["results"]] == ["mine"]
    command("remove", "s.zarr")
    assert not (tmp_path / "s.zarr").exists()


def test_notes_go_to_stderr_unless_quiet(command, store):
    arguments = ["ewas", store, "--phenotype", "age", "--covariates", "sex", "--where", "sex=male"]
    assert "note: 'sex' is the same" in command(*arguments).stderr
    assert command(*arguments, "--quiet").stderr == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "nowhere.zarr"], "There is no store"),
        (["ewas", "STORE", "--phenotype", "age", "--out", "table.xls"], "Cannot tell how to write"),
        (["ewas", "STORE", "--phenotype", "age", "--out", "no/such/table.csv"], "no folder"),
        (["ewas", "STORE", "--phenotype", "age", "--name", "blood7"], "already means"),
        (["ewas", "STORE", "--phenotype", "age", "--workers", "0"], "1 or more"),
        (["ewas", "STORE", "--phenotype", "age", "--exclude", "absent.txt"], "absent.txt"),
        (["predict", "STORE", "--clocks", "horvath"], "Did you mean 'horvath20"),
        (["export", "STORE", "nothing"], "no result 'nothing'"),
        (["remove", "STORE", "nothing"], "no result 'nothing'"),
    ],
)
def test_bad_input_gets_one_error_and_saves_nothing(command, store, arguments, message):
    result = command(*[store if argument == "STORE" else argument for argument in arguments], code=1)
    assert result.stderr.startswith("error: ")
    assert message in result.stderr
    assert cts.info(store)["results"] == []


def test_a_scheduler_that_does_not_answer_is_named(command, store, monkeypatch):
    monkeypatch.setattr("ctsdask.engine.scheduler._CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert (
            "No Dask scheduler" in command("ewas", store, "--phenotype", "age", "--scheduler", address, code=1).stderr
        )


def test_a_store_that_cannot_be_written_still_gives_its_table(command, store, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise StoreError("Cannot write.")

    monkeypatch.setattr("ctsdask.methods.save.stage", refuse)
    assert "add --out" in command("ewas", store, "--phenotype", "age", code=1).stderr
    assert "not saved" in command("ewas", store, "--phenotype", "age", "--out", tmp_path / "t.csv").stderr
    assert len(pd.read_csv(tmp_path / "t.csv")) == 600


def test_predict_fails_where_no_sample_gets_an_age(store, command, tmp_path):
    ran = command("predict", store, "--clocks", "hannum", "--out", tmp_path / "ages.csv", code=1)
    assert "No sample has an age" in ran.stderr
    assert "0% of the clock's weight" in (tmp_path / "ages.csv").read_text()


def test_the_start_of_several_names_is_refused_with_those_names(store, command):
    for name in ("ewas-age-one", "ewas-age-two"):
        command("ewas", store, "--phenotype", "age", "--name", name)
    for arguments in (("export", store, "ewas-age"), ("enrich", store, "--result", "ewas-age", "--sets", "clocks")):
        assert "'ewas-age-one' and 'ewas-age-two'. Give one in full" in command(*arguments, code=1).stderr
