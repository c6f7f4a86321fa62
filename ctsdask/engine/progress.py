"""Progress bars, on stderr in a terminal and inline in a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from html import escape
from typing import Any

from ctsdask.core.notes import is_quiet, logger

Advance = Callable[[float], None]
Bar = Callable[[str | None, float | None], AbstractContextManager[Advance]]

REDRAW_SECONDS = 0.2

_elsewhere: ContextVar[Bar | None] = ContextVar("elsewhere", default=None)

# A terminal has room for one live display, so work on several threads shares it, a line each.
_lock = threading.Lock()
_live: Any = None


@contextmanager
def progress(label: str | None, total: float | None) -> Iterator[Advance]:
    """Gives a function to call with each amount of work done. Without a ``label`` nothing shows."""
    if bar := _elsewhere.get():
        with bar(label, total) as advance:
            yield advance
    elif label is None or not shows_progress():
        yield lambda amount: None
    else:
        with (_notebook_bar if _in_notebook() else _terminal_bar)(label, total) as advance:
            yield advance


def shows_progress() -> bool:
    return not is_quiet() and (_in_notebook() or sys.stderr.isatty())


@contextmanager
def drawing_with(bar: Bar) -> Iterator[None]:
    """In place of the terminal, where the user is on another machine."""
    token = _elsewhere.set(bar)
    try:
        yield
    finally:
        _elsewhere.reset(token)


def announce(dashboard: str | None, waiting: bool) -> None:
    """Say that the work goes to a cluster, which may be ``waiting`` for its workers, and where to watch it."""
    text = "Waiting for the cluster's first worker." if waiting else "Running on the cluster."
    if not _in_notebook():
        logger.warning("%s", f"{text} Dashboard: {dashboard}" if dashboard else text)
        return
    from IPython.display import display

    # As a link, because behind JupyterHub it is a path without a host.
    link = f' <a href="{escape(dashboard)}" target="_blank">Dashboard</a>' if dashboard else ""
    display({"text/html": escape(text) + link, "text/plain": f"{text} {dashboard or ''}"}, raw=True)


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _terminal_bar(label: str, total: float | None) -> Iterator[Advance]:
    global _live
    from rich import markup
    from rich.console import Console
    from rich.progress import Progress

    with _lock:
        if _live is None:
            _live = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
            _live.start()
        bars, task = _live, _live.add_task(markup.escape(label), total=total)
    try:
        yield lambda amount: bars.advance(task, amount)
    finally:
        with _lock:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
                _live = None


@contextmanager
def _notebook_bar(label: str, total: float | None) -> Iterator[Advance]:
    """Plain HTML, which needs no widgets."""
    from IPython.display import display

    done, drawn = 0.0, time.monotonic()

    def bar() -> dict[str, str]:
        extent = f' value="{done}" max="{total}"' if total else ""
        return {"text/html": f"<progress{extent}></progress> {escape(label)}", "text/plain": label}

    def advance(amount: float) -> None:
        nonlocal done, drawn
        done += amount
        if time.monotonic() - drawn > REDRAW_SECONDS:
            drawn = time.monotonic()
            shown.update(bar(), raw=True)

    shown = display(bar(), raw=True, display_id=True)
    try:
        yield advance
    finally:
        shown.update({"text/html": "", "text/plain": ""}, raw=True)
