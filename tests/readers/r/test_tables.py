"""R files where a sheet or another table is expected."""

import pytest

import ctsdask as cts
from ctsdask.readers.tables import read_table

BETA = "ID,S3,S2,S1\ncg00000029,0.1,0.2,0.3\n"


@pytest.mark.parametrize("name", ["ExpressionSet.rds", "GenomicRatioSet.rds", "DelayedMatrix.rds", "ChAMP.rds#pd"])
def test_an_experiment_serves_as_a_sheet(name, made, ingested):
    assert list(ingested(BETA, made / name).age.values) == [60, 50, 40]


@pytest.mark.parametrize(("name", "samples"), [("getGEO_empty", (2, 1)), ("getGEO", (4, 1))])
def test_what_geoquery_gives_is_the_sheet_of_a_supplementary_file(name, samples, made, ingested):
    cohort = ingested("ID,GSM{},GSM{}\ncg00000029,0.1,0.2\n".format(*samples), made / f"{name}.rds")
    assert list(cohort.age.values) == [10 * number for number in samples]


def test_as_any_other_table_an_experiment_is_its_assay(made):
    assert list(read_table(made / "ExpressionSet.rds")) == ["row", "S1", "S2", "S3"]


def test_several_tables_are_a_question_that_a_name_answers(made, ingested):
    with pytest.raises(cts.InputError, match=r"'in_days', 'divided' and 'named'.*ages\.rda#in_days'"):
        ingested(BETA, made / "ages.rda")
    cohort = ingested(made / "workspace.RData#dense", made / "ages.rda#named")
    assert list(cohort.age.values.round()) == [40, 20, 60]
    assert "read 'named'; left out 'in_days' and 'divided'" in " ".join(cts.info(cohort.attrs["store"])["readings"])


def test_a_factor_of_numbers_stays_labels_in_the_store(made, ingested):
    assert list(ingested(BETA, made / "types.rds").plate.values) == ["10", "2", "10"]
