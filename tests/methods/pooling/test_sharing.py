"""Who was in a test: kept out of summary files, and never counted twice."""

import json
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr

import ctsdask as cts


@pytest.fixture(scope="module")
def brains(truth, tmp_path_factory):
    """Two regions of each of 40 donors, from two sites."""
    at = np.arange(80)
    sheet = {"donor": [f"person{each}" for each in at // 2], "region": np.where(at % 2, "STG", "PFC")}
    sheet |= {"site": np.where(at < 40, "north", "south"), "age": np.repeat(truth["age"].values[::2], 2)}
    cohort = truth.assign_coords({name: ("sample", values) for name, values in sheet.items()})
    return cts.ingest(cohort, to=tmp_path_factory.mktemp("brains") / "brains.zarr")


def ewas(cohort, **options):
    return cts.ewas(cohort, phenotype="age", **options)


@pytest.mark.parametrize("with_store", [True, False])
def test_groups_of_one_cohort_pool_only_if_their_people_differ(brains, with_store):
    cohort = brains if with_store else brains.assign_attrs(store=None)
    for given in (ewas(cohort, by="site"), [ewas(cohort, where=f"site={site}") for site in ("north", "south")]):
        assert (cts.meta(given)["n"] == 80).all()
    refused = (
        ewas(cohort, by="region"),
        [ewas(cohort, where="region=PFC"), ewas(cohort, where=["region=STG", "site=north"])],
        [ewas(cohort), ewas(cohort, where="site=north")],
    )
    for given in refused:
        with pytest.raises(cts.InputError, match="cannot count as independent"):
            cts.meta(given)
        assert (cts.meta(given, allow="overlap")["k"] == 2).all()


def test_ranges_of_one_store_are_told_apart_by_its_sheet(brains):
    assert cts.meta([ewas(brains, where="age<55"), ewas(brains, where="age>=55")]).attrs["samples"] == 80
    with pytest.raises(cts.InputError, match=r"share \d+ samples"):
        cts.meta([ewas(brains, where="age<65"), ewas(brains, where="age>=45")])


def test_donors_in_two_stores_are_found_and_mere_namesakes_are_not(brains, tmp_path):
    one = cts.ingest(brains.isel(sample=slice(0, 60, 2)), to=tmp_path / "pfc.zarr")
    other = cts.ingest(brains.isel(sample=slice(21, 80, 2)), to=tmp_path / "stg.zarr")
    with pytest.raises(cts.InputError, match="share 20 donors"):
        cts.meta([ewas(one), ewas(other)])
    names = {name: ("sample", one[name].values) for name in ("sample", "donor")}
    namesakes = cts.ingest(cts.simulate(600, 30, seed=9).assign_coords(names), to=tmp_path / "namesakes.zarr")
    assert cts.meta([ewas(one), ewas(namesakes)]).attrs["samples"] == 60


def test_a_summary_holds_no_id_path_or_value_of_a_sample(brains, tmp_path):
    left_out = brains.indexes["sample"][0]
    effects = ewas(brains, where=[f"donor!={brains['donor'].values[0]}", "region=PFC"], by="site")
    effects = effects.assign_attrs(remark=left_out).assign(ages=brains["age"].reset_coords(drop=True))
    cts.share(effects, tmp_path / "site.parquet")
    table = pq.read_table(tmp_path / "site.parquet")
    assert table.column_names == ["cpg", "cohort", "estimate", "se", "df", "n"]
    text = str(pq.read_metadata(tmp_path / "site.parquet").metadata)
    for secret in ("S1_", "person", "PFC", "brains.zarr"):
        assert secret not in text
    xr.testing.assert_equal(cts.meta(tmp_path / "site.parquet")["p"], cts.meta(effects)["p"])


def test_summaries_keep_what_is_asked_for_and_are_still_checked(brains, tmp_path):
    paths = [tmp_path / f"{name}.parquet" for name in ("north", "south", "stg")]
    for path, where in zip(paths, ("site=north", "site=south", "region=STG"), strict=True):
        cts.share(ewas(brains, where=where), path, keep=where.partition("=")[0])
    assert list(cts.meta(paths[:2], subgroups="site").indexes["subgroup"]) == ["all", "north", "south"]
    with pytest.raises(cts.InputError, match="independent"):
        cts.meta(paths[1:])
    with pytest.raises(cts.InputError, match="no column with one value"):
        cts.share(ewas(brains), paths[0], keep="donor")


def test_version_1_opens_as_specified_and_a_later_one_is_refused(tmp_path):
    def write(version):
        header = {"version": version, "about": {"phenotype": "age"}, "by_cpg": True, "keys": {"cohort": ["a", "b"]}}
        columns = {
            "cpg": ["cg1", "cg1", "cg2", "cg2"],
            "cohort": list("abab"),
            "estimate": [1.0, 3, 5, 5],
            "se": [1.0] * 4,
        }
        pq.write_table(pa.table(columns, metadata={"ctsdask-summary": json.dumps(header)}), tmp_path / "s.parquet")
        return tmp_path / "s.parquet"

    assert list(cts.meta(write(1))["estimate"]) == [2, 5]
    with pytest.raises(cts.InputError, match="Upgrade ctsdask"):
        cts.meta(write(2))


@pytest.mark.parametrize("sent_as", [None, "table", "summary"])
def test_a_clock_is_not_pooled_in_the_cohort_that_it_was_trained_on(sent_as, tmp_path):
    cohorts = [cts.simulate(600, 60, seed=seed, dmct_share=0.1, age_noise=3).compute() for seed in range(3)]
    cohorts = [cohort.assign_attrs(cohort=name) for name, cohort in zip("abc", cohorts, strict=True)]
    clocks = [
        cts.train(cohorts[0], features="all", name="ours"),
        cts.Clock(name="other", cpgs=["cg00000001"], weights=[9]),
    ]
    effects = [cts.associate(cohort, phenotype="diagnosis", clocks=clocks) for cohort in cohorts]
    first = effects[0] if sent_as is None else tmp_path / "a.parquet"
    if sent_as is not None:
        (cts.export if sent_as == "table" else cts.share)(effects[0], first)
    pooled = cts.meta([first, *effects[1:]])
    assert pooled["k"].values.tolist() == [2, 3]
    assert pooled["estimate"][0].item() == pytest.approx(cts.meta(effects[1:])["estimate"][0].item())
    assert cts.meta([first, *effects[1:]], allow="training")["k"].values.tolist() == [3, 3]
    with pytest.raises(cts.InputError, match="fewer than two cohorts"):
        cts.meta([each.sel(clock=["ours"]) for each in effects[:2]])


@pytest.mark.parametrize("way", ["combined", "part combined", "ingested again", "combined and stored"])
def test_the_training_cohort_is_known_in_other_guises(way, tmp_path):
    named = {name: cts.simulate(600, 60, seed=ord(name), dmct_share=0.1, age_noise=3).compute() for name in "abc"}
    named = {name: cohort.assign_coords(sample=[f"S{at}" for at in range(60)]) for name, cohort in named.items()}
    test = partial(cts.associate, phenotype="diagnosis", clocks=cts.train(named["a"], features="all"))
    expected = cts.meta({name: test(named[name]) for name in "bc"})
    if way == "ingested again":
        effects = [test(cts.ingest(cohort, to=tmp_path / f"{name}.zarr")) for name, cohort in named.items()]
    elif way == "combined and stored":
        effects = test(cts.ingest(cts.combine(named), to=tmp_path / "all.zarr"), by="source_cohort")
    else:
        part = {"a": named["a"].isel(sample=slice(50))} if way == "part combined" else {}
        effects = test(cts.combine(named | part), by="cohort")
    pooled = cts.meta(effects)
    assert (pooled["k"].item(), pooled.attrs["samples"]) == (2, 120)
    assert pooled["estimate"].item() == pytest.approx(expected["estimate"].item(), rel=1e-5)


def test_one_chosen_clock_can_be_shared_and_its_groups_are_subgroups(brains, tmp_path):
    clocks = [
        cts.Clock(name=name, cpgs=[cpg], weights=[9]) for name, cpg in zip("pq", brains["cpg"].values, strict=False)
    ]
    for region in ("PFC", "STG"):
        effects = cts.associate(brains, phenotype="sex", clocks=clocks, where=f"region={region}", by="site")
        assert cts.share(effects.sel(clock="q"), tmp_path / f"{region}.parquet")["unit"] == ["years"]
    pooled = cts.meta(sorted(tmp_path.iterdir()), subgroups="site", allow="overlap")
    assert pooled["k"].sel(clock="q").to_series().to_dict() == {"all": 4, "north": 2, "south": 2}
