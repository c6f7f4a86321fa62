"""Nothing of a user's is deleted, and nothing of a store's is lost unseen."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import ctsdask as cts
from ctsdask.files.location import Location
from ctsdask.store.removal import vacate
from ctsdask.store.sheet import revise_sheet


def numbered(number):
    return xr.Dataset({"x": ("k", [number])})


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def add_own_files(store):
    group = max((store / "results").glob("2*")).relative_to(store).as_posix()
    own = {"results/table1.csv", "results/mine/zarr.json", "tables/ages.csv", "tables/samples/202401-notes.txt"}
    own |= {"beta/README", "beta/c/0/notes", "cpg/list.txt", f"{group}/plot.png", "notes.txt"}
    for key in own:
        (store / key).parent.mkdir(exist_ok=True)
        (store / key).write_text("mine")
    return own


def test_a_users_files_anywhere_in_a_store_disturb_nothing_and_outlast_it(store, command):
    for _ in range(2):
        cts.save(cts.ewas(cts.open_cohort(store), phenotype="age"), store)
    revise_sheet(store, pd.DataFrame({"bmi": 25}, index=["S1_0000"]))
    own = add_own_files(store)
    assert cts.verify(store)["results"] == 2
    for arguments in (["clean", store, "--superseded", "--idle", "0s"], ["remove", store, "ewas-age"]):
        command(*arguments)
        assert own <= files(store)
    assert cts.clean(store, idle="0s").empty
    assert "Kept 9 other files" in command("remove", store).stderr
    assert files(store) == own


@pytest.mark.parametrize("then", ["clean", "ingest"])
def test_they_outlast_an_unfinished_store_too(store, truth, then):
    cts.save(numbered(1), store, name="mine")
    own = add_own_files(store)
    vacate(Location.of(store))
    cts.clean(store, idle="0s") if then == "clean" else cts.ingest(truth, to=store)
    assert files(store) == own if then == "clean" else files(store) > own


def test_remove_leaves_no_folder_and_follows_no_link(store, truth, tmp_path):
    cts.ingest(truth, to=(other := tmp_path / "other.zarr"))
    cts.save(numbered(1), other, name="mine")
    (group,) = (other / "results").glob("2*")
    (store / "results" / group.name).symlink_to(group)
    (store / "tables/other").symlink_to(other)
    cts.remove(store)
    assert cts.verify(other)["results"] == 1
    cts.remove(other)
    assert not other.exists()


def test_the_loss_of_the_newest_sheet_is_damage_and_not_a_return_to_old_ages(store, command):
    revise_sheet(store, pd.DataFrame({"age": 99.0}, index=["S1_0000"]))
    (newest := max((store / "tables/samples").iterdir())).unlink()
    assert newest.name in command("verify", store, code=1).stderr
    with pytest.raises(cts.DamageError, match="revision of the sample sheet"):
        cts.open_cohort(store)


@pytest.mark.parametrize("loss", ["record", "folder", "emptied", "nested", "no record in it"])
@pytest.mark.parametrize("remedy", ["remove", "save"])
def test_a_lost_record_is_damage_and_not_a_return_to_the_version_before(store, command, loss, remedy):
    for name, number in (("other", 0), ("mine", 1), ("mine", 2)):
        cts.save(numbered(number), store, name=name)
    record = max((store / "results").glob("2*")) / "zarr.json"
    if loss in ("record", "folder"):
        record.unlink() if loss == "record" else shutil.rmtree(record.parent)
    else:
        record.write_text({"emptied": "", "nested": "[" * 100_000}.get(loss, "{}"))
    assert "mine: results/" in command("verify", store, code=1).stderr
    for read in (lambda: cts.open_result(store, "mine"), lambda: cts.info(store)):
        with pytest.raises(cts.DamageError):
            read()
    assert cts.open_result(store, "other")["x"].item() == 0
    assert cts.list_results(store)["state"].tolist() == ["superseded", "damaged", "current"]
    assert "NaN" not in command("list", store, "--json").stdout
    assert cts.clean(store, idle="0s", superseded=True).empty

    if remedy == "save":
        cts.save(numbered(3), store, name="mine")
        assert cts.open_result(store, "mine")["x"].item() == 3
        cts.clean(store, idle="0s", superseded=True)
    else:
        command("remove", store, "mine")
    assert cts.verify(store)["results"] == 1 + (remedy == "save")


@pytest.mark.parametrize("content", [None, "", "[]", '{"attributes": 3}', "[" * 100_000, "[" * 500 + "]" * 500])
def test_a_store_whose_root_is_damaged_says_so_and_can_be_removed(store, command, content):
    (store / "zarr.json").unlink() if content is None else (store / "zarr.json").write_text(content)
    assert "is damaged" in command("info", store, code=1).stderr
    command("remove", store)
    assert not store.exists()


def flips(file, every):
    """Gives the place of a flipped bit in every so many bytes, where that leaves valid JSON."""
    sound = file.read_bytes()
    for place in range(0, len(sound), every):
        flipped = bytearray(sound)
        flipped[place] ^= 1 << place % 3
        try:
            json.loads(flipped)
        except ValueError:
            continue
        file.write_bytes(flipped)
        yield place
    file.write_bytes(sound)


@pytest.mark.parametrize("pattern", ["zarr.json", "beta/zarr.json", "results/2*/zarr.json", "results/2*/x/zarr.json"])
def test_a_flipped_bit_that_leaves_valid_json_is_caught(store, pattern):
    cts.save(xr.Dataset({"x": ("cpg", [1.5, 2.5])}, {"cpg": ["a", "b"]}, {"n": 12}), store, name="mine")
    file = next(store.glob(pattern))
    sound, caught = file.read_bytes(), 0
    for place in flips(file, 3):
        line = sound[sound.rfind(b"\n", 0, place) + 1 : place + 20]
        # Zarr's own two fields of a group, and the checksum's name, say nothing of the data.
        if not line.lstrip().startswith((b'"checksum', b'"zarr_format', b'"node_type')):
            with pytest.raises(cts.StoreError):
                (cts.open_cohort(store), cts.open_result(store, "mine"))
            caught += 1
    assert caught > 50


@pytest.mark.parametrize("pattern", ["zarr.json", "results/*-4c148c53/zarr.json"])
def test_in_a_record_without_a_checksum_a_flipped_bit_gives_no_traceback(tmp_path, pattern):
    store = shutil.copytree(Path(__file__).with_name("fixtures") / "format1.zarr", tmp_path / "old.zarr")
    caught = 0
    for _ in flips(next(store.glob(pattern)), 7):
        try:
            cts.info(store), cts.open_cohort(store), cts.open_result(store, "mine")
        except cts.CtsdaskError:
            caught += 1
    assert caught > 10


def test_what_other_zarr_tools_add_is_no_damage(store):
    with pytest.warns(UserWarning, match="onsolidated|not recognized"):
        zarr.consolidate_metadata(store)
    zarr.open_array(store / "beta").attrs["unit"] = "β"
    zarr.open_group(store).attrs["project"] = "mine"
    assert cts.verify(store)["shards"] == 1


def test_verify_reads_the_ids_that_are_there_for_other_readers(store):
    (store / "sample/c/0").unlink()
    with pytest.raises(cts.DamageError, match="sample/"):
        cts.verify(store)


def test_an_attribute_too_deep_to_read_back_is_not_saved(store):
    with pytest.raises(cts.InputError, match="nested"):
        cts.save(numbered(1).assign_attrs(deep=json.loads("[" * 99 + "]" * 99)), store, name="mine")


def test_eight_writers_share_one_new_store(tmp_path):
    barrier = threading.Barrier(8)

    def write(store, number):
        barrier.wait(60)
        cts.save(numbered(number), store, name=f"r{number}", create=True)

    for store in (tmp_path / f"new/{attempt}.zarr" for attempt in range(5)):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(write, [store] * 8, range(8)))
        np.testing.assert_array_equal([cts.open_result(store, f"r{n}")["x"].item() for n in range(8)], range(8))
        assert cts.verify(store)["results"] == 8


def test_no_store_is_made_among_a_users_files(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/mine.csv").write_text("mine")
    with pytest.raises(cts.StoreError, match="not a ctsdask store"):
        cts.save(numbered(1), tmp_path, name="r", create=True)
    assert files(tmp_path) == {"results/mine.csv"}
