"""Running a plan: each job once those that it needs are done, several at a time."""

import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from graphlib import TopologicalSorter
from typing import Any, Unpack

from ctsdask.analysis.pooling.share import share
from ctsdask.engine.scheduler import RunOptions, concurrent_jobs, running
from ctsdask.model.errors import CtsdaskError, StudyError
from ctsdask.model.files import FilePath, is_file
from ctsdask.model.names import counted, find_name
from ctsdask.model.notes import is_quiet, logger
from ctsdask.study.execution import Execution
from ctsdask.study.folder import REPORT, StudyFolder
from ctsdask.study.jobs import INGEST, JobId, Made
from ctsdask.study.plan import Mistakes, read_plan
from ctsdask.study.record import BLOCKED, CURRENT, FAILED, RAN, WILL_RUN, Study, write_report
from ctsdask.study.work import plan_jobs


def run_study(
    plan: FilePath,
    *,
    to: FilePath | None = None,
    site: str | None = None,
    dry_run: bool = False,
    **run: Unpack[RunOptions],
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

    Returns
    -------
    The ``Study``, as from ``open_study``. If any step fails, the others are still done, and then a ``StudyError``
    lists the failures.
    """
    mistakes = Mistakes()
    parsed = read_plan(plan, mistakes)
    folder = StudyFolder(parsed.to if to is None else to)
    with running(**run):
        with running(quiet=True):
            jobs, sent = plan_jobs(parsed, site, folder.known_files(), mistakes)
        mistakes.refuse(parsed.source)
        folder.check_own()
        before = folder.manifest()
        manifest: dict[str, Any] = {"title": parsed.title, "description": parsed.description, "steps": []}
        if not dry_run:
            folder.write_manifest(manifest | {"finished": False})
        execution = Execution(parsed, jobs, folder, dry_run)
        steps = _run_jobs(execution)
        manifest |= {"steps": [steps[key] for key in jobs], "finished": True}
        study = Study(folder, manifest)
        if dry_run:
            return study
        for key, columns in sent.items():
            folder.location.delete(f"send/{key.stem}.parquet")
            if steps[key]["status"] in (RAN, CURRENT):
                effects = execution.content(Made(key))
                groups = effects.attrs["sampling"]["groups"].values()
                keep = [name for name in columns if all(find_name(name, group["shared"]) for group in groups)]
                share(effects, folder.file(f"send/{key.stem}.parquet"), keep=keep)
        manifest["send"] = [f"{key.stem}.parquet" for key in sent]
        if before and _outline(before) == _outline(manifest) and is_file(folder.path(REPORT)):
            manifest["findings"] = before["findings"]
        else:
            folder.location.delete(REPORT)
            manifest["findings"] = write_report(study, folder.path(REPORT))
        folder.write_manifest(manifest)
    if failed := [f"- {step['label']}: {step['reason']}" for step in steps.values() if step["status"] == FAILED]:
        blocked = [step["label"] for step in steps.values() if step["status"] == BLOCKED]
        waiting = [f"Not run, because they need those: {', '.join(blocked)}."] * bool(blocked)
        remedy = f"The rest is done, and is in {folder.path(REPORT)}. Put these right and run the plan again."
        raise StudyError("\n".join([f"{counted(len(failed), 'step')} failed.", *failed, *waiting, remedy]))
    return study


def _outline(manifest: dict[str, Any] | None) -> Any:
    """What a report depends on."""
    if not (manifest and manifest["finished"]):
        return None
    steps = [(step["label"], step.get("key"), step.get("reason"), step.get("facts")) for step in manifest["steps"]]
    return manifest["title"], manifest["description"], steps


def _run_jobs(execution: Execution) -> dict[JobId, dict[str, Any]]:
    order = TopologicalSorter({key: job.needs for key, job in execution.jobs.items()})
    order.prepare()
    steps: dict[JobId, dict[str, Any]] = {}
    started: dict[Future[dict[str, Any]], JobId] = {}
    with ThreadPoolExecutor(concurrent_jobs()) as pool:
        try:
            while order.is_active():
                for key in order.get_ready():
                    needs = [steps[need] for need in execution.jobs[key].needs]
                    started[pool.submit(copy_context().run, _attempt, execution, key, needs)] = key
                for future in wait(started, return_when=FIRST_COMPLETED).done:
                    key = started.pop(future)
                    steps[key] = future.result()
                    order.done(key)
        except KeyboardInterrupt:
            logger.warning("Stopping after the steps that are running. The next run goes on from there.")
            pool.shutdown(cancel_futures=True)
            raise
    return steps


def _attempt(execution: Execution, key: JobId, needs: list[dict[str, Any]]) -> dict[str, Any]:
    start, job = time.perf_counter(), execution.jobs[key]
    step: dict[str, Any] = {"analysis": key.analysis, "cohort": key.cohort, "label": str(key), "run": job.run}
    if lacking := [need["label"] for need in needs if need["status"] in (FAILED, BLOCKED)]:
        step |= {"status": BLOCKED, "reason": f"It needs {', '.join(lacking)}."}
    elif any(need["status"] == WILL_RUN for need in needs):
        step |= {"status": WILL_RUN}
    else:
        try:
            worked, state = execution.bring_up_to_date(key)
            step |= state | {"status": (WILL_RUN if execution.dry else RAN) if worked else CURRENT}
        except (CtsdaskError, MemoryError, OSError) as error:
            step |= {"status": FAILED, "reason": str(error) or "This machine ran out of memory."}
        except Exception as error:  # A fault of ours in one cohort must not cost the others' work.
            logger.debug("In %s", key, exc_info=True)
            step |= {"status": FAILED, "reason": f"A fault in ctsdask; please report it. {error!r}"}
    if execution.dry:
        return step
    if step["status"] in (FAILED, BLOCKED):
        execution.withdraw(key)
    if step["status"] in (RAN, FAILED) and not is_quiet():
        notes = [f"\n    note: {text}" for text in step.get("notes", []) if job.run not in (INGEST, "check")]
        logger.warning("%s %s in %.1f s%s", step["status"], key, time.perf_counter() - start, "".join(notes))
    return step
