"""Writers that are killed or that race, on a disk and on S3; and the upkeep that follows."""

import json
import os
import time

import numpy as np
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.files.location import Location
from ctsdask.store import results
from tests.cluster import clients


def kill_at_random(job, target, place):
    """Until three of the kills have fallen between a writer's first write and its last."""
    random = np.random.default_rng(0)
    for _ in range(10):
        events = [clients.PROCESSES.Event() for _ in range(4)]
        processes = [clients.start(job, target, ready) for ready in events]
        for process, ready in zip(processes, events, strict=True):
            assert ready.wait(120)
            time.sleep(random.uniform(0, 0.1))
            process.kill()
            process.join()
        if len(cts.clean(place, dry_run=True)) >= 3:
            return
    pytest.fail("The kills kept missing the writes.")


def test_an_ingest_killed_at_any_point_leaves_a_whole_store_or_a_refused_one(place):
    kill_at_random(clients.ingest_forever, place, place)
    stores = cts.list_stores(place)
    assert set(stores["state"]) == {"complete", "incomplete"}
    for store in stores.query("state == 'complete'")["store"]:
        np.testing.assert_array_equal(cts.open_cohort(store)["beta"], clients.BETA)
    first, *others = stores.query("state == 'incomplete'")["store"]
    with pytest.raises(cts.StoreError, match="incomplete"):
        cts.open_cohort(first)
    np.testing.assert_array_equal(clients.ingest(first)["beta"], clients.BETA)
    assert not cts.clean(place)["due"].any()
    cts.clean(place, idle="0s")
    assert set(cts.list_stores(place)["store"]) == set(stores["store"]) - set(others)


def test_a_save_killed_at_any_point_leaves_a_whole_result_or_none(place):
    clients.ingest(store := f"{place}/a.zarr")
    kill_at_random(clients.save_forever, store, place)
    saved = cts.list_results(store)
    cts.clean(store, idle="0s")
    assert {key.split("/")[1] for key in Location.of(store).entries("results")} == {"zarr.json", *saved["id"]}
    assert cts.verify(store)["results"] == len(saved)
    for name in saved.groupby(saved["result"].str.partition("-")[0])["result"].last():
        xr.testing.assert_equal(cts.open_result(store, name), clients.numbered(int(name.partition("-")[2])))


@pytest.mark.parametrize("new", [False, True])
def test_eight_processes_saving_at_once_lose_nothing(place, new):
    store = f"{place}/a.zarr"
    if not new:
        clients.ingest(store)
    barrier = clients.PROCESSES.Barrier(8)
    for process in [clients.start(clients.save_together, store, number, barrier) for number in range(8)]:
        process.join(120)
        assert process.exitcode == 0
    for number in range(8):
        xr.testing.assert_equal(cts.open_result(store, f"own-{number}"), clients.numbered(number))
    assert sorted(cts.list_results(store).query("result == 'shared'")["state"]) == ["current"] + ["superseded"] * 7


def test_a_writer_whose_files_were_cleared_publishes_nothing(place, monkeypatch):
    clients.ingest(store := f"{place}/a.zarr")
    look = results.newest_records
    monkeypatch.setattr(results, "newest_records", lambda at: (cts.clean(store, idle="0s"), look(at))[1])
    with pytest.raises(cts.StoreError, match="nothing was saved"):
        cts.save(clients.numbered(1), store, name="mine")
    assert cts.info(store)["results"] == []


def test_nothing_of_a_users_is_deleted_or_overwritten_and_a_lost_record_shows(place, command):
    cohort, location = clients.ingest(store := f"{place}/a.zarr"), Location.of(f"{place}/a.zarr")
    cts.save(clients.numbered(1), store, name="mine")
    cts.export(cohort, f"{store}/results/sheet.csv", samples=True)
    (revision,) = location.entries("tables/samples")
    assert "a file of the store" in command("export", store, "samples", "--out", f"{store}/{revision}", code=1).stderr
    location.write("tables/probes.csv", b"cg00000001\n")
    probes = f"{store}/tables/probes.csv"
    assert "is an input" in command("export", store, "mine", "--exclude", probes, "--out", probes, code=1).stderr
    location.delete_files([f"results/{cts.list_results(store)['id'][0]}/zarr.json"])
    assert "mine: results/" in command("verify", store, code=1).stderr
    cts.remove(store)
    assert location.entries().keys() == {"results/sheet.csv", "tables/probes.csv"}


def test_clean_waits_for_the_idle_time_and_touches_nothing_else(store, command):
    location, folder = Location.of(store), store.parent
    for number in (1, 2):
        cts.save(xr.Dataset({"x": ("k", [number])}), store, name="mine")
    old, new = (f"results/20200101T00000000000{digit}-0123abcd" for digit in "12")
    stale = [f"{old}/p/c/0", f"{new}/p/c/0", "tables/samples/.ctsdask-1.partial", "../.ctsdask-2.partial/big.csv"]
    foreign = ["notes.txt", "results/mine/notes.txt", "../other/data.partial"]
    for key in [*stale, *foreign]:
        location.write(key, b"x")
        for path in (store / key, (store / key).parent):
            os.utime(path, (1e9, 1e9))
    location.write(f"{new}/p/c/1", b"x")
    before = Location.of(folder).entries().keys()
    assert command("clean", folder, "--dry-run").stdout.count("to delete") == 3
    assert Location.of(folder).entries().keys() == before
    assert "kept" in command("clean", folder, "--superseded").stdout
    gone = {key.removeprefix("cohort.zarr/") for key in before - Location.of(folder).entries().keys()}
    assert gone == {stale[0], stale[2], stale[3].removeprefix("../")}
    assert "superseded" in command("list", store).stdout
    command("clean", store, "--superseded", "--idle", "0 s")
    assert [(row["result"], row["state"]) for row in json.loads(command("list", store, "--json").stdout)] == [
        ("mine", "current")
    ]
    assert cts.open_result(store, "mine")["x"].item() == 2
    assert "with its unit" in command("clean", store, "--idle", "24", code=1).stderr
    assert "no folder" in command("clean", folder / "absent", code=1).stderr


def test_verify_names_all_the_damage_and_whose_it_is(store, command):
    cts.save(cts.ewas(cts.open_cohort(store), phenotype="age"), store)
    assert "is sound" in command("verify", store).stdout
    assert json.loads(command("list", store.parent, "--json").stdout)[0]["cpgs"] == 600
    next(store.glob("results/*/p/c/0")).unlink()
    next(store.glob("results/*/se/c/0")).write_bytes(b"x" * 99)
    message = command("verify", store, code=1).stderr
    assert message.count("ewas-age: ") == 2
    assert "The cohort is sound" in message
    (store / "beta/zarr.json").unlink()
    assert "in 3 places" in command("verify", store, code=1).stderr
    assert "damaged" in command("list", store.parent).stdout
