"""What editors and notebooks show: docstrings whose examples run, and real types."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from checks import run_python

import tensorstats as ts
from tensorstats import testing

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (ts, testing)
    for name in module.__all__
}


@pytest.mark.parametrize("name", PUBLIC)
def test_each_name_has_an_example_that_runs(name):
    names = {"np": np, "ts": ts, "testing": testing}
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert results.attempted > 0
    assert results.failed == 0


def test_each_function_explains_its_parameters_and_result():
    gaps = []
    for name, function in PUBLIC.items():
        if isinstance(function, type):
            continue
        text, signature = function.__doc__.partition(">>>")[0], inspect.signature(function)
        gaps += [f"{name}: {p}" for p in signature.parameters if not re.search(rf"\b{p}\b", text)]
        if "Returns" not in text and signature.return_annotation not in (None, "None"):
            gaps.append(f"{name}: its result")
    assert gaps == []


def test_each_method_has_a_docstring():
    members = {
        f"{name}.{key}": member
        for name, owner in PUBLIC.items()
        if isinstance(owner, type)
        for key, member in vars(owner).items()
        if not key.startswith("_") and member is not None  # which is a field's default
    }
    assert [name for name, member in members.items() if not member.__doc__] == []


def test_the_reductions_are_still_c_functions():
    assert all(map(inspect.isbuiltin, (ts.sum, ts.var, ts.minmax, ts.nanargmax)))


@pytest.mark.slow
def test_a_typical_program_has_real_types():
    program = Path(__file__).with_name("typed_program.py")
    runpy.run_path(program)
    run_python("-m", "mypy", program, cwd=program.parents[2])
