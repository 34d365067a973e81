"""What `help`, `inspect` and type checkers see of the public names."""

import doctest
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import mesograph as mg
from mesograph.options import JOBS, InputOptions, RunOptions

FUNCTIONS = [each for name in mg.__all__ if inspect.isfunction(each := getattr(mg, name))]
METHODS = [
    method
    for owner in (mg.Graph, mg.Result)
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
]


@pytest.mark.parametrize("call", FUNCTIONS + METHODS, ids=lambda call: call.__qualname__)
def test_each_parameter_is_typed_and_described_and_the_example_runs(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(call)
    described = {name for line in text.splitlines() for name in line.partition(" : ")[0].split(", ")}
    for name, parameter in inspect.signature(call).parameters.items():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert name == "self" or (name in described and parameter.annotation is not parameter.empty)
    example = doctest.DocTestParser().get_doctest(text, {}, call.__qualname__, None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("job", JOBS)
def test_a_job_has_the_options_and_defaults_of_its_command(job):
    fields = JOBS[job].model_fields | InputOptions.model_fields | RunOptions.model_fields
    expected = {name: field.default for name, field in fields.items()} | {"quiet": True}
    given = {name: each.default for name, each in inspect.signature(getattr(mg, job)).parameters.items()}
    assert given.keys() == {*expected, "edges", "out", "client"}
    assert all(given[name] in (default, inspect.Parameter.empty) for name, default in expected.items())


def test_the_signatures_import_no_heavy_library():
    code = (
        "import sys, mesograph as mg; mg.communities; assert not {'distributed', 'pandas'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[1])
