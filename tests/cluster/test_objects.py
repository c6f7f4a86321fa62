"""Stores, inputs and outputs on a real S3 server."""

import json
import pickle
import threading
import traceback

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.engine.blocks import read_rows
from ctsdask.files import paths as files
from ctsdask.store.location import Location
from ctsdask.store.shards import Shards


def test_a_store_on_s3_copied_to_a_disk_is_the_store_made_there(s3, stored, tmp_path):
    for store in (f"{s3}/a.zarr", tmp_path / "a.zarr"):
        stored(store)
    remote, local = Location.of(f"{s3}/a.zarr"), Location.of(tmp_path / "a.zarr")
    assert remote.entries().keys() == local.entries().keys()
    copy = Location.of(tmp_path / "copy.zarr")
    for key in remote.entries():
        copy.write(key, remote.read(key))
    xr.testing.assert_equal(cts.open_cohort(str(copy)), cts.open_cohort(str(local)))


def test_any_rows_come_by_the_fast_path_in_few_requests(s3, s3_server, stored, wide, monkeypatch):
    beta = stored(f"{s3}/a.zarr")["beta"]
    monkeypatch.setattr(Shards, "_decode", None)  # the slow way, which follows a failure
    random = np.random.default_rng(0)
    with s3_server.relay() as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        for rows, requests, share in [
            (np.arange(5000), 9, 1),  # the store's id, a shard's size and the shard, three times
            (random.choice(5000, 3000, replace=False), 9, 1),
            (np.array([4999, 7, 2047, 2048]), 9, 0.05),
        ]:
            relay.received = relay.requests = 0
            np.testing.assert_array_equal(read_rows(beta, rows), wide["beta"].values[rows])
            assert relay.requests <= requests
            assert relay.received <= share * wide["beta"].nbytes


def test_results_are_saved_reopened_and_removed(s3, stored):
    store = f"{s3}/dir with spaces/größe.zarr"
    effects = cts.ewas(stored(store), phenotype="age")
    cts.save(effects, store + "/")
    xr.testing.assert_equal(cts.open_result(store, "ewas-age").compute(), effects)
    assert cts.info(store)["name"] == "größe"
    with pytest.raises(cts.StoreError, match="never overwrites"):
        stored(store)
    cts.remove(store, "ewas-age")
    assert cts.info(store)["results"] == []
    cts.remove(store)
    assert Location.of(s3).entries() == {}
    with pytest.raises(cts.StoreError, match="There is no store"):
        cts.open_cohort(store)
    assert stored(store).sizes["cpg"] == 5000


def test_commands_take_their_files_from_s3_and_put_their_tables_there(s3, truth, tmp_path, command):
    beta = truth["beta"].to_pandas()
    inputs = {
        "parts/a.csv": beta.iloc[:, :30].to_csv(),
        "parts/b.csv": beta.iloc[:, 30:].to_csv(),
        "sheet.csv": truth[["age", "sex", "diagnosis"]].to_dataframe().to_csv(),
        "reference.csv": cts.true_reference(truth).to_csv(),
        "skip.txt": "\n".join(beta.index[-9:]),
    }
    for at in (s3, tmp_path):
        for name, text in inputs.items():
            Location.of(at).write(name, text.encode())
        store = f"{at}/c.zarr"
        command("ingest", f"{at}/parts", "--to", store, "--samples", f"{at}/sheet.csv")
        command("deconvolve", store, "--reference", f"{at}/reference.csv", "--out", f"{at}/f.csv")
        model = ["--phenotype", "age", "--fractions", f"{at}/f.csv", "--exclude", f"{at}/skip.txt"]
        command("celldmc", store, *model, "--out", f"{at}/hits.parquet")
        command("train", store, "--features", "all", "--out", f"{at}/clock.json")
        command("predict", store, "--clocks", f"{at}/clock.json", "--out", f"{at}/ages.csv.gz")
        command("export", store, "beta", "--out", f"{at}/beta.tsv")
    for name, read in (("hits.parquet", pd.read_parquet), ("ages.csv.gz", pd.read_csv), ("beta.tsv", pd.read_table)):
        pd.testing.assert_frame_equal(read(files.local(f"{s3}/{name}")), read(tmp_path / name))
    assert "no file s3://" in command("ingest", f"{s3}/absent.csv", "--to", f"{s3}/d.zarr", code=1).stderr


def test_a_copy_follows_its_object_and_a_large_one_is_not_kept(s3, tmp_path):
    for text in (b"one", b"another"):
        Location.of(s3).write("a.txt", text)
        assert files.local(f"{s3}/a.txt").read_bytes() == text
    Location.of(s3).write("b.txt", b"large")
    with files.copied([f"{s3}/b.txt"], tmp_path):
        assert files.local(f"{s3}/b.txt").is_relative_to(tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("damage", ["deleted", "emptied", "cut", 5, 0.5, -2])
def test_a_damaged_shard_on_s3_is_an_error_and_never_missing_data(s3, stored, damage):
    cohort, location, key = stored(f"{s3}/a.zarr"), Location.of(f"{s3}/a.zarr"), "beta/c/1/0"
    content = bytearray(location.read(key))
    if isinstance(damage, str):
        del content[0 if damage == "emptied" else 50_000 :]
    else:
        content[int(damage * len(content)) if isinstance(damage, float) else damage] ^= 0x10
    location.delete_files([key]) if damage == "deleted" else location.write(key, bytes(content))
    with pytest.raises(cts.DamageError, match="damaged"):
        cts.ewas(cohort, phenotype="age")
    with pytest.raises(cts.DamageError, match="damaged in 1 place"):
        cts.verify(str(location))
    failed = 0
    for first in range(2048, 4096, 256):  # few enough to be read as ranges
        try:
            read_rows(cohort["beta"], np.arange(first, first + 256, 32))
        except cts.DamageError:
            failed += 1
    assert failed >= 1


def test_s3_away_for_a_while_delays_the_work_and_for_longer_fails_it_clearly(s3, s3_server, stored, monkeypatch):
    store = f"{s3}/a.zarr"
    cohort = stored(store, 512)
    expected = cts.ewas(cohort, phenotype="age")
    with s3_server.relay() as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)

        def leave_midway(after):
            while relay.requests < after:
                threading.Event().wait(0.001)
            relay.away = True
            threading.Event().wait(2)
            relay.away = False

        for work in (lambda: cts.ewas(cohort, phenotype="age"), lambda: cts.save(expected, store)):
            outage = threading.Thread(target=leave_midway, args=[relay.requests + 8])
            outage.start()
            work()
            assert not relay.away, "the work ended before S3 came back"
            outage.join()
        xr.testing.assert_equal(cts.open_result(store, "ewas-age").compute(), expected)

        monkeypatch.setenv("CTSDASK_RETRY_SECONDS", "0.2")
        monkeypatch.setattr("ctsdask.store.arrays.check_id", lambda *_: None)  # so that it is the shard that fails
        relay.away = True
        with pytest.raises(cts.StoreError, match=r"beta/c/\d+/0: the service does not answer") as raised:
            cts.ewas(cohort, phenotype="age")
        assert not isinstance(raised.value, cts.DamageError)


def test_a_read_only_store_gives_its_results_to_a_table_or_another_store(
    s3, s3_server, stored, setenv, tmp_path, command
):
    store = f"{s3}/a.zarr"
    expected = cts.ewas(stored(store), phenotype="age")
    setenv(s3_server.read_only)
    ewas = ["ewas", store, "--phenotype", "age"]
    message = command(*ewas, code=1).stderr
    assert all(words in message for words in ("access is denied", "--out", "--save-to"))
    command(*ewas, "--out", tmp_path / "a.parquet")
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "a.parquet")["p"], expected["p"])
    command(*ewas, "--save-to", tmp_path / "mine.zarr")
    np.testing.assert_array_equal(cts.open_result(tmp_path / "mine.zarr", "ewas-age")["p"], expected["p"])


def test_keys_come_from_a_profile_too(s3, s3_server, stored, tmp_path, monkeypatch):
    stored(f"{s3}/a.zarr")
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    (tmp_path / "config").write_text("[profile lab]\n" + "".join(f"{n.lower()}={s3_server.env[n]}\n" for n in names))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    for name in names:
        monkeypatch.delenv(name)
    assert cts.verify(f"{s3}/a.zarr")["shards"] == 3


def test_no_secret_is_in_a_store_a_graph_or_an_error(s3, s3_server, stored, monkeypatch, caplog):
    store = f"{s3}/a.zarr"
    cohort = stored(store)
    cts.save(cts.ewas(cohort, phenotype="age"), store)
    location = Location.of(store)
    seen = [*map(location.read, location.entries()), pickle.dumps(cohort), json.dumps(cts.info(store)).encode()]
    hidden = [s3_server.env["AWS_ACCESS_KEY_ID"], s3_server.env["AWS_SECRET_ACCESS_KEY"], "wrong-secret", "a-token"]

    def fails(action, words):
        with pytest.raises(cts.CtsdaskError, match=words) as raised:
            action()
        seen.append("".join(traceback.format_exception(raised.value)).encode())

    password = hidden[2]
    fails(lambda: cts.open_cohort(f"s3://me:{password}@cohorts/a.zarr"), "Credentials go in the environment")
    fails(lambda: cts.open_cohort(f"s3://me:x/{password}@cohorts/a.zarr"), "Credentials go in the environment")
    fails(lambda: cts.open_cohort(f"{store}?sig={password}"), "has a query")
    fails(lambda: cts.ewas(cohort, phenotype="age", scheduler=f"tcp://me:{password}@127.0.0.1:1"), "no password")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", password)
    monkeypatch.setenv("AWS_SESSION_TOKEN", hidden[3])
    monkeypatch.setattr("ctsdask.store.arrays.check_id", lambda *_: None)
    for action in (lambda: cts.open_cohort(store), lambda: cts.ewas(cohort, phenotype="age"), lambda: stored(s3)):
        fails(action, "access is denied")
    seen.append(caplog.text.encode())
    assert [secret for secret in hidden if any(secret.encode() in each for each in seen)] == []


def test_a_url_that_cannot_be_a_store_says_why(s3, stored, monkeypatch):
    with pytest.raises(cts.InputError, match="starts with s3://"):
        cts.open_cohort("ftp://127.0.0.1/a.zarr")
    with pytest.raises(cts.StoreError, match="two slashes"):
        cts.open_cohort(files.Path(f"{s3}/a.zarr"))
    Location.of(s3).write("notes.txt", b"mine")
    for taken in (s3, f"{s3}/notes.txt"):
        with pytest.raises(cts.StoreError, match="is not a ctsdask store"):
            stored(taken)
    monkeypatch.setattr("ctsdask.files.cloud.find_spec", lambda name: None)
    with pytest.raises(cts.StoreError, match=r"\[cloud\]"):
        cts.open_cohort(f"{s3}/a.zarr")
