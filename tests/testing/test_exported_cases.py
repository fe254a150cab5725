"""`python -m tensorstats.testing`, as a test suite in another language would use it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from checks import run_python

import tensorstats as ts
from tensorstats.testing.__main__ import main

VERSION_1 = Path(__file__).parents[1] / "fixtures/oracle_cases_v1"


def entries(folder):
    """Each entry of the index with its arrays, read without the package."""
    for entry in json.loads((folder / "index.json").read_text())["cases"]:
        yield entry, {name: np.load(folder / file) for name, file in entry["files"].items()}


def solve(entry, arrays, **changes):
    kernel = ("accumulate", "order", "flush_denormals", "conventions")
    args = {
        name: value for name, value in entry["keywords"].items() if name not in kernel
    } | changes
    if entry["op"] == "arange":
        return ts.arange(**args)
    args = {name: float(value) if value == "inf" else value for name, value in args.items()}
    x = arrays["x"].view(entry["dtype"])
    if "memory" in arrays:
        strides = [stride * x.itemsize for stride in entry["strides"]]
        x = np.ndarray(
            entry["shape"], x.dtype, arrays["memory"], entry["offset"] * x.itemsize, strides
        )
    return np.asarray(getattr(ts, entry["op"])(x, tuple(entry["axes"]), **args))


def write_results(cases, results, **changes):
    results.mkdir(exist_ok=True)
    for entry, arrays in entries(cases):
        solve(entry, arrays, **changes).tofile(results / f"{entry['id']}.bin")


@pytest.mark.parametrize(
    "arguments",
    [
        "var dtypes=bfloat16 ddof=1 order=tree",
        "norm ord=inf",
        "minmax dtypes=int8,float8_e5m2 initial=3,4 signed_zeros=ordered",
        "argmax ties=any",
        "arange dtypes=float32,uint64 seed=2",
    ],
)
def test_the_files_alone_judge_a_result_as_the_command_does(arguments, tmp_path, capfd):
    op, *keywords = arguments.split()
    cases, results = tmp_path / "cases", tmp_path / "results"
    assert main(["export", op, str(cases), "--only", r"^(?!.*\d{4})", *keywords]) == 0
    for entry, arrays in entries(cases):
        y = solve(entry, arrays)
        assert (y.dtype, list(y.shape)) == (entry["result_dtype"], entry["result_shape"])
        if op == "argmax":
            assert np.take_along_axis(arrays["allowed"], y[..., None], -1).all()
        else:
            y = y.astype(arrays["lo"].dtype)
            assert np.all((arrays["lo"] <= y) & (y <= arrays["hi"]) | (y != y) & arrays["nan"])
    write_results(cases, results)
    assert main(["check", str(cases), str(results)]) == 0
    assert f"{op}: 0 failed, 0 weak" in capfd.readouterr().out


def test_every_file_is_in_c_order(tmp_path):
    assert main(["export", "sum", str(tmp_path), "only=strides|n3{1,2}-columns"]) == 0
    assert not [path for path in tmp_path.glob("*.npy") if np.isfortran(np.load(path))]


def test_the_command_says_how_to_see_every_finding(tmp_path, capfd):
    cases, results = tmp_path / "cases", tmp_path / "results"
    assert main(["export", "var", str(cases), "--only", "random-n33-(rows|columns)"]) == 0
    write_results(cases, results, ddof=1)
    for flags, count in ([], 1), (["--all"], 2):
        assert main(["check", str(cases), str(results), *flags]) == 1
        printed = capfd.readouterr().out
        assert (printed.count("likely cause"), "Add --all" in printed) == (count, not flags)


def test_version_1_can_still_be_checked(tmp_path):
    command = ["-m", "tensorstats.testing", "check", VERSION_1, tmp_path]
    write_results(VERSION_1, tmp_path)
    assert "0 failed, 0 weak, 2 passed" in run_python(*command).stdout
    write_results(VERSION_1, tmp_path, ddof=0)
    result = run_python(*command, check=False)
    assert (result.returncode, "ddof=0" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda path, y: np.save(path, y), "0 failed"),
        (lambda path, y: np.save(path, y.view("u2").astype(">u2")), "0 failed"),
        (lambda path, y: np.save(path, y.astype(">f8")), "0 failed"),
        (lambda path, y: np.save(path, y[..., None]), "actual has shape"),
        (lambda path, y: np.save(path, y.astype(object)), "allow_pickle"),
        (lambda path, y: path.write_bytes(b""), "cannot be read"),
        (lambda path, y: path.with_suffix(".bin").write_bytes(b"x"), "has 1 bytes"),
        (lambda path, y: None, "exactly one of"),
    ],
)
def test_results_as_users_save_them(save, message, tmp_path, capfd):
    for entry, arrays in entries(VERSION_1):
        save(tmp_path / f"{entry['id']}.npy", solve(entry, arrays))
    assert main(["check", str(VERSION_1), str(tmp_path)]) == (message != "0 failed")
    assert message in capfd.readouterr().out


def assert_refused(arguments, message, capfd):
    with pytest.raises(SystemExit, match="2"):
        main(list(map(str, arguments)))
    assert message in capfd.readouterr().err


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ('{"version": 2}', "version 2"),
        ('{"version": 1, "cases": []}', "no case"),
        ('{"version": 1, "cases": [{}]}', "lacks 'keywords'"),
        (VERSION_1.joinpath("index.json").read_text().replace("var-", "../"), "plain name"),
        ("[" * 10**5, "not a usable index"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_index_is_named(index, message, tmp_path, capfd):
    (tmp_path / "index.json").write_text(index)
    assert_refused(["check", tmp_path, tmp_path], message, capfd)


def test_a_refused_export_writes_nothing(tmp_path, capfd):
    folder = tmp_path / "cases"
    assert_refused(["export", "sum", folder, "ddof=1"], "no keyword 'ddof'", capfd)
    assert_refused(["export", "sum", folder, "float16"], "NAME=VALUE", capfd)
    assert_refused(["export", "sum", folder, "--only", "nothing"], "matches none", capfd)
    assert_refused(["export", "sum", folder, "shapes=8by3"], "not like 8x100", capfd)
    assert not folder.exists()
    shutil.copytree(VERSION_1, folder)
    assert_refused(["export", "sum", folder], "not empty", capfd)
    assert len(list(folder.iterdir())) == len(list(VERSION_1.iterdir()))
