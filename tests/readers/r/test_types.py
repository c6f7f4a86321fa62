"""R's types keep their meaning. The expected values are those that ``fixtures/make.R`` types."""

import numpy as np
import pandas as pd
import pytest

from ctsdask.readers.r import read_r, read_r_table

BETA = "ID,S1,S2,S3\ncg00000029,0.1,0.2,0.3\n"


def times(*texts):
    return [text and pd.Timestamp(text) for text in texts]


COLUMNS = {
    "chip": ["201868500150", "9007199254740993", None],
    "reads": [12, None, -3],
    "count": [1, None, 3],
    "smoker": [True, False, True],
    "fasting": [True, None, False],
    "group": ["case", None, "control"],
    "stage": ["low", "high", "low"],
    "plate": ["10", "2", "10"],
    "deferred": ["100000", None, "5"],
    "latin": ["Zoë", "b", "c"],
    "born": times("1950-03-01", None, "2001-12-31"),
    "seen": times("2020-02-29", "2020-03-01", None),
    "drawn": times("2020-07-01 23:30", "2020-01-01 08:00", None),
    "frozen": times("2020-07-01 23:30:15", None, "1969-12-31 01:00"),
    "delay": [1.5, None, 30],
    "clock": [8 * 3600, 9 * 3600, 10 * 3600],
    "stored": [365.25, 2, 0.5],
    "scaled": [-1, 0, 1],
    "pcs.PC1": [0.5, 1, 1.5],
    "pcs.PC2": [2, 2.5, 3],
    "nested.a": [1, 2, 3],
    "nested.b": ["x", "y", "z"],
    "single": [1.5, None, 2.5],
    "drugs": ["statin; aspirin", None, "none"],
    "gender": ["male", "female", "male"],
    "bmi": [22.5, None, None],
    "pain": [1, 2, 5],
    "dose": [1, 2, 3],
}


def values(column):
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_has_the_values_that_r_prints(name, made):
    assert values(read_r(made / "types.rds")["types"][name]) == COLUMNS[name]


def test_columns_of_one_name_are_both_kept(made):
    assert read_r(made / "types.rds")["types"]["twice"].to_numpy().tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize(
    "words",
    [
        "'delay' is a duration in hours",
        "'pcs.PC1' and 'pcs.PC2'",
        "'drugs' is a list",
        "'models' is left out",
        "'bytes' is left out",
        "'gender' is read as the labels",
        "'bmi' has codes for no answer, which are missing: '98' and '-1'",
        "'pain' keeps its codes",
        "'dose' has the R class 'milligrams'",
    ],
)
def test_what_is_left_out_or_read_anew_is_named(words, made, caplog):
    read_r_table(made / "types.rds")
    assert words in caplog.text


def test_the_types_reach_the_store(made, ingested):
    cohort = ingested(BETA, made / "types.rds")
    for name in ("chip", "reads", "smoker", "group", "born", "drawn", "delay", "pcs.PC2", "drugs"):
        assert values(cohort[name].to_pandas()) == COLUMNS[name]
    assert list(cohort.sex.values) == ["male", "female", "male"]


@pytest.mark.parametrize(("name", "column"), [("in_days", None), ("named", None), ("divided", "age_years")])
def test_an_age_that_is_a_difference_of_dates_is_in_years(name, column, made, ingested):
    cohort = ingested(BETA, read_r(made / "ages.rda")[name], age_column=column)
    np.testing.assert_allclose(cohort.age, [40, 20, 60], atol=0.01)


def test_days_that_may_have_been_divided_into_years_are_a_question(made, ingested):
    with pytest.raises(ValueError, match=r"'age_days' and 'age_years'.*--age-column"):
        ingested(BETA, read_r(made / "ages.rda")["divided"])
