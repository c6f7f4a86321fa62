"""Users' clocks: tables of weights, and clock files."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.core.notes import collecting, current_notes
from ctsdask.methods.clocks.ages import predicted
from tests.catalog.fixtures.peer_ages import made_up_beta

A, B, C = cts.load_clock("hannum").cpgs[:3]


@pytest.fixture(scope="module")
def cohort():
    names = ("hannum", "horvath2013", "wu", "neu-in", "dnamtl")
    beta = made_up_beta(cpg for name in names for cpg in cts.load_clock(name).cpgs)
    return xr.Dataset({"beta": xr.DataArray(beta, dims=("cpg", "sample"))})


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "mine.csv").write_text(text)
        return str(tmp_path / "mine.csv")

    return write


def ages(cohort, clock):
    return predicted(cts.predict(cohort, clocks=clock, sorted=True)).values[:, 0]


def table_of(name, factor=1):
    clock = cts.load_clock(name)
    weights = factor * pd.Series([clock.intercept, *clock.weights], ["(Intercept)", *clock.cpgs])
    return weights.rename_axis("CpGmarker").to_frame("CoefficientTraining")


@pytest.mark.parametrize(
    "text",
    [
        "cpg,weight\nintercept,30\n{0},10\n{1},-5\n",
        'My clock\n\n"";"Probe";"Gene";"Coefficient";"SE"\n'
        '1;"{1}_BC11";"A";-5,0;1\n2;"(Intercept)";;30,0;1\n3;"{0}";"B";10;1\n',
        '"","s1"\n"(Intercept)",30\n"{0}",10\n"cg00000108",0\n"{1}",-5\n',
        "{0}\t10\n{1}\t-5\nIntercept\t30\n",
    ],
)
def test_a_table_of_weights_is_a_clock(text, cohort, tmp_path):
    cpgs = cts.load_clock("hannum").cpgs[:2]
    (tmp_path / "mine.csv").write_text(text.format(*cpgs))
    ages = cts.predict(cohort, clocks=tmp_path / "mine.csv")["dnam_age"].sel(clock="mine")
    np.testing.assert_allclose(ages, 30 + [10, -5] @ cohort["beta"].sel(cpg=cpgs).values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no CpG ids"),
        ("cpg,x,y\ncg01,1,2\ncg02,1,2\n", "which column"),
        ("cpg,weight\ncg01,1\ncg02,big\ncg03,1\n", "'cg02' has no number"),
        ("cpg,weight\ncg01,1\nFemale,2\n", "'Female' is neither"),
        ("cpg,weight\ncg01,1\ncg01,2\n", "'cg01' come twice"),
    ],
)
def test_a_faulty_table_of_weights_is_refused(text, message, tmp_path):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(cts.InputError, match=message):
        cts.load_clock(tmp_path / "mine.csv")


@pytest.mark.parametrize("name", ["horvath2013", "wu", "neu-in", "dnamtl"])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_published_clocks_table_gives_that_clocks_ages(name, intercept, cohort, written):
    table = table_of(name).iloc[0 if intercept else 1 :].sample(frac=1, random_state=0)
    path = written(table.to_csv(float_format="%.7f"))
    np.testing.assert_allclose(ages(cohort, path), ages(cohort, name), atol=1e-3)
    assert cts.load_clock(path).unit == cts.load_clock(name).unit


def test_a_published_clocks_table_keeps_its_own_intercept_and_fill_values(written):
    table = table_of("dnamtl").assign(fill=0.25)
    table.iloc[0, 0] = -7.92
    with collecting():
        clock = cts.load_clock(written(table.to_csv()))
        assert "keeps its intercept of -7.92" in current_notes()[-1]
    assert (clock.intercept, set(clock.fill), clock.fill_tissue) == (-7.92, {0.25}, None)


def test_of_horvaths_two_columns_the_published_clock_is_taken_and_the_other_named(cohort, written):
    table = table_of("horvath2013")
    table["CoefficientTrainingShrunk"] = table["CoefficientTraining"].iloc[:111] * 0.9
    path = written(table.to_csv())
    with collecting():
        np.testing.assert_allclose(ages(cohort, path), ages(cohort, "horvath2013"))
        assert "'CoefficientTrainingShrunk' is not used" in " ".join(current_notes())
    assert len(cts.load_clock(f"{path}#weights=CoefficientTrainingShrunk#transform=horvath").cpgs) == 110


def test_a_table_that_gives_no_age_in_years_is_a_question(cohort, written, command, tmp_path):
    table = table_of("horvath2013", factor=1.1)["CoefficientTraining"]
    path = written(table.to_csv())
    with pytest.raises(cts.InputError, match=r"mine.csv#transform=horvath"):
        cts.load_clock(path)
    y = table.iloc[0] + table.iloc[1:] @ cohort["beta"].to_pandas().loc[table.index[1:]]
    np.testing.assert_allclose(ages(cohort, f"{path}#transform=none"), y)
    cts.ingest(cohort, to=tmp_path / "s.zarr")
    command("predict", tmp_path / "s.zarr", "--clocks", f"{path}#transform=horvath,hannum", "--out", tmp_path / "a.csv")
    ours = pd.read_csv(tmp_path / "a.csv").query("clock == 'mine'")["dnam_age"]
    np.testing.assert_allclose(ours, np.where(y < 0, 21 * np.exp(y) - 1, 21 * y + 20), atol=0.05)


@pytest.mark.parametrize(
    ("text", "second"),
    [
        (f"cpg,coef_neuron,coef_glia\nintercept,40,30\n{A},1,\n{B},2,7\n", "coef_glia"),
        (f"cpg,weight,coefficient\nintercept,40,30\n{A},1,0\n{B},2,7\n", "coefficient"),
        (f"cpg,weight,cpg,weight\nintercept,40,intercept,30\n{A},1,{B},7\n{C},2,,\n", "weight_2"),
        (f"cpg,lambda.min,lambda.1se\nintercept,40,30\n{A},1,0\n{B},2,7\n", "lambda.1se"),
    ],
)
def test_several_columns_of_weights_are_a_question(text, second, written):
    path = written(text)
    with pytest.raises(cts.InputError, match=rf"which column .* '{second}'. Say which, such as .*#weights="):
        cts.load_clock(path)
    clock = cts.load_clock(f"{path}#weights={second}")
    assert (clock.name, clock.intercept, clock.cpgs, clock.weights) == (f"mine-{second}", 30, [B], [7])


def test_a_workbook_of_two_clocks_is_a_question(cohort, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "clock.xlsx") as book:
        pd.DataFrame({"Marker": [A], "Coefficient": [100]}).to_excel(book, sheet_name="Primary", index=False)
        pd.DataFrame({"Marker": [A, B], "Coefficient": [50, 60]}).to_excel(book, sheet_name="Other", index=False)
    with pytest.raises(cts.InputError, match=r"'Primary' and 'Other'"):
        cts.load_clock(path)
    both = cts.predict(cohort, clocks=f"{path}#Primary#transform=none,{path}#Other")["dnam_age"]
    np.testing.assert_allclose(both.sel(clock="clock-Primary"), 100 * cohort["beta"].sel(cpg=A))
    np.testing.assert_allclose(both.sel(clock="clock-Other"), [50, 60] @ cohort["beta"].sel(cpg=[A, B]).values)


def test_weights_beside_means_and_sds_are_a_question(cohort, written):
    path = written(f"cpg,weight,mean,sd\nintercept,50,,\n{A},3,0.4,0.1\n{B},-2,0.6,0.05\n")
    with pytest.raises(cts.InputError, match="#input=z"):
        cts.load_clock(path)
    a, b = cohort["beta"].sel(cpg=[A, B]).values
    np.testing.assert_allclose(ages(cohort, f"{path}#input=z"), 50 + 3 * (a - 0.4) / 0.1 - 2 * (b - 0.6) / 0.05)
    np.testing.assert_allclose(ages(cohort, f"{path}#input=beta"), 50 + 3 * a - 2 * b)


def test_columns_and_rows_that_are_left_out_are_named(written):
    with collecting():
        clock = cts.load_clock(written(f"cpg,gene,coef,coef_se,mean\nintercept,,40,1,\n{A},X,3,1,45\n{B},Y,0,1,0.2\n"))
        assert "'gene', 'coef_se' and 'mean' are not used; 1 row without a weight" in current_notes()[0]
    assert (clock.weights, clock.fill) == ([3], None)


def test_clocks_one_under_another_are_not_merged(written):
    with pytest.raises(cts.InputError, match="several clocks: its column 'Model' has 'x' and 'y'"):
        cts.load_clock(written(f"Model,cpg,weight\nx,{A},30\nx,{B},30\ny,{C},30\n"))


@pytest.mark.parametrize(
    ("answers", "variable", "unit", "transform"),
    [
        ("#unit=kg/m2#target=bmi", "score", "kg/m2", np.asarray),
        ("#target=pack years#unit=years", "score", "years", np.asarray),
        ("#target=smoking", "score", "arbitrary units", np.asarray),
        ("#transform=logistic", "score", "probability", lambda y: 1 / (1 + np.exp(-y))),
        ("#unit=weeks#target=gestational age", "dnam_age", "weeks", np.asarray),
        ("#unit=Years#transform=log-linear", "dnam_age", "years", lambda y: 21 * y + 20),
    ],
)
def test_a_table_takes_a_unit_a_target_and_a_transform(answers, variable, unit, transform, cohort, written):
    result = cts.predict(cohort, clocks=written(f"cpg,weight\nintercept,1\n{A},2\n") + answers)
    np.testing.assert_allclose(result[variable].values[:, 0], transform(1 + 2 * cohort["beta"].sel(cpg=A)))
    assert (result["unit"].item(), result["clock"].item()) == (unit, "mine")


def test_a_published_scores_table_is_that_score_and_keeps_its_unit(written):
    path = written(table_of("mccartney-bmi").to_csv())
    assert not cts.load_clock(path).is_age
    with pytest.raises(cts.InputError, match="weights of mccartney-bmi"):
        cts.load_clock(f"{path}#unit=years")


@pytest.mark.parametrize("answer", ["transform=log", "unit=", "transfrom=none", "weights=none", "input=z"])
def test_an_answer_that_does_not_fit_is_refused(answer, written):
    with pytest.raises(cts.InputError):
        cts.load_clock(written(f"cpg,weight\nintercept,40\n{A},3\n") + f"#{answer}")


def test_a_clock_file_opens_as_notepad_saves_it(tmp_path):
    (tmp_path / "c.json").write_text(cts.load_clock("hannum").to_json(), encoding="utf-8-sig")
    assert cts.load_clock(tmp_path / "c.json") == cts.load_clock("hannum")


@pytest.mark.parametrize(
    "provenance",
    ["[" * 100_000 + "]" * 100_000, '{"a":' * 5000 + "1" + "}" * 5000, '{"trained_on":' * 150 + "1" + "}" * 150],
    ids=["lists", "objects", "training record"],
)
def test_a_deeply_nested_clock_file_is_refused(provenance, store, command, tmp_path):
    start = json.dumps({"name": "deep", "cpgs": ["cg00000003"], "weights": [1]}).removesuffix("}")
    (tmp_path / "c.json").write_text(f'{start}, "provenance": {provenance}}}')
    assert "is not a valid clock file" in command("predict", store, "--clocks", tmp_path / "c.json", code=1).output
