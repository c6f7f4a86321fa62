"""The table of analyses that commands and plans share, and running one on a store."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from ctsdask.core.errors import StoreError
from ctsdask.core.notes import note
from ctsdask.methods.save import check_name, save
from ctsdask.report.text import printed
from ctsdask.store.cohort import open_cohort
from ctsdask.store.location import StorePath


@dataclass(frozen=True)
class Step:
    """Each field is ``module:function``, imported only when the step runs."""

    function: str

    def run(self, subject: Any, **options: Any) -> "Outcome":
        result = resolve(self.function)(subject, **options)
        return Outcome(result, printed(self.function.partition(":")[2], result))


STEPS = {
    "check": Step("methods.cohorts.check:check"),
    "deconvolve": Step("methods.cell_types.deconvolve:deconvolve"),
    "celldmc": Step("methods.differential.celldmc:celldmc"),
    "ewas": Step("methods.differential.ewas:ewas"),
    "predict": Step("methods.clocks.predict:predict"),
    "accel": Step("methods.clocks.accel:accel"),
    "associate": Step("methods.clocks.associate:associate"),
    "diagnose": Step("methods.clocks.diagnose:diagnose"),
    "train": Step("methods.training.train:train"),
    "decompose": Step("methods.training.decompose:decompose"),
    "meta": Step("methods.pooling.meta:meta"),
    "validate": Step("methods.validation.validate:validate"),
    "enrich": Step("methods.enrichment.enrich:enrich"),
}


class Outcome(NamedTuple):
    result: Any
    summary: str


def resolve(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(import_module(f"ctsdask.{module}"), name)


def run_step(
    step: str,
    store: StorePath,
    *,
    name: str | None = None,
    out: str | os.PathLike[str] | None = None,
    save_to: StorePath | None = None,
    **options: Any,
) -> Outcome:
    """Run ``step`` on the cohort in ``store``, save the result there or in ``save_to``, and write any table ``out``."""
    if name is not None:
        check_name(name)
    if out is not None:
        from ctsdask.report import files

        files.table_format(out)
    result, *lines = STEPS[step].run(open_cohort(store), **options)
    try:
        lines.append(f"Saved as {save(result, save_to or store, name=name, create=True)}.")
    except StoreError as error:
        if out is None:
            raise StoreError(f"{error}\nTo put the result elsewhere, add --out FILE or --save-to STORE.") from error
        note(f"The result is not saved in the store. {error}")
    if out is not None:
        files.write_table(result, out)
        lines.append(f"Wrote {out}.")
    return Outcome(result, "\n".join(lines))
