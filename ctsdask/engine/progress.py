"""Progress bars, on stderr in a terminal and inline in a notebook."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ctsdask.model.notes import is_quiet

# A terminal has room for one live display; work that starts under another's goes without.
_display = threading.Lock()


@contextmanager
def progress(label: str | None, total: float | None) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with each amount of work done. Without a ``label`` nothing shows."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    if label is None or is_quiet() or not watched or not _display.acquire(blocking=False):
        yield lambda amount: None
        return
    try:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        # rich's notebook display needs ipywidgets; notebooks also render a terminal's bar.
        console = Console(stderr=True, force_terminal=True, force_jupyter=False)
        with Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False) as bar:
            task = bar.add_task(escape(label), total=total)
            yield lambda amount: bar.advance(task, amount)
    finally:
        _display.release()
