"""Cases and results as files, for kernels in other languages. docs/formats.md has the format."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tensorstats._inputs.types import DType, is_float
from tensorstats.testing._bounds.discrete import Position
from tensorstats.testing._bounds.verdict import exported, rule_for, shaped
from tensorstats.testing._cases.case import Case
from tensorstats.testing._cases.layout import laid_out
from tensorstats.testing._causes.explanation import Explanation
from tensorstats.testing._problems.arguments import kernel_keywords, make_problem
from tensorstats.testing._problems.composite import SIGNATURES, Composite
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array
from tensorstats.testing._reports.report import Report, outcome

VERSION = 1
INDEX = "index.json"


def _is_foreign(dtype: DType) -> bool:
    """Whether .npy has no name for the type, so that its bits are stored as unsigned integers."""
    return is_float(dtype) and not issubclass(dtype.type, np.floating)


def _as_type(stored: Array, dtype: DType) -> Array:
    are_bits = (
        _is_foreign(dtype) and stored.dtype.kind in "uV" and stored.itemsize == dtype.itemsize
    )
    return stored.astype(stored.dtype.newbyteorder("=")).view(dtype) if are_bits else stored


@np.errstate(all="ignore")
def _arrays(case: Case) -> dict[str, Array]:
    problem = case._problem
    rules = [rule_for(part) for part in problem.parts()]
    arrays = problem.named_inputs
    arrays["exact"] = shaped(problem, [rule.exact for rule in rules])
    if isinstance(rules[0], Position):
        return arrays | {"allowed": rules[0].choices.reshape(*problem.shape, problem.length)}
    return arrays | exported(problem)


def _keywords(problem: Problem) -> dict[str, Any]:
    """As JSON, which has no infinity: a number that is not finite is a string."""
    kernel = asdict(problem.kernel)
    described = {name: kernel[name] for name in kernel_keywords(problem.op)}

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(plain, value))
        is_endless = isinstance(value, float) and not math.isfinite(value)
        return str(value) if is_endless or isinstance(value, np.dtype) else value

    return {name: plain(value) for name, value in (described | problem.args).items()}


def _entry(case: Case, folder: Path) -> dict[str, Any]:
    problem, arrays = case._problem, _arrays(case)
    entry = {"id": case.id, "family": case.family, "op": problem.op, "dtype": problem.x.dtype.name}
    layout: dict[str, Any] = {}
    if isinstance(problem, Composite):
        layout["inputs"] = [
            {"name": name, "dtype": x.dtype.name, "shape": x.shape}
            for name, x in problem.named_inputs.items()
        ]
    elif case.x is not None:
        layout = {"shape": case.x.shape, "axes": problem.axes}
        if not case.x.flags.c_contiguous:
            _, arrays["memory"], offset = laid_out(case.x, case.x.strides)
            size = case.x.itemsize
            layout |= {"offset": offset // size, "strides": [s // size for s in case.x.strides]}
    files = {name: f"{case.id}.{name}.npy" for name in arrays}
    for name, array in arrays.items():
        stored = array.view(f"u{array.itemsize}") if _is_foreign(array.dtype) else array
        np.save(folder / files[name], np.asarray(stored, order="C"))
    result = {"result_dtype": problem.result.name, "result_shape": arrays["exact"].shape}
    return entry | layout | result | {"keywords": _keywords(problem), "files": files}


def export(cases: Iterable[Case], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty; name a new folder")
    entries = ",\n".join(json.dumps(_entry(case, folder), allow_nan=False) for case in cases)
    # Written last, so that a folder with an index is complete. A case is one line, for grep and C.
    (folder / INDEX).write_text(f'{{"version": {VERSION}, "cases": [\n{entries}\n]}}\n')


def _case(entry: dict[str, Any], folder: Path) -> Case:
    keywords = dict(entry["keywords"])
    for name in (entry["id"], entry["family"], *entry["files"].values()):
        if not re.fullmatch(r"[\w.-]+", name):  # they become paths, and are printed
            raise ValueError(f"{name!r} is not a plain name")
    for name in keywords.keys() & {"ord", "initial"}:
        numbers = [
            float(v) if isinstance(v, str) else v for v in np.array(keywords[name], object).flat
        ]
        keywords[name] = numbers[0] if len(numbers) == 1 else tuple(numbers)
    if entry["op"] in SIGNATURES:
        first, *others = inputs = tuple(
            _as_type(np.load(folder / entry["files"][x["name"]]), np.dtype(x["dtype"]))
            for x in entry["inputs"]
        )
        names, problem = (
            (entry["id"], entry["family"]),
            make_problem(entry["op"], inputs, None, keywords),
        )
        return Case(
            *names, first, None, {}, _keywords=keywords, _problem=problem, _others=(*others,)
        )
    x = axis = None
    if entry["op"] != "arange":
        x = _as_type(np.load(folder / entry["files"]["x"]), np.dtype(entry["dtype"]))
        axis = tuple(entry["axes"])
    problem = make_problem(entry["op"], x, axis, keywords)
    return Case(entry["id"], entry["family"], x, axis, {}, _keywords=keywords, _problem=problem)


def _read_cases(folder: Path) -> list[Case]:
    path = folder / INDEX
    try:
        index = json.loads(path.read_bytes())
        if index["version"] != VERSION:
            raise ValueError(f"it has version {index['version']}, and this reads {VERSION}")
        if not index["cases"]:
            raise ValueError("it lists no case")
        return [_case(entry, folder) for entry in index["cases"]]
    except (KeyError, TypeError, ValueError, EOFError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a usable index of cases: {problem}") from None


def _read_result(case: Case, folder: Path) -> Array:
    problem = case._problem
    npy, raw = folder / f"{case.id}.npy", folder / f"{case.id}.bin"
    if npy.exists() == raw.exists():
        raise ValueError(f"there must be exactly one of {npy} and {raw.name}")
    if npy.exists():
        return _as_type(np.load(npy), problem.result)
    shape = (2,) * (problem.op == "minmax") + problem.shape
    size, needed = raw.stat().st_size, math.prod(shape) * problem.result.itemsize
    if size != needed:
        raise ValueError(f"{raw} has {size} bytes, but {problem.result}{list(shape)} has {needed}")
    return np.fromfile(raw, problem.result).reshape(shape)


def check_results(case_folder: Path, result_folder: Path) -> Report:
    cases = _read_cases(case_folder)
    if not result_folder.is_dir():
        raise NotADirectoryError(f"{result_folder} is not a folder")
    report = Report(cases[0]._problem.op)
    for case in cases:
        try:
            actual = _read_result(case, result_folder)
        except (OSError, ValueError, EOFError) as error:
            report._add(case, Explanation(f"its result cannot be read\n  {error}", str(error)))
        else:
            report._add(case, outcome(case._problem, lambda: actual))  # noqa: B023
    return report
