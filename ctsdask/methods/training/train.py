"""Training a clock."""

from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import ids_fingerprint, provenance
from ctsdask.core.result_names import default_name
from ctsdask.core.version import __version__
from ctsdask.inputs.cohorts import Cohorts, opened
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.samples import select
from ctsdask.inputs.seen import people_hashes
from ctsdask.kernels.folds import factor_folds
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import beta_of, choose_column
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.cell_types.fractions import Fractions, optional_fractions
from ctsdask.methods.training.assembly import Assembly
from ctsdask.methods.training.cohorts import as_one, joint_fractions, restrictions, rows_in_play
from ctsdask.methods.training.held_out import HeldOutCohort
from ctsdask.methods.training.matrix import Matrix
from ctsdask.methods.training.path import solve_path
from ctsdask.methods.training.problem import Problem
from ctsdask.methods.training.record import age_range, array_of, origins, tissues, unnamed
from ctsdask.methods.training.selection import narrowed
from ctsdask.methods.training.splitting import assign_folds
from ctsdask.methods.training.training_set import prepare
from ctsdask.methods.training.tuning import best_step, path_in_cohort


def train_clock(cohort: Cohorts, options: Options) -> Clock:
    """The work of ``train``."""
    features, kind, cell_type, fractions = options.features, options.kind, options.cell_type, options.fractions
    folds, fdr = options.folds, options.fdr
    intrinsic = kind == "intrinsic"
    _check_choice(features, cell_type, fractions is not None, fdr, options.top)
    if options.select_on is None and (options.select_where or options.select_fractions is not None):
        raise InputError("--select-where and --select-fractions describe a selection cohort. Give --select-on too.")
    folds = int(folds) if isinstance(folds, str) and folds.removeprefix("-").isdecimal() else folds
    fdr = SIGNIFICANT if features != "all" and fdr is None and options.top is None else fdr
    members = opened(cohort)
    data = as_one(members)
    selection = select(data, options.where)
    given = (
        optional_fractions(data, None, options.merge)
        if fractions is None
        else joint_fractions(data, members, fractions, options.merge)
    )
    if features == "dmct" and given is not None:
        cell_type = _cell_type(cell_type, given)
    if intrinsic and given is None:
        called = options.name or "The clock"
        note(f"{called} is given no fractions, so it weighs plain z-scores, as suits sorted cells.")
    table = None if given is None else given.table
    training = prepare(selection, table, features, intrinsic, options.covariates, options.categorical, options.donor)
    sheet = selection.sheet.iloc[training.samples]
    lists = restrictions(options.restrict_to)
    fold = held_out_cohort = there = None
    if options.select_on is None:
        fold = assign_folds(sheet, training.ages, folds, training.model.donor, options.seed)
    else:
        held_out_cohort = HeldOutCohort(
            "the selection cohort", opened(options.select_on), options.select_where, data, sheet.index
        )
        if intrinsic and given is not None and fractions is not None:
            there = held_out_cohort.fractions(given, fractions, options.merge, options.select_fractions)
        if selection.where and not options.select_where:
            note("--where chooses training samples only. To choose in the selection cohort, add --select-where.")
        lists.append(held_out_cohort.cohort)

    rows = rows_in_play(data, options.exclude, lists)
    matrix, allowed, counts = Matrix(beta_of(data), rows, training.samples), None, None
    if training.tests is not None:
        matrix, allowed, counts = narrowed(matrix, training.tests, cell_type, fold, fdr, options.top)
    problem = Problem(matrix, training.ages, factor_folds(training.inputs.matrix, fold), options.alpha, allowed)
    path = solve_path(problem)
    assembly = Assembly(training, given, intrinsic, data.indexes["cpg"][matrix.rows], problem, path)
    if held_out_cohort is None:
        step, accuracy = best_step(path, path.held_out, training.ages, problem.null_predictions())
        method = f"{'' if allowed is None else 'nested '}{len(problem.parts) - 1}-fold cross-validation"
    else:
        step, accuracy = best_step(path, *path_in_cohort(assembly, held_out_cohort, there), problem.means[-1])
        method = f"the selection cohort {describe(held_out_cohort.cohort).cohort or ''}".strip()

    parameters = {
        "features": features,
        "cell_type": cell_type,
        "kind": kind,
        "alpha": float(options.alpha),
        "fractions": given and given.label,
        "merge": given and given.merge,
        "covariates": list(training.model.covariates),
        "categorical": sorted(training.model.categorical),
        "fdr": fdr,
        "top": options.top,
        **({"folds": folds, "donor": training.model.donor, "seed": options.seed} if held_out_cohort is None else {}),
        "where": unnamed(selection),
    }
    columns = [*training.columns, *selection.columns, *(given.columns if given else [])]
    columns += [choose_column(sheet, folds)] if isinstance(folds, str) and held_out_cohort is None else []
    inputs = cohort_inputs(data, selection.sheet, columns) | (given.inputs() if given else {})
    inputs |= {"kept_cpgs": ids_fingerprint(data.indexes["cpg"][rows])}
    inputs |= {} if held_out_cohort is None else {"selection": held_out_cohort.inputs([there], training.adjusted)}
    record = provenance("train", parameters, inputs)
    del record["notes"]  # They can name samples.
    record["trained_on"] = {
        "cohorts": origins(members),
        "people": [each for member in members for each in people_hashes(member)],
        "cpg_hash": inputs["kept_cpgs"],
        "cpgs": len(rows),
        "samples": len(training.samples),
    }
    if allowed is not None:
        record["selection"] = {"hits": counts, "used": int(allowed[:, -1].sum())}
    words = [describe(data).cohort, cell_type or features, "in" if intrinsic else "sin"]
    on = {"dmct": f"the age-DMCTs of {cell_type}", "dmc": "age-DMCs", "all": "all CpGs"}[features]
    return assembly.clock(
        step,
        name=options.name or default_name(words, {"work": record["fingerprint"]}),
        description=f"{kind.capitalize()}, on {on}",
        tissues=tissues(data, sheet),
        training_ages=age_range(training.ages),
        array=array_of(data.sizes["cpg"]),
        source=f"Trained with ctsdask {__version__}.",
        accuracy={"kind": "tuning error", "method": method, **accuracy},
        provenance=record,
    )


def _check_choice(features: str, cell_type: str | None, fractions: bool, fdr: float | None, top: int | None) -> None:
    if features == "dmct" and not fractions:
        raise InputError("--features dmct runs CellDMC, which needs --fractions.")
    if features != "dmct" and cell_type is not None:
        raise InputError(f"--cell-type goes with --features dmct; {features} is of the tissue as a whole.")
    if features == "all" and (fdr, top) != (None, None):
        raise InputError("--fdr and --top choose CpGs, so they go with --features dmct or dmc.")
    if fdr is not None and not 0 < fdr <= 1:
        raise InputError(f"--fdr must be over 0 and at most 1, not {fdr}.")


def _cell_type(wanted: str | None, fractions: Fractions) -> str:
    if wanted is None:
        raise InputError(f"--features dmct needs --cell-type: one of {listing(fractions.table, 30)}.")
    return choose(wanted, fractions.table, "cell type")
