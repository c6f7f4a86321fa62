import hashlib
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.engine.blocks import read_rows
from ctsdask.files.location import Disk
from ctsdask.methods.simulation.simulate import true_reference
from ctsdask.store.create import create_store
from ctsdask.store.sheet import revise_sheet

BETA = np.random.default_rng(0).random((3000, 70), dtype=np.float32)
ANNOTATION = pd.DataFrame(index=[f"cg{row:08d}" for row in range(3000)])
SHEET = pd.DataFrame({"age": np.linspace(20, 80, 70)}, index=[f"s{column}" for column in range(70)])


def create(path, blocks=(BETA,), sheet=SHEET):
    create_store(path, blocks, annotation=ANNOTATION, sheet=sheet, shard_rows=1024)
    return path


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 0x10
    path.write_bytes(content)


def test_plain_xarray_reads_beta_with_its_ids(tmp_path):
    path = create(tmp_path / "a.zarr", np.array_split(BETA, 7))
    cts.save(cts.ewas(cts.open_cohort(path), phenotype="age"), path)
    plain = xr.open_zarr(path, consolidated=False)
    np.testing.assert_array_equal(plain["beta"], BETA)
    assert (plain["cpg"].values.tolist(), plain["sample"].values.tolist()) == (
        list(ANNOTATION.index),
        list(SHEET.index),
    )
    assert cts.info(path)["cpg_hash"] == hashlib.sha256("\n".join(ANNOTATION.index).encode()).hexdigest()


def test_any_column_survives_and_ours_are_not_shadowed(tmp_path):
    columns = {
        "cell_type": pd.Categorical(["neuron", None] * 35),
        "Größe / cm": pd.array([170, None] * 35, "Int64"),
        "seen": pd.date_range("2020-01-01", periods=70),
    }
    cohort = cts.open_cohort(create(tmp_path / "a.zarr", sheet=SHEET.assign(**columns)))
    assert cohort["sample_cell_type"].isnull().values.tolist() == [False, True] * 35
    np.testing.assert_array_equal(cohort["Größe / cm"], [170, np.nan] * 35)
    assert cts.ewas(cohort, phenotype="age", where=["cell_type=neuron", "seen>=2020-01-11"])["n"][0] == 30


@pytest.mark.parametrize("damage", ["deleted", "emptied", "cut", 5, 0.1, 0.5, 0.9, -30, -2])
def test_a_damaged_shard_is_an_error_in_a_scan_and_in_a_row_read(tmp_path, damage):
    shard = create(tmp_path / "a.zarr") / "beta/c/1/0"
    if damage == "deleted":
        shard.unlink()
    elif isinstance(damage, str):
        shard.write_bytes(shard.read_bytes()[: 0 if damage == "emptied" else 50_000])
    else:
        flip(shard, int(damage * shard.stat().st_size) if isinstance(damage, float) else damage)
    cohort = cts.open_cohort(tmp_path / "a.zarr")
    for read in (
        lambda: cts.ewas(cohort, phenotype="age"),
        lambda: read_rows(cohort["beta"], np.arange(1030, 2048, 64)),
        lambda: cohort["beta"].mean().compute(),
    ):
        with pytest.raises(cts.DamageError, match="damaged"):
            read()
    np.testing.assert_array_equal(read_rows(cohort["beta"], np.array([5, 2900])), BETA[[5, 2900]])


@pytest.mark.parametrize("pattern", ["tables/cpgs-*", "tables/samples/*", "beta/zarr.json", "results/*/p/c/0"])
@pytest.mark.parametrize("deleted", [False, True])
def test_damage_elsewhere_is_an_error_too(tmp_path, pattern, deleted):
    path = create(tmp_path / "a.zarr")
    cts.save(cts.ewas(cts.open_cohort(path), phenotype="age"), path)
    file = next(path.glob(pattern))
    file.unlink() if deleted else flip(file, 0 if file.suffix == ".json" else 200)
    with pytest.raises(cts.DamageError):
        xr.merge([cts.open_cohort(path), cts.open_result(path, "ewas-age")], compat="override").compute()


def test_a_complete_store_and_a_foreign_folder_are_never_overwritten_or_removed(tmp_path):
    with pytest.raises(cts.StoreError, match="never overwrites"):
        create(create(tmp_path / "a.zarr"))
    for action in (create, cts.remove, cts.open_cohort):
        with pytest.raises(cts.StoreError, match="ctsdask store"):
            action(tmp_path)
    (tmp_path / "a.zarr/notes.txt").write_text("mine")
    cts.remove(tmp_path / "a.zarr")
    assert [path.name for path in (tmp_path / "a.zarr").iterdir()] == ["notes.txt"]


def test_an_incomplete_store_is_refused_and_can_be_taken_over(tmp_path):
    path = tmp_path / "a.zarr"

    def overtaken():
        yield BETA[:100]
        with pytest.raises(cts.StoreError, match="incomplete"):
            cts.open_cohort(path)
        create(path, [1 - BETA])
        yield BETA[100:]

    with pytest.raises(cts.StoreError, match="replaced"):
        create(path, overtaken())
    np.testing.assert_array_equal(cts.open_cohort(path)["beta"], 1 - BETA)


def test_an_interrupted_ingest_leaves_nothing(tmp_path):
    def interrupted():
        yield BETA[:2000]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        create(tmp_path / "a.zarr", interrupted())
    assert not any(tmp_path.iterdir())


def test_a_later_format_is_refused(store):
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"]["ctsdask"]["format"] = 2
    (store / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(cts.StoreError, match="Upgrade"):
        cts.open_cohort(store)


def test_results_read_back_whole_with_the_cohorts_metadata(store, truth):
    cohort = cts.open_cohort(store).assign_coords(mine=("sample", np.arange(80)))
    fractions = cts.deconvolve(cohort, reference=true_reference(truth), where="age>25")
    effects = cts.celldmc(cohort, phenotype="age", fractions=fractions, by="sex", exclude=["cg00000007"])
    for result in (fractions, effects, cts.ewas(cohort, phenotype="diagnosis"), cts.predict(cohort, clocks="hannum")):
        name = cts.save(result, store)
        saved = cts.open_result(store, name.upper())
        assert saved.attrs.pop("saved")["stale"] == []
        xr.testing.assert_identical(saved.compute(), result)
    assert cts.open_result(store, "celldmc-age")["p"].chunks is not None
    assert len(cts.open_tree(store)["results"].children) == 4


def test_the_highest_sequence_wins_whatever_the_clock_says(store):
    for value in (1, 2):
        cts.save(xr.Dataset({"x": ("k", [value])}), store, name="mine")
    first = min((store / "results").glob("2*"))
    record = json.loads((first / "zarr.json").read_text())
    record["attributes"]["ctsdask"] |= {"created": "2999-01-01T00:00:00+00:00"}
    del record["attributes"]["ctsdask"]["checksum"]
    (first / "zarr.json").write_text(json.dumps(record).replace(first.name, later := f"2999{first.name[4:]}"))
    first.rename(first.with_name(later))
    (store / f"tables/receipts/{first.name}.json").unlink()
    assert cts.open_result(store, "mine")["x"].item() == 2


def test_a_result_is_invisible_until_its_record_is_written(store, monkeypatch):
    seen, write = [], Disk.write
    monkeypatch.setattr(Disk, "write", lambda *given: (seen.append(cts.info(store)["results"]), write(*given)))
    cts.save(cts.ewas(cts.open_cohort(store), phenotype="age"), store)
    assert len(seen) > 5
    assert not any(seen[:-1])  # The last is its receipt.
    cts.remove(store, "ewas-age")
    assert os.listdir(store / "results") == ["zarr.json"]  # noqa: PTH208


def test_writers_at_once_lose_nothing(store):
    def write(number):
        cts.save(xr.Dataset({"x": ("k", [number])}), store, name=f"r{number}")
        revise_sheet(store, pd.DataFrame({f"c{number}": number}, index=["S1_0000"]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert [cts.open_result(store, f"r{number}")["x"].item() for number in range(8)] == list(range(8))
    assert [cts.open_cohort(store)[f"c{number}"][0] for number in range(8)] == list(range(8))


def test_a_result_is_stale_once_what_it_used_has_changed(store, truth):
    def stale():
        return {result["name"]: result["stale"] for result in cts.info(store)["results"] if result["stale"]}

    cohort, sheet = cts.open_cohort(store), truth[["age", "sex"]].to_dataframe()
    cts.save(cts.deconvolve(cohort, reference=true_reference(truth)), store, name="f")
    cts.save(cts.ewas(cohort, phenotype="age", fractions="f"), store, name="by-age")
    cts.save(cts.ewas(cohort.isel(sample=slice(50)), phenotype="sex", age_model="none"), store, name="by-sex")
    revise_sheet(store, sheet[["age"]].assign(bmi=25))
    assert stale() == {}
    cts.save(cts.deconvolve(cohort, reference=true_reference(truth), method="cp"), store, name="f")
    assert stale() == {"by-age": ["the result 'f' has changed"]}
    revise_sheet(store, sheet[["sex"]].assign(sex="male"))
    assert stale()["by-sex"] == ["the column 'sex' has changed"]
    assert (cts.open_result(store, "f")["sex"] == "male").all()


@pytest.mark.parametrize("name", ["HiBED3", "beta", "../up", "a b"])
def test_a_result_cannot_take_a_name_that_means_something_else(store, name):
    with pytest.raises(cts.InputError):
        cts.save(xr.Dataset({"x": ("k", [1])}), store, name=name)


def test_new_files_take_the_stores_permissions_so_that_colleagues_can_write(store):
    store.chmod(0o2775)
    before = os.umask(0o077)
    try:
        cts.save(cts.ewas(cts.open_cohort(store), phenotype="age"), store)
    finally:
        os.umask(before)
    (group,) = (store / "results").glob("2*")
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [group, *group.rglob("*")]}
    assert modes == {(True, 0o2775), (False, 0o664)}
