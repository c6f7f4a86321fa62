"""What programs that follow the docs rely on. ``promised.json`` loses no entry without a line in the changelog."""

import inspect
import json
from pathlib import Path
from typing import Unpack, get_args, get_origin

import click
import pytest

import ctsdask as cts
from ctsdask.cli import cli
from ctsdask.core.registry import analyses

PROMISED = Path(__file__).with_name("promised.json")


def keywords(function):
    for each in inspect.signature(function).parameters.values():
        unpacked = get_origin(each.annotation) is Unpack
        yield from get_args(each.annotation)[0].__annotations__ if unpacked else [each.name]


def functions():
    public = {name: getattr(cts, name) for name in cts.__all__}
    public |= {f"plots.{name}": getattr(cts.plots, name) for name in cts.plots.__all__}
    return {name: sorted(keywords(each)) if inspect.isfunction(each) else [] for name, each in public.items()}


def commands(group=cli, path=()):
    found = {}
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            found |= commands(command, (*path, name))
        else:
            options = [each for each in command.params if isinstance(each, click.Option)]
            found[" ".join([*path, name])] = sorted(
                flag + "=" * (not each.is_flag) for each in options for flag in each.opts
            )
    return found


def plan_keys():
    return {name: sorted(each.plan_options) for name, each in analyses().items()}


def results():
    first, second, third = (cts.simulate(300, 80, seed=seed, dmct_share=0.1).compute() for seed in range(3))
    fractions = cts.deconvolve(first, reference=cts.true_reference(first))
    hits = [cts.celldmc(each, phenotype="age", fractions=each) for each in (first, second)]
    clock = cts.train(third, features="all", name="own")
    ages = [cts.predict(each, clocks=clock) for each in (first, second, cts.simulate(300, 80, seed=3, dmct_share=0.1))]
    types = list(first.indexes["cell_type"])
    in_sheet = [
        each.assign_coords({name: each["fraction"].sel(cell_type=name, drop=True) for name in types})
        for each in (first, second)
    ]
    return {
        "deconvolve": fractions,
        "celldmc": hits[0],
        "ewas": cts.ewas(first, phenotype="diagnosis", by="sex"),
        "predict": ages[0],
        "accel": cts.accel(ages[0]),
        "associate": cts.associate(ages[0], phenotype="diagnosis"),
        "associate fractions": cts.associate(fractions, phenotype="age"),
        "diagnose": cts.diagnose(first, clocks=clock),
        "decompose": cts.decompose(in_sheet[0], validation=in_sheet[1], fractions=types, folds=3),
        "meta": cts.meta(hits, leave_one_out=True),
        "validate overlap": cts.validate(hits),
        "validate replication": cts.validate(hits[0], cohorts=second),
        "validate specificity": cts.validate(dict(zip("abc", ages, strict=True)), target="a"),
        "enrich": cts.enrich(hits[0], sets={"some": list(first.indexes["cpg"][:50])}),
    }


def table_columns():
    return {name: list(cts.to_table(result)) for name, result in results().items()}


PARTS = {each.__name__: each for each in (functions, commands, plan_keys, table_columns)}


@pytest.mark.parametrize("part", PARTS)
def test_nothing_that_was_promised_is_gone(part):
    promised, found = json.loads(PROMISED.read_text())[part], PARTS[part]()
    gone = {name: sorted(set(words) - set(found[name])) if name in found else "all" for name, words in promised.items()}
    assert {name: words for name, words in gone.items() if words} == {}


def test_the_default_names_that_the_docs_show(real):
    cohort = real("MurphyGSE88890.rda")
    assert cts.deconvolve(cohort, reference="hibed3").attrs["name"] == "fractions-hibed3"
    assert cts.celldmc(cohort, phenotype="age", fractions="hibed3").attrs["name"] == "celldmc-age-hibed3"
    assert cts.ewas(cohort, phenotype="age").attrs["name"] == "ewas-age"
    assert cts.predict(cohort, clocks="neu-in").attrs["name"] == "ages-neu-in"
