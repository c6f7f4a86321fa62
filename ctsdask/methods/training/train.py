"""Training a clock."""

from typing import Any

import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import ids_fingerprint, provenance
from ctsdask.core.result_names import default_name
from ctsdask.core.version import __version__
from ctsdask.inputs.cohorts import Cohorts, opened
from ctsdask.inputs.columns import as_levels, recorded_age
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.samples import select
from ctsdask.inputs.seen import people_hashes, sealed_samples
from ctsdask.kernels.folds import factor_folds
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.clock_steps import LogLinear
from ctsdask.kinds.cohort import beta_of, choose_column, cohort_name
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.cell_types.fractions import Fractions, optional_fractions
from ctsdask.methods.training.assembly import Assembly
from ctsdask.methods.training.cohorts import as_one, joint_fractions, restrictions, rows_in_play
from ctsdask.methods.training.held_out import HeldOutCohort
from ctsdask.methods.training.matrix import Matrix
from ctsdask.methods.training.problem import Path, Problem
from ctsdask.methods.training.record import age_range, array_of, origins, tissues, unnamed
from ctsdask.methods.training.selection import Choice, narrowed
from ctsdask.methods.training.splitting import assign_folds
from ctsdask.methods.training.training_set import prepare
from ctsdask.methods.training.tuning import best_step, path_in_cohort, path_in_folds


class Trainer:
    """The work of ``train``: it sets the elastic net's ``problem``, and makes a clock of the path that solves it."""

    def __init__(self, cohort: Cohorts, options: Options) -> None:
        self.options, fractions, folds = options, options.fractions, options.folds
        _check_choice(options)
        self.intrinsic = options.kind == "intrinsic"
        self.folds = int(folds) if isinstance(folds, str) and folds.removeprefix("-").isdecimal() else folds
        self.fdr = SIGNIFICANT if options.features != "all" and options.fdr is options.top is None else options.fdr
        self.members = opened(cohort)
        self.data = as_one(self.members)
        self.selection = select(self.data, options.where)
        self.fractions = (
            optional_fractions(self.data, None, options.merge)
            if fractions is None
            else joint_fractions(self.data, self.members, fractions, options.merge)
        )
        by_type = options.features == "dmct"
        self.cell_type = _cell_type(options.cell_type, self.fractions) if by_type and self.fractions else None
        if self.intrinsic and self.fractions is None:
            called = options.name or "The clock"
            note(f"{called} is given no fractions, so it weighs plain z-scores, as suits sorted cells.")
        self.training = training = prepare(self.selection, self.fractions and self.fractions.table, options)
        self.sheet = self.selection.sheet.iloc[training.samples]
        lists = restrictions(options.restrict_to)
        self.fold: Positions | None = None
        self.selection_cohort: HeldOutCohort | None = None
        self.selection_fractions: Fractions | None = None
        if options.select_on is None:
            self.fold = assign_folds(self.sheet, training.response, self.folds, training.model.donor, options.seed)
        else:
            lists.append(self._open_selection_cohort())
        self.rows = rows_in_play(self.data, options.exclude, lists)
        matrix, allowed, self.chosen = Matrix(beta_of(self.data), self.rows, training.samples), None, None
        if training.tests is not None:
            choice = Choice(training.target, self.cell_type, self.fdr, options.top, options.choose)
            matrix, allowed, counts = narrowed(matrix, training.tests, self.fold, choice)
            self.chosen = {"hits": counts, "used": int(allowed[:, -1].sum())}
        parts = factor_folds(training.inputs.matrix, self.fold)
        self.problem = Problem(matrix, training.response, parts, options.alpha, allowed)

    def _open_selection_cohort(self) -> xr.Dataset:
        options, trained_on = self.options, self.data.isel(sample=self.training.samples)
        members, target = opened(options.select_on), self.training.target
        self.selection_cohort = HeldOutCohort("the selection cohort", members, options.select_where, target, trained_on)
        if self.intrinsic and self.fractions is not None:
            sources = options.fractions, options.merge, options.select_fractions
            self.selection_fractions = self.selection_cohort.fractions(self.fractions, *sources)
        if self.selection.where and not options.select_where:
            note("--where chooses training samples only. To choose in the selection cohort, add --select-where.")
        return self.selection_cohort.cohort

    def clock(self, path: Path) -> Clock:
        """The fit at the best λ of ``path``."""
        options, target = self.options, self.training.target
        cpgs = self.data.indexes["cpg"][self.problem.matrix.rows]
        assembly = Assembly(self.training, self.fractions, self.intrinsic, cpgs, self.problem, path)
        step, accuracy = self._tuned(assembly)
        record = self._provenance()
        words = [describe(self.data).cohort, None if target.is_age else target.column]
        words += [self.cell_type or options.features, "in" if self.intrinsic else "sin"]
        of = "age-" * target.is_age
        on = {"dmct": f"the {of}DMCTs of {self.cell_type}", "dmc": f"{of}DMCs", "all": "all CpGs"}[options.features]
        on += {"pinpoint": ", by pinpoint", "specific": " alone, by pinpoint"}.get(options.choose, "")
        kind = options.kind.capitalize() + ("" if target.is_age else f" score of {target}")
        clock = assembly.clock(
            step,
            name=options.name or default_name(words, {"work": record["fingerprint"]}),
            description=f"{kind}, on {on}",
            target="age" if target.is_age else target.column,
            unit=target.unit,
            is_age=target.is_age,
            output=[LogLinear()] * target.log_linear,
            tissues=tissues(self.data, self.sheet),
            training_ages=age_range(self.training.values if target.is_age else recorded_age(self.sheet)),
            array=array_of(self.data.sizes["cpg"]),
            source=f"Trained with ctsdask {__version__}.",
            accuracy={"kind": "tuning error", **accuracy},
            provenance=record,
        )
        # The key is made from the clock's CpGs, so this part of the record comes last.
        sealed = sealed_samples(clock, self.members, self.training.samples)
        return clock.model_copy(update={"provenance": record | {"trained_on": record["trained_on"] | sealed}})

    def _tuned(self, assembly: Assembly) -> tuple[int, dict[str, Any]]:
        if self.fold is not None:
            named = as_levels(self.sheet[self._fold_column]) if self._fold_column else None
            held_out = path_in_folds(assembly, named)
            method = f"{'nested ' * bool(self.chosen)}{len(self.problem.parts) - 1}-fold cross-validation"
            # Folds that are named by the donors' ids would disclose them.
            numbered = named is None or self._fold_column == self.training.model.donor
            names = pd.Series(self.fold + 1) if numbered else named
        elif self.selection_cohort is not None:
            held_out = path_in_cohort(assembly, self.selection_cohort, self.selection_fractions)
            method = f"the selection cohort {describe(self.selection_cohort.cohort).cohort or ''}".strip()
            names = pd.Series(cohort_name(self.selection_cohort.cohort), range(len(held_out.truth.values)))
        step, accuracy = best_step(assembly.path, held_out)
        return step, {"method": method, **accuracy, "folds": held_out.by_fold(step, names)}

    @property
    def _fold_column(self) -> str | None:
        return (
            choose_column(self.sheet, self.folds)
            if isinstance(self.folds, str) and self.selection_cohort is None
            else None
        )

    def _provenance(self) -> dict[str, Any]:
        options, given, model = self.options, self.fractions, self.training.model
        parameters = {
            "features": options.features,
            "cell_type": self.cell_type,
            "kind": options.kind,
            "alpha": float(options.alpha),
            "fractions": given and given.label,
            "merge": given and given.merge,
            "covariates": [*model.covariates, *filter(None, [model.age])],
            "categorical": sorted(model.categorical),
            "fdr": self.fdr,
            "top": options.top,
            **({} if self.selection_cohort else {"folds": self.folds, "donor": model.donor, "seed": options.seed}),
            "where": unnamed(self.selection),
        }
        if not self.training.target.is_age:
            parameters |= {"target": model.phenotype, "level": model.level, "baseline": model.baseline}
        columns = [*self.training.columns, *self.selection.columns, *(given.columns if given else [])]
        columns += filter(None, [self._fold_column])
        inputs = cohort_inputs(self.data, self.selection.sheet, columns) | (given.inputs() if given else {})
        inputs["kept_cpgs"] = ids_fingerprint(self.data.indexes["cpg"][self.rows])
        if self.selection_cohort is not None:
            inputs["selection"] = self.selection_cohort.inputs([self.selection_fractions], self.training.adjusted)
        record = provenance("train", parameters, inputs)
        del record["notes"]  # They can name samples.
        record["trained_on"] = {
            "cohorts": origins(self.members),
            "people": [each for member in self.members for each in people_hashes(member)],
            "cpg_hash": inputs["kept_cpgs"],
            "cpgs": len(self.rows),
            "samples": len(self.training.samples),
        }
        return record | ({"selection": self.chosen} if self.chosen else {})


def _check_choice(options: Options) -> None:
    features, cell_type, fdr, top = options.features, options.cell_type, options.fdr, options.top
    if options.select_on is None and (options.select_where or options.select_fractions is not None):
        raise InputError("--select-where and --select-fractions describe a selection cohort. Give --select-on too.")
    if features == "dmct" and options.fractions is None:
        raise InputError("--features dmct runs CellDMC, which needs --fractions.")
    if features != "dmct" and cell_type is not None:
        raise InputError(f"--cell-type goes with --features dmct; {features} is of the tissue as a whole.")
    if features != "dmct" and options.choose != "celldmc":
        raise InputError(f"--choose {options.choose} finds a cell type's CpGs, so it goes with --features dmct.")
    if features == "all" and (fdr, top) != (None, None):
        raise InputError("--fdr and --top choose CpGs, so they go with --features dmct or dmc.")
    if fdr is not None and not 0 < fdr <= 1:
        raise InputError(f"--fdr must be over 0 and at most 1, not {fdr}.")


def _cell_type(wanted: str | None, fractions: Fractions) -> str:
    if wanted is None:
        raise InputError(f"--features dmct needs --cell-type: one of {listing(fractions.table, 30)}.")
    return choose(wanted, fractions.table, "cell type")
