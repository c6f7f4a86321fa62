"""The work of an analysis's command. A worker may do it, so whatever is printed or published goes by ``on_client``."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import click

import ctsdask as cts
from ctsdask.core.errors import InputError, StoreError
from ctsdask.core.names import counted
from ctsdask.core.registry import Declared, Gives, Takes, analyses, resolve
from ctsdask.engine.steps import on_client


@dataclass(frozen=True)
class Command:
    function: Callable[..., Any]
    typed: Any
    """Its argument, as it was typed."""
    given: dict[str, Any]
    """Its options, as they were typed."""
    places: dict[str, str | None]
    """Those that name something to write, spelt for the machine that does the work."""

    @property
    def analysis(self) -> Declared:
        return analyses()[self.function.__name__]

    def carry_out(self, subject: Any, keywords: dict[str, Any]) -> None:
        analysis = self.analysis
        result = self.function(cts.open_cohort(subject) if analysis.takes is Takes.COHORT else subject, **keywords)
        if analysis.gives is Gives.FINDINGS:
            self._show_findings(result)
            return
        _say(self._summary(result))
        if analysis.gives is Gives.CLOCK:
            self._write("out", result.save)
        else:
            self._save(result)
            self._write("out", lambda path: _write_table(result, path))
        self._write_extras(result)
        if analysis.failure and (why := analysis.failure(result)):
            raise InputError(why)

    def _summary(self, result: Any) -> str:
        return resolve("report.text:printed")(self.analysis.name, result)

    def _write(self, option: str, write: Callable[[str], Any]) -> None:
        if (path := self.places[option]) is not None:
            write(path)
            _say(f"Wrote {self.given[option]}.")

    def _show_findings(self, checked: Any) -> None:
        if (out := self.places["out"]) is not None:
            _write_table(checked.samples.rename_axis("sample"), out)
        if self.given["as_json"]:
            _say(json.dumps([asdict(finding) for finding in checked.findings], indent=2))
        else:
            _say(f"{self._summary(checked)}\n{counted(len(checked.problems), 'problem')} in {self.typed}.")
        if self.given["strict"] and checked.problems:
            on_client(_fail)

    def _save(self, result: Any) -> None:
        from ctsdask.methods.save import staged

        if (store := self.places["to"]) is None:
            return
        of_cohort = self.analysis.takes is Takes.COHORT
        try:
            on_client(_publish, staged(result, store, self.given["name"], create=True))
        except StoreError as error:
            if not (of_cohort or self.given["to"] == self.typed):
                raise
            # The input's store that cannot be written is no error where the result also goes to a file.
            if self.given["out"] is None:
                remedy = f"To put the result elsewhere, add --out FILE or {'--save-to' if of_cohort else '--to'} STORE."
                raise StoreError(f"{error}\n{remedy}") from error
            _say(f"note: The result is not saved in the store. {error}", err=True)

    def _write_extras(self, result: Any) -> None:
        for output in self.analysis.outputs:
            if (path := self.places[output.name]) is None:
                continue
            if output.table:
                _write_table(output.table(result), path)
                _say(f"Wrote {self.given[output.name]}.")
            elif output.folder:
                _say(f"Wrote {', '.join(resolve(output.folder)(result, path))} in {self.given[output.name]}.")
        if figure := self.analysis.plot:
            self._write("plot", lambda path: cts.plots.save_figure(getattr(cts.plots, figure)(result), path))


def _say(text: str, err: bool = False) -> None:
    on_client(click.echo, text, err=err)


def _fail() -> None:
    raise click.exceptions.Exit(1)


def _publish(staged: Any) -> None:
    click.echo(f"Saved as {staged.publish()}.")


def _write_table(table: Any, path: str) -> None:
    resolve("report.files:write_table")(table, path)
