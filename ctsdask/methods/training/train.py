"""Training a clock."""

from typing import Unpack

from ctsdask.core.choices import CLOCK_KINDS, FEATURES
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, choose, listing
from ctsdask.core.notes import note
from ctsdask.core.provenance import default_name, ids_fingerprint, provenance
from ctsdask.core.version import __version__
from ctsdask.engine.scheduler import RunOptions, running
from ctsdask.inputs.cohorts import Cohorts, opened
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.probes import Exclude
from ctsdask.inputs.samples import Where, select
from ctsdask.inputs.seen import people_hashes
from ctsdask.kernels.folds import factor_folds
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import beta_of, choose_column
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.cell_types.fractions import Fractions, FractionsLike, optional_fractions
from ctsdask.methods.cell_types.merging import Merge
from ctsdask.methods.training.assembly import Assembly
from ctsdask.methods.training.cohorts import Restriction, as_one, joint_fractions, restrictions, rows_in_play
from ctsdask.methods.training.judge import Judge
from ctsdask.methods.training.matrix import Matrix
from ctsdask.methods.training.path import solve_path
from ctsdask.methods.training.problem import Problem
from ctsdask.methods.training.record import age_range, array_of, origins, tissues, unnamed
from ctsdask.methods.training.selection import narrowed
from ctsdask.methods.training.setting import prepare
from ctsdask.methods.training.splitting import assign_folds
from ctsdask.methods.training.tuning import best_step, path_in_cohort


def train(
    cohort: Cohorts,
    *,
    features: str,
    cell_type: str | None = None,
    kind: str = "semi-intrinsic",
    alpha: float = 0.5,
    fractions: FractionsLike | None = None,
    merge: Merge = None,
    covariates: Names = None,
    categorical: Names = None,
    fdr: float | None = None,
    top: int | None = None,
    folds: int | str = 10,
    donor: str | None = None,
    seed: int = 0,
    select_on: Cohorts | None = None,
    select_where: Where = None,
    select_fractions: FractionsLike | None = None,
    restrict_to: Restriction = None,
    where: Where = None,
    exclude: Exclude = None,
    name: str | None = None,
    **run: Unpack[RunOptions],
) -> Clock:
    """Train a clock of age with glmnet's elastic net (Tong et al. 2024, Aging).

    By default λ comes from nested cross-validation: each fold chooses, fills, adjusts and scales the CpGs on
    its own training part.

    Parameters
    ----------
    cohort
        A cohort or a store, or several, which are combined on their shared CpGs.
    features
        ``"dmct"``: the age-DMCTs of ``cell_type``. ``"dmc"``: the hits of an EWAS of age. ``"all"``: every CpG.
    kind
        ``"semi-intrinsic"`` weighs β. ``"intrinsic"`` weighs its standardised residuals on the fractions.
    alpha
        From 0 (ridge) to 1 (lasso), as in glmnet.
    fractions, merge, where, exclude, scheduler, workers, quiet
        As for ``celldmc``.
    covariates, categorical
        What the test that chooses the CpGs adjusts for. With ``features="all"`` there is no such test, and they
        are regressed out of an intrinsic clock's inputs instead, also wherever it is applied.
    fdr, top
        Choose the CpGs under this FDR (by default 0.05), or the best ``top`` whatever their FDR, or with both,
        at most ``top`` of those under ``fdr``.
    folds, donor, seed
        The number of folds, or a column that names them (``nfolds``, ``foldid``); the column whose samples stay
        in one fold, by default ``donor``; and the seed that deals them.
    select_on, select_where, select_fractions
        Choose λ in this cohort instead, in the samples that meet these conditions. Only CpGs that it has are
        used. Its fractions are found as the training cohort's were, unless given.
    restrict_to
        Use only CpGs that are in each of these: ``"450k"``, a store, a cohort, a file of probe ids, or the ids.
    name
        The clock's name; by default one made from the cohort's and the settings.

    Returns
    -------
    A ``Clock``, for ``predict`` or ``Clock.save``. Its ``accuracy`` has the tuning error (``rmse``, ``mae``, ``r``)
    at the chosen ``lambda``, and the whole ``path``.
    """
    features = choose(features, FEATURES, "kind of features")
    kind = choose(kind, CLOCK_KINDS, "kind of clock")
    intrinsic = kind == "intrinsic"
    if not 0 <= alpha <= 1:
        raise InputError(f"--alpha must be from 0 (ridge) to 1 (lasso), not {alpha}.")
    _check_choice(features, cell_type, fractions is not None, fdr, top)
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    if select_on is None and (select_where or select_fractions is not None):
        raise InputError("--select-where and --select-fractions describe a selection cohort. Give --select-on too.")
    folds = int(folds) if isinstance(folds, str) and folds.removeprefix("-").isdecimal() else folds
    fdr = SIGNIFICANT if features != "all" and fdr is None and top is None else fdr
    with running(**run):
        members = opened(cohort)
        data = as_one(members)
        selection = select(data, where)
        given = (
            optional_fractions(data, None, merge)
            if fractions is None
            else joint_fractions(data, members, fractions, merge)
        )
        if features == "dmct" and given is not None:
            cell_type = _cell_type(cell_type, given)
        if intrinsic and given is None:
            note(f"{name or 'The clock'} is given no fractions, so it weighs plain z-scores, as suits sorted cells.")
        table = None if given is None else given.table
        setting = prepare(selection, table, features, intrinsic, covariates, categorical, donor)
        sheet = selection.sheet.iloc[setting.samples]
        lists = restrictions(restrict_to)
        fold = judge = there = None
        if select_on is None:
            fold = assign_folds(sheet, setting.ages, folds, setting.model.donor, seed)
        else:
            judge = Judge("the selection cohort", opened(select_on), select_where, data, sheet.index)
            if intrinsic and given is not None and fractions is not None:
                there = judge.fractions(given, fractions, merge, select_fractions)
            if selection.where and not select_where:
                note("--where chooses training samples only. To choose in the selection cohort, add --select-where.")
            lists.append(judge.cohort)

        rows = rows_in_play(data, exclude, lists)
        matrix, allowed, counts = Matrix(beta_of(data), rows, setting.samples), None, None
        if setting.tests is not None:
            matrix, allowed, counts = narrowed(matrix, setting.tests, cell_type, fold, fdr, top)
        problem = Problem(matrix, setting.ages, factor_folds(setting.inputs.matrix, fold), alpha, allowed)
        path = solve_path(problem)
        assembly = Assembly(setting, given, intrinsic, data.indexes["cpg"][matrix.rows], problem, path)
        if judge is None:
            step, accuracy = best_step(path, path.held_out, setting.ages, problem.null_predictions())
            method = f"{'' if allowed is None else 'nested '}{len(problem.parts) - 1}-fold cross-validation"
        else:
            step, accuracy = best_step(path, *path_in_cohort(assembly, judge, there), problem.means[-1])
            method = f"the selection cohort {judge.cohort.attrs.get('cohort', '')}".strip()

        parameters = {
            "features": features,
            "cell_type": cell_type,
            "kind": kind,
            "alpha": float(alpha),
            "fractions": given and given.label,
            "merge": given and given.merge,
            "covariates": list(setting.model.covariates),
            "categorical": sorted(setting.model.categorical),
            "fdr": fdr,
            "top": top,
            **({"folds": folds, "donor": setting.model.donor, "seed": seed} if judge is None else {}),
            "where": unnamed(selection),
        }
        columns = [*setting.columns, *selection.columns, *(given.columns if given else [])]
        columns += [choose_column(sheet, folds)] if isinstance(folds, str) and judge is None else []
        inputs = cohort_inputs(data, selection.sheet, columns) | (given.inputs() if given else {})
        inputs |= {"kept_cpgs": ids_fingerprint(data.indexes["cpg"][rows])}
        inputs |= {} if judge is None else {"selection": judge.inputs([there], setting.adjusted)}
        record = provenance("train", parameters, inputs)
        del record["notes"]  # They can name samples.
        record["trained_on"] = {
            "cohorts": origins(members),
            "people": [each for member in members for each in people_hashes(member)],
            "cpg_hash": inputs["kept_cpgs"],
            "cpgs": len(rows),
            "samples": len(setting.samples),
        }
        if allowed is not None:
            record["selection"] = {"hits": counts, "used": int(allowed[:, -1].sum())}
        words = [data.attrs.get("cohort"), cell_type or features, "in" if intrinsic else "sin"]
        on = {"dmct": f"the age-DMCTs of {cell_type}", "dmc": "age-DMCs", "all": "all CpGs"}[features]
        return assembly.clock(
            step,
            name=name or default_name(words, {"work": record["fingerprint"]}),
            description=f"{kind.capitalize()}, on {on}",
            tissues=tissues(data, sheet),
            training_ages=age_range(setting.ages),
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
    if top is not None and top < 1:
        raise InputError(f"--top must be 1 or more, not {top}.")


def _cell_type(wanted: str | None, fractions: Fractions) -> str:
    if wanted is None:
        raise InputError(f"--features dmct needs --cell-type: one of {listing(fractions.table, 30)}.")
    return choose(wanted, fractions.table, "cell type")
