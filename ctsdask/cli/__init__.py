"""The command line. Each command parses its options, runs one step and prints.

Nothing heavy is imported until a command runs, so that ``--help`` is instant.
"""

import gc
import io
import logging
import sys
from typing import Any

import click

from ctsdask.cli.declared import command_of
from ctsdask.core.errors import CtsdaskError
from ctsdask.core.registry import analyses, resolve
from ctsdask.core.version import __version__

# The commands that are no analysis, each with its module. In the order of a study, the analyses come between them.
_BEFORE = {
    "demo": "demo",
    "run": "study",
    "report": "study",
    "ingest": "ingest",
    "samples": "samples",
    "annotation": "stores",
    "info": "stores",
}
_AFTER = {
    "share": "share",
    "export": "stores",
    "simulate": "simulate",
    "remove": "stores",
    "list": "upkeep",
    "verify": "upkeep",
    "clean": "upkeep",
    "catalog": "catalog",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_BEFORE, *analyses(), *_AFTER]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if module := (_BEFORE | _AFTER).get(cmd_name):
            return resolve(f"cli.{module}:{cmd_name}")
        return command_of(declared) if (declared := analyses().get(cmd_name)) else None

    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("ctsdask"), logging.StreamHandler(sys.stderr)
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except CtsdaskError as error:
            problem = str(error)
        except MemoryError:
            problem = "This machine ran out of memory. Try fewer --workers, or a larger machine."
        finally:
            logger.removeHandler(handler)
        click.echo(f"error: {problem}", err=True)
        raise click.exceptions.Exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ctsdask")
def cli() -> None:
    """Cell-type-specific DNA methylation analysis. To see it work: ctsdask demo"""


def main() -> None:
    # Pipes and files get UTF-8, as tables do: Windows would give them a code page without β.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    # The imports make a great many objects that live to the end; sweeping them again and again is wasted time.
    gc.set_threshold(100_000, 20, 20)
    try:
        cli(prog_name="ctsdask")
    finally:
        gc.freeze()
