"""Running a plan: each job once those that it needs are done, several at a time."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

from ctsdask.core.errors import CtsdaskError, StudyError
from ctsdask.core.names import counted
from ctsdask.core.notes import is_quiet, logger
from ctsdask.core.provenance import fingerprint
from ctsdask.engine.scheduler import concurrent_jobs, running
from ctsdask.files.paths import FilePath, absolute, split_worksheet
from ctsdask.study.execution import Execution
from ctsdask.study.folder import REPORT, StudyFolder
from ctsdask.study.jobs import COHORT, INGEST, SEND, File, Job, JobId, links
from ctsdask.study.outputs import Outputs
from ctsdask.study.plan import Mistakes, read_plan
from ctsdask.study.record import BLOCKED, CURRENT, FAILED, RAN, WILL_RUN, Study, write_report
from ctsdask.study.work import plan_jobs

_MOST_STEPS = 2048  # at once, on any cluster: each has a thread here that waits for it
_LOOK_SECONDS = 1  # for workers that have joined


def run_study(
    plan: FilePath,
    *,
    to: FilePath | None = None,
    site: str | None = None,
    dry_run: bool = False,
    scheduler: Any = None,
    workers: int | None = None,
    quiet: bool = False,
) -> Study:
    """Check a plan, do those of its steps whose inputs have changed, and write the report.

    Parameters
    ----------
    plan
        A TOML file; docs/studies.md describes it.
    to
        The folder or URL for the stores, results and report; by default the plan's ``to``.
    site
        Run only this cohort's steps, and write the summaries that the plan's meta-analyses need of it.
    dry_run
        Write nothing: only say what would run.
    scheduler, workers, quiet
        Where the work runs, and whether it shows progress and notes; see ``running``.

    Returns
    -------
    The ``Study``, as from ``open_study``. If any step fails, the others are still done, and then a ``StudyError``
    lists the failures.

    Examples
    --------
    >>> from pathlib import Path
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="one.zarr")
    >>> _ = Path("plan.toml").write_text('cohorts.one.path = "one.zarr"\\nanalyses.ewas.phenotype = "age"')
    >>> cts.run_study("plan.toml", to="study").result("ewas").sizes["cpg"]
    500
    """
    mistakes = Mistakes()
    parsed = read_plan(plan, mistakes)
    folder = StudyFolder(parsed.to if to is None else to)
    with running(scheduler, workers, quiet):
        with running(quiet=True):
            jobs, sent = plan_jobs(parsed, site, folder.known_files(), mistakes)
        mistakes.refuse(parsed.source)
        folder.check_own()
        execution = Execution(parsed, jobs, folder, Outputs(folder, _input_files(jobs)), dry_run)
        before = folder.last_run
        manifest: dict[str, Any] = {"title": parsed.title, "description": parsed.description}
        if not dry_run:
            folder.write_manifest({"steps": [], **before, **manifest, "finished": False})
            manifest["plans"] = _withdraw_outdated(execution, site)
        done = _run_jobs(execution)
        steps = [done[key] for key in jobs]
        manifest |= {"steps": steps, "finished": True}
        study = Study(folder, manifest)
        if dry_run:
            return study
        ready = {key: columns for key, columns in sent.items() if done[key]["status"] in (RAN, CURRENT)}
        refused = _send(execution, ready)
        steps += refused.values()
        manifest["send"] = [f"{key.stem}.parquet" for key in ready if key not in refused]
        if _outline(before) == _outline(manifest) and folder.holds(REPORT, before.get("report")):
            manifest["findings"] = before["findings"]
        else:
            folder.delete(REPORT)
            manifest["findings"] = write_report(study, folder.path(REPORT))
        folder.write_manifest(manifest | {"report": folder.own_digest(REPORT)})
    if failed := [f"- {step['label']}: {step['reason']}" for step in steps if step["status"] == FAILED]:
        blocked = [step["label"] for step in steps if step["status"] == BLOCKED]
        waiting = [f"Not run, because they need those: {', '.join(blocked)}."] * bool(blocked)
        remedy = f"The rest is done, and is in {folder.path(REPORT)}. Put these right and run the plan again."
        raise StudyError("\n".join([f"{counted(len(failed), 'step')} failed.", *failed, *waiting, remedy]))
    return study


def _input_files(jobs: dict[JobId, Job]) -> set[str]:
    found = (link for job in jobs.values() for link in links([job.subject, job.options]))
    return {absolute(split_worksheet(link.path)[0]) for link in found if isinstance(link, File)}


def _withdraw_outdated(execution: Execution, site: str | None) -> dict[str, str]:
    """Delete the outputs that no longer hold, before any work, so that a stopped run never mixes two plans' results.

    Returns, for each cohort that the folder goes on to hold, a fingerprint of all that the plan says of it.
    """
    plan, before = execution.plan, execution.folder.last_run.get("plans", {})
    now = {name: fingerprint([repr(plan.analyses), entry.model_dump()]) for name, entry in plan.cohorts.items()}
    here = {key.cohort for key in execution.jobs}
    # One folder may serve several sites, while the plan stays the same for each.
    resting = [name for name in now if site and name not in here and before.get(name) == now[name]]
    execution.outputs.sweep(execution.jobs, resting)
    now = {name: version for name, version in now.items() if name in here or name in resting}
    if execution.folder.last_run and now != before:
        for key, step in _run_jobs(replace(execution, dry=True, keys={})).items():
            if step["status"] == WILL_RUN and step["run"] not in (INGEST, COHORT):
                execution.outputs.withdraw(key)
    return now


def _send(execution: Execution, sent: dict[JobId, list[str]]) -> dict[JobId, dict[str, Any]]:
    """Write a site's summaries. Returns a failed step for each that could not be written."""
    reasons = {key: _failure(partial(execution.send, key, columns), key) for key, columns in sent.items()}
    return {
        key: _step(key, SEND) | {"label": f"sharing {key}", "status": FAILED, "reason": reason}
        for key, reason in reasons.items()
        if reason
    }


def _outline(manifest: dict[str, Any]) -> Any:
    """The part of a manifest that the report depends on."""
    if not (manifest and manifest["finished"]):
        return None
    steps = [(step["label"], step.get("key"), step.get("reason"), step.get("facts")) for step in manifest["steps"]]
    return manifest["title"], manifest["description"], steps


def _run_jobs(execution: Execution) -> dict[JobId, dict[str, Any]]:
    order = TopologicalSorter({key: job.needs for key, job in execution.jobs.items()})
    order.prepare()
    steps: dict[JobId, dict[str, Any]] = {}
    started: dict[Future[dict[str, Any]], JobId] = {}
    ready = deque[JobId]()
    with ThreadPoolExecutor(_MOST_STEPS) as pool:
        try:
            while order.is_active():
                ready += order.get_ready()
                for _ in range(min(len(ready), concurrent_jobs() - len(started))):
                    key = ready.popleft()
                    needs = [steps[need] for need in execution.jobs[key].needs]
                    started[pool.submit(copy_context().run, _attempt, execution, key, needs)] = key
                for future in wait(started, _LOOK_SECONDS, FIRST_COMPLETED).done:
                    key = started.pop(future)
                    steps[key] = future.result()
                    order.done(key)
        except KeyboardInterrupt:
            logger.warning("Stopping after the steps that are running. The next run goes on from there.")
            raise
    return steps


def _step(key: JobId, run: str) -> dict[str, Any]:
    return {"analysis": key.analysis, "cohort": key.cohort, "label": str(key), "run": run}


def _failure(work: Callable[[], None], key: JobId) -> str | None:
    """Do the work, and give the reason if it fails."""
    try:
        work()
    except (CtsdaskError, MemoryError, OSError) as error:
        return str(error) or "This machine ran out of memory."
    except Exception as error:  # A fault of ours in one cohort must not cost the others' work.
        logger.debug("In %s", key, exc_info=True)
        return f"A fault in ctsdask; please report it. {error!r}"
    return None


def _attempt(execution: Execution, key: JobId, needs: list[dict[str, Any]]) -> dict[str, Any]:
    start, job = time.perf_counter(), execution.jobs[key]
    step = _step(key, job.run)

    def work() -> None:
        worked, state = execution.bring_up_to_date(key)
        step.update(state, status=(WILL_RUN if execution.dry else RAN) if worked else CURRENT)

    if lacking := [need["label"] for need in needs if need["status"] in (FAILED, BLOCKED)]:
        step |= {"status": BLOCKED, "reason": f"It needs {', '.join(lacking)}."}
    elif any(need["status"] == WILL_RUN for need in needs):
        step |= {"status": WILL_RUN}
    elif reason := _failure(work, key):
        step |= {"status": FAILED, "reason": reason}
    if execution.dry:
        return step
    if step["status"] in (FAILED, BLOCKED) and job.run not in (INGEST, COHORT):
        reason = _failure(partial(execution.outputs.withdraw, key), key)
        step["reason"] += f" What an earlier run left of it is still there, and out of date: {reason}" if reason else ""
    if step["status"] in (RAN, FAILED) and not is_quiet():
        only_in_report = job.run == INGEST or "findings" in step
        notes = [f"\n    note: {text}" for text in step.get("notes", []) if not only_in_report]
        logger.warning("%s %s in %.1f s%s", step["status"], key, time.perf_counter() - start, "".join(notes))
    return step
