"""Reading sets; thousands of sets of CpGs in one array, and their overlaps with queries."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ctsdask.catalog.clocks import clock_names, load_clock, published_names
from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, distinct_names, find_name, listing, suggestion
from ctsdask.core.provenance import array_fingerprint, fingerprint
from ctsdask.engine.blocks import map_each
from ctsdask.files.paths import exists
from ctsdask.inputs.annotation import published
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.overlaps import PLAIN_IDS, SET_BITS, count_members, cpg_numbers
from ctsdask.kernels.runs import expand_runs
from ctsdask.kinds.clock import Clock
from ctsdask.methods.enrichment.gene_sets import GeneSets, as_gene_sets, gene_ontology
from ctsdask.readers.files import find_files
from ctsdask.readers.probes import plain_ids
from ctsdask.readers.sets import Memberships, read_memberships

_OneSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Clock | Mapping[str, Iterable[str]]
_BLOCK_ROWS = 2**18
FEATURES = {"islands": "island", "states": "state"}
"""The words for columns of the annotation, each of whose values makes a set."""


@dataclass(frozen=True, eq=False)
class CpgSets:
    table: pd.DataFrame
    """``source`` and ``test``, indexed by the sets' names."""
    members: np.ndarray
    """Distinct and ascending, as ``kernels.overlaps`` packs them."""
    other_ids: pa.Array
    """Those that are not like cg00000029. Their numbers follow on from the plain ones."""

    @classmethod
    def of(cls, parts: Iterable[Memberships]) -> "CpgSets":
        numbers, sets, others, names, sources, tests = [], [], [], list[str](), [], []
        for part in parts:
            own = _plain_numbers(part.cpgs)
            rest = plain_ids(part.cpgs.filter(own < 0))
            own[own < 0] = again = _plain_numbers(rest)
            numbers.append(own)
            others.append(rest.filter(again < 0))
            sets.append(part.sets + len(names))
            names += part.names
            sources += [part.source] * len(part.names)
            tests += [part.test] * len(part.names)
        if not 0 < len(names) < 2**SET_BITS:
            raise InputError(f"There are {len(names):,} sets to test. Check --sets, --set-column and --max-p.")
        coded, members = pa.concat_arrays(others).dictionary_encode(), np.concatenate(numbers)
        members[members < 0] = PLAIN_IDS + coded.indices.to_numpy().astype(np.int64)
        members <<= SET_BITS
        members |= np.concatenate(sets)
        members.sort()
        counts = Counter(names)
        names = [
            name if counts[name] == 1 else f"{name} ({source})" for name, source in zip(names, sources, strict=True)
        ]
        table = pd.DataFrame({"source": sources, "test": tests}, index=distinct_names(names))
        return cls(table, members[np.diff(members, prepend=-1) > 0], coded.dictionary)

    @cached_property
    def fingerprint(self) -> str:
        members = array_fingerprint(self.members)
        return fingerprint([members, self.table.reset_index().to_numpy().tolist(), self.other_ids.to_pylist()])

    def _numbers(self, cpgs: pd.Index) -> np.ndarray:
        ids = arrow_ids(cpgs)
        numbers = _plain_numbers(ids)
        others = pc.index_in(ids.filter(numbers < 0), value_set=self.other_ids)
        numbers[numbers < 0] = pc.add(others.cast(pa.int64()), PLAIN_IDS).fill_null(2 * PLAIN_IDS + len(self.other_ids))
        return numbers

    def spans(self, cpgs: pd.Index) -> tuple[Positions, Positions]:
        """Where the memberships of each CpG start and end in ``members``."""
        first = self._numbers(cpgs) << SET_BITS
        return np.searchsorted(self.members, first), np.searchsorted(self.members, first + 2**SET_BITS)

    def totals(self, cpgs: pd.Index, weights: Floats) -> Floats:
        """For each set, the sum of the ``weights`` of its members among ``cpgs``."""
        starts, ends = self.spans(cpgs)
        cpg, membership = expand_runs(starts, ends - starts)
        return np.bincount(self.members[membership] & (2**SET_BITS - 1), weights[cpg], len(self.table)).astype(float)

    def count(self, hits: Hits) -> Positions:
        """set × query × state: how many members are in each state."""
        numbers, states = self._numbers(hits.cpgs), hits.states
        if (numbers[1:] < numbers[:-1]).any():
            order = np.argsort(numbers, kind="stable")
            numbers, states = numbers[order], states[order]
        blocks = []
        for start in range(0, len(numbers), _BLOCK_ROWS):
            own = numbers[start : start + _BLOCK_ROWS]
            first, last = np.searchsorted(self.members, [own[0] << SET_BITS, (own[-1] + 1) << SET_BITS])
            blocks.append((own, states[start : start + _BLOCK_ROWS], self.members[first:last]))
        return np.sum(map_each(partial(_count_block, len(self.table)), blocks), axis=0, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Sets:
    """Sets that have been read once, for any number of queries."""

    of_cpgs: CpgSets | None
    of_genes: list[GeneSets] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    """Those of ``FEATURES`` that were asked for. Their CpGs are known only with the query's array."""

    def __repr__(self) -> str:
        own = [] if self.of_cpgs is None else self.of_cpgs.table["source"].unique()
        return f"<sets from {listing([*own, *(each.source for each in self.of_genes), *self.features])}>"

    def cpg_sets(self, cpgs: pd.Index) -> list[CpgSets]:
        found = [] if self.of_cpgs is None else [self.of_cpgs]
        if self.features:
            known = published(cpgs, FEATURES.values())
            if not known.arrays:
                raise InputError(f"--sets {self.features[0]} needs the array's annotation. {known.missing}")
            found.append(CpgSets.of(_by_feature(name, known.table[FEATURES[name]].dropna()) for name in self.features))
        return found


def _by_feature(source: str, values: pd.Series) -> Memberships:
    codes, names = pd.factorize(values, sort=True)
    return Memberships(source, "fisher", list(names), arrow_ids(values.index), codes)


SetsLike: TypeAlias = Sets | _OneSource | Iterable[_OneSource]


def _count_block(sets: int, block: tuple[np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
    return count_members(*block, sets)


def _plain_numbers(ids: pa.Array) -> np.ndarray:
    if not len(ids):
        return np.empty(0, np.int64)
    _, offsets, text = ids.buffers()
    return cpg_numbers(np.frombuffer(offsets, np.int64)[ids.offset :][: len(ids) + 1], np.frombuffer(text, np.uint8))


def as_clock(item: object) -> Clock | None:
    """The clock that a name or a ``.json`` file stands for."""
    named = isinstance(item, str) and find_name(item, published_names())
    if named or isinstance(item, Clock) or (isinstance(item, str | os.PathLike) and Path(item).suffix == ".json"):
        return load_clock(item)  # type: ignore[arg-type]
    return None


def read_sets(sets: SetsLike, *, set_column: str | None = None, max_p: float | None = None) -> Sets:
    """Read sets of CpGs or genes once, to give to ``enrich`` again and again.

    Parameters
    ----------
    sets
        Files of the EWAS Catalog or EWAS Atlas, tables of mQTLs, lists, clocks (``"clocks"`` for all), GMT files,
        ``"go"``, ``"islands"``, ``"states"``, or a dict of lists of CpGs or genes.
    set_column
        The column of a table that names each row's set; by default its trait.
    max_p
        Take only the rows of a table whose p is at most this.

    Examples
    --------
    >>> effects = cts.ewas(cts.simulate(500, 40), phenotype="age")
    >>> sets = cts.read_sets({"mine": ["cg00000001", "cg00000002"]})
    >>> list(cts.enrich(effects, sets=sets, classic=True).indexes["set"])
    ['mine']
    """
    if isinstance(sets, Sets):
        if set_column or max_p is not None:
            raise InputError("These sets are already read, so give set_column and max_p to read_sets.")
        return sets
    if max_p is not None and not 0 < max_p <= 1:
        raise InputError(f"--max-p must be above 0 and at most 1, not {max_p}.")
    if isinstance(sets, str) and not exists(sets):
        sets = as_list(sets)
    items: list[Any] = [sets] if isinstance(sets, str | os.PathLike | pd.DataFrame | Clock | Mapping) else list(sets)
    words = [isinstance(item, str) and not exists(item) and find_name(item, ["go", *FEATURES]) for item in items]
    of_cpgs, of_genes = [], [gene_ontology()] if "go" in words else []
    for part in _memberships([item for item, word in zip(items, words, strict=True) if not word], set_column, max_p):
        if genes := as_gene_sets(part):
            of_genes.append(genes)
        else:
            of_cpgs.append(part)
    features = [name for name in FEATURES if name in words]
    return Sets(CpgSets.of(of_cpgs) if of_cpgs or not (of_genes or features) else None, of_genes, features)


def _memberships(items: list[Any], column: str | None, max_p: float | None) -> Iterator[Memberships]:
    tables: list[Any] = []
    clocks: dict[str, Clock] = {}
    for item in items:
        if isinstance(item, Mapping):
            yield _from_dict(item)
        elif isinstance(item, pd.DataFrame):
            tables.append(item)
        elif isinstance(item, str) and item.casefold() == "clocks" and not Path(item).exists():
            clocks |= {clock.fingerprint: clock for clock in map(load_clock, clock_names())}
        elif clock := as_clock(item):
            clocks[clock.fingerprint] = clock
        elif isinstance(item, str | os.PathLike) and exists(item):
            tables += find_files(item)
        else:
            raise InputError(
                f"The sets {str(item)[:80]!r} are neither a file nor a clock; give a list of ids as {{'name': ids}}. "
                + suggestion(str(item), ["go", *FEATURES, "clocks", *published_names()])
            )
    yield from read_memberships(tables, column, max_p)
    yield from (Memberships.of_one(clock.name, "binomial", clock.cpgs, "clocks") for clock in clocks.values())


def _from_dict(sets: Mapping[Any, Iterable[str]]) -> Memberships:
    lists = [as_list(ids) if isinstance(ids, str) else list(ids) for ids in sets.values()]
    try:
        members = pa.array(list(chain.from_iterable(lists)))
        ids = members.cast(pa.large_string())  # Entrez ids may come as numbers.
    except pa.ArrowException as error:
        raise InputError(f"A set holds something that is not a CpG id or a gene ({error}).") from error
    which = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
    return Memberships("list", "fisher", [str(name) for name in sets], ids.fill_null(""), which)
