"""``help()`` of anything public is enough to use it: real parameters, each documented, and an example that runs."""

import doctest
import inspect
import re

import pytest

import ctsdask as cts

NAMES = {name: getattr(cts, name) for name in cts.__all__}
NAMES |= {f"plots.{name}": getattr(cts.plots, name) for name in cts.plots.__all__}
PUBLIC = {
    name: each
    for name, each in NAMES.items()
    if callable(each) and not (inspect.isclass(each) and issubclass(each, Exception))
}
DOWNLOADING = {"annotate", "fetch", "download_catalog"}


@pytest.fixture(params=sorted(PUBLIC))
def name(request):
    return request.param


def test_every_parameter_is_in_the_signature_and_documented(name):
    parameters = inspect.signature(PUBLIC[name]).parameters
    assert not [each for each in parameters.values() if each.kind == each.VAR_KEYWORD]
    section = re.search(r"^Parameters\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(PUBLIC[name]), re.DOTALL | re.MULTILINE)
    entries = re.findall(r"^(\S.*)\n {4}\S", section[1], re.MULTILINE) if section else []
    assert {each for entry in entries for each in entry.split(", ")} == set(parameters)


def test_the_example_runs_and_gives_what_it_shows(name, request, tmp_path, monkeypatch):
    if name in DOWNLOADING:
        request.getfixturevalue("data")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {"cts": cts}, name, None, 0)
    assert any(f"cts.{name}(" in line.source for line in example.examples), "no example calls it"
    report = []
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=report.append)
    assert not outcome.failed, "".join(report)
