import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.catalog.references import REFERENCES, load_reference
from ctsdask.catalog.tissues import tissue_of
from ctsdask.methods.cohorts.reference_choice import suited_references

FIRST, THIRD = "placenta-first", "placenta-third"


@pytest.mark.parametrize(
    ("tissue", "sheet", "expected"),
    [
        ("whole blood", {"age": [30, 70]}, ["blood7"]),
        ("whole blood", {}, ["blood7"]),
        ("whole blood", {"age": [2, 40]}, ["blood19"]),
        ("umbilical cord blood", {"age": [0, 0]}, ["cord-blood"]),
        ("Saliva", {"age": [8, 9]}, ["saliva"]),
        ("buccal swab", {}, ["epithelial3"]),
        ("placenta", {"gestational_diabetes": [0, 1]}, [THIRD]),
        ("placenta", {"gestational_age": [8, 11.5]}, [FIRST]),
        ("placenta", {"GA_days": [60, 80]}, [FIRST]),
        ("placenta", {"gestation": ["39+2", "9+0"]}, [FIRST, THIRD]),
        ("placenta", {"trimester": ["1st", "First"]}, [FIRST]),
        ("placenta", {"trimester": [3.0, 3.0]}, [THIRD]),
        ("placenta", {"age": [-0.6, -0.55]}, [FIRST]),
        ("first-trimester chorionic villi", {}, [FIRST]),
    ],
)
def test_the_reference_follows_the_tissue_and_the_ages(tissue, sheet, expected):
    assert suited_references(tissue_of(tissue), [tissue], pd.DataFrame(sheet, index=["A", "B"])) == expected


def test_check_fits_cord_blood_with_its_own_reference(data):
    cohort = cts.simulate(50, 12, cell_types=load_reference("cord-blood").profiles).assign_attrs(tissue="cord blood")
    (finding,) = (each for each in cts.check(cohort, clocks=[]).findings if "markers" in each.message)
    assert finding.status == "ok"
    assert "100% of the markers of cord-blood" in finding.message


def test_fractions_saved_before_a_reference_took_their_name_are_still_used(truth, store, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.delitem(REFERENCES, "saliva")
        cts.save(truth[["fraction"]], store, name="saliva")
    effects = cts.associate(cts.open_cohort(store), phenotype="age", fractions="saliva")
    assert effects.indexes["cell_type"].tolist() == truth.indexes["cell_type"].tolist()
