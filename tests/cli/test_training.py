import pandas as pd
import pytest

import ctsdask as cts


@pytest.fixture
def stores(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        sizes = ["--cpgs", 400, "--samples", 90, "--dmct-share", 0.2, "--correlation", 0.6]
        command("simulate", "cohort", "--to", name, "--seed", seed, *sizes, "--reference", "reference.csv")


def test_from_simulation_to_a_clock_its_ages_and_its_shares(command, stores, tmp_path):
    command("deconvolve", "c", "--reference", "reference.csv", "--name", "estimated")
    assert cts.open_result("c", "true-effects")["age_effect"].shape == (400, 3)
    options = ["--features", "dmct", "--cell-type", "neuronal", "--kind", "intrinsic", "--fractions", "true-fractions"]
    output = command("train", "a", "b", *options, "--folds", 5, "--out", "neu.json", "--plot", "neu.png").stdout
    assert "nested 5-fold cross-validation" in output
    assert "Tuning error: RMSE" in output
    assert (tmp_path / "neu.png").read_bytes().startswith(b"\x89PNG")
    command("predict", "c", "--clocks", "neu.json", "--fractions", "estimated", "--scale", "training", "--out", "c.csv")
    ages = pd.read_csv("c.csv")
    assert set(ages["clock"]) == {"neu"}
    assert ages["dnam_age"].corr(pd.Series(cts.open_cohort("c")["age"].values)) > 0.8

    output = command("train", "a", *options, "--select-on", "b", "--restrict-to", "c", "--out", "neu.json").stdout
    assert "by the selection cohort b" in output
    options = ["--validation", "b,c", "--fractions", "true-fractions", "--controls", "diagnosis=control"]
    assert "95% interval" in command("decompose", "a", *options, "--covariates", "sex", "--out", "shares.csv").stdout
    assert pd.read_csv("shares.csv")[["cohort", "n"]].values.tolist() == [["b", 45], ["c", 45]]


def test_the_experiment_writes_its_table_and_figure(command, tmp_path):
    files = ["--out", tmp_path / "runs.csv", "--plot", tmp_path / "runs.svg"]
    assert "intrinsic wins" in command("simulate", "experiment", "--runs", 1, "--cpgs", 300, *files).stdout
    assert len(pd.read_csv(tmp_path / "runs.csv").dropna(subset=["scenario", "run", "kind", "rmse", "r"])) == 8
    assert "Pearson r" in (tmp_path / "runs.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "clock.csv"], "end the name"),
        (["--out", "nowhere/clock.json"], "there is no folder"),
        (["--out", "clock.json", "--plot", "curve.doc"], "Cannot tell how to draw"),
        (["--out", "clock.json", "--folds", "-3"], "--folds must be"),
    ],
)
def test_a_mistake_is_said_before_the_work_and_writes_nothing(command, store, monkeypatch, arguments, message):
    monkeypatch.chdir(store.parent)
    assert message in command("train", store, "--features", "all", *arguments, code=1).stderr
    assert [path.name for path in store.parent.iterdir()] == [store.name]
