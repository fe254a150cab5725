"""Programs written against release 0.1.0 keep working, and what it stored opens whole."""

import dataclasses
import functools
import inspect
import json
import pickle
import pkgutil
import re
import typing

import numpy as np
import pytest
import released
from checks import run_python
from released import FOLDER, contents, digest

import tensorstats as ts
from tensorstats.testing.__main__ import main as oracle


@functools.cache
def expected(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def unpickled(name):
    return pickle.loads((FOLDER / "pickles" / f"{name}.pickle").read_bytes())


def assert_takes(function, old):
    """Each released parameter keeps its default and its place, and a new one is optional."""
    required = {name for name, _, default in old if default is None}  # these may gain a default
    new = [
        [name, kind, None if name in required else default]
        for name, kind, default in released.parameters(function)
    ]
    by_place = [each for each in old if "POSITIONAL" in each[1]]
    assert new[: len(by_place)] == by_place
    for name, kind, default in old[len(by_place) :]:
        assert [name, kind, default] in new or [name, "POSITIONAL_OR_KEYWORD", default] in new
    added = [each for each in new if each[0] not in {name for name, _, _ in old}]
    assert all(default is not None or "VAR" in kind for _, kind, default in added)


@pytest.mark.parametrize("name", [n for n in released.public() if n in expected("signatures")])
def test_a_signature_holds(name):
    signatures, value = expected("signatures"), pkgutil.resolve_name(name)
    if signatures[name] is not None:
        assert_takes(value, signatures[name])
    for member in (key for key in signatures if key.startswith(f"{name}.")):
        key = member.rpartition(".")[2]
        assert key in released.attributes(value)
        if signatures[member] is not None:
            assert_takes(getattr(value, key), signatures[member])


def test_every_name_is_still_public_and_its_pickle_loads():
    names, today = unpickled("public_names"), released.public()
    assert len(names) == 66
    assert names == {name: today[name] for name in names}


@pytest.mark.parametrize("command", released.COMMANDS)
def test_a_command_keeps_its_flags(command):
    assert set(released.flags(command)) >= set(expected("flags")[command])


def test_each_class_but_run_has_a_pickle():
    names = unpickled("public_names")
    classes = {name.partition(".")[2] for name in names if inspect.isclass(names[name])}
    assert classes - set(expected("pickles")) == {"Run"}


@pytest.mark.parametrize("name", expected("pickles"))
def test_a_pickle_opens_whole(name):
    assert digest(unpickled(name)) == expected("pickles")[name]


def test_a_model_that_was_pickled_while_watched_runs():
    import torch

    x = torch.tensor(released.X)
    assert torch.equal(unpickled("watched_model")(x), x.relu())


def test_accumulators_open_whole_and_keep_their_bytes():
    today = released.accumulators()
    with np.load(FOLDER / "accumulators.npz") as stored:
        assert list(stored) == list(today)
        for name, data in stored.items():
            loaded = ts.Accumulator.from_bytes(data.tobytes())
            assert digest(loaded) == expected("accumulators")[name], name
            assert loaded.to_bytes() == today[name].to_bytes() == data.tobytes(), name


def test_a_run_opens_whole_and_saves_again(tmp_path):
    run = ts.Run.load(FOLDER / "watched.tsrun")
    run.save(tmp_path / "run")
    assert contents(run) == contents(ts.Run.load(tmp_path / "run")) == expected("runs")["watched"]


@pytest.mark.parametrize("op", released.EXPORTS)
def test_exported_cases_still_judge_results(op, tmp_path):
    folder = FOLDER / "cases" / op
    (case,) = json.loads((folder / "index.json").read_text())["cases"]
    exact = np.load(folder / case["files"]["exact"]).astype(case["result_dtype"])
    for result, status in ((exact, 0), (exact + 3, 1)):
        np.save(tmp_path / f"{case['id']}.npy", result)
        assert oracle(["check", str(folder), str(tmp_path)]) == status


@pytest.mark.parametrize(("name", "value"), released.public().items())
def test_a_public_name_shows_no_private_module(name, value):
    assert f"{value.__module__}.{value.__qualname__}" == name
    if dataclasses.is_dataclass(value):
        assert typing.get_type_hints(value).keys() == value.__dataclass_fields__.keys()


@pytest.mark.parametrize("name", expected("pickles"))
def test_a_new_pickle_names_nothing_private(name):
    data = pickle.dumps(unpickled(name))
    assert not re.search(rb"tensorstats(\.testing)?\._", data)
    assert digest(pickle.loads(data)) == expected("pickles")[name]


def test_a_pickled_finding_is_explained_as_the_original_is():
    for report in unpickled("testing.Report"):
        for finding in report.failures + report.weaknesses:
            twin = pickle.loads(pickle.dumps(finding))
            del vars(twin)["code"]  # which was cached
            assert str(twin) == str(finding)
            with pytest.raises(AssertionError, match=r"has shape|a pair"):
                twin.case.check(np.zeros((9, 9, 9)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Stats", "Finding", "testing.Report"])
def test_a_pickle_loads_before_the_package_is_imported(name):
    path = FOLDER / "pickles" / f"{name}.pickle"
    script = f"import pickle; print(*pickle.load(open({str(path)!r}, 'rb')))"
    assert run_python("-c", script).stdout == " ".join(map(str, unpickled(name))) + "\n"
