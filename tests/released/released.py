"""What release 0.1.0 offers and stores. Run under that release, this writes its fixtures."""

import hashlib
import inspect
import json
import pickle
import re
import subprocess
import sys
import warnings
from collections.abc import Mapping
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import tensorstats as ts
from tensorstats import testing

FOLDER = Path(__file__).parents[1] / "fixtures" / "release_0_1_0"
X = (np.arange(-60, 60, dtype=np.float32).reshape(5, 6, 4) / 8) ** 3
TYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
]
COMMANDS = ["tensorstats", "tensorstats.testing export", "tensorstats.testing check"]
EXPORTS = {
    "argmax": ["--only", "ties-n3-rows", "ties=any"],
    "minmax": ["--only", "random-n3-rows", "dtypes=int8"],
    "arange": ["--only", "steps-quarters"],
}
PROTOCOLS = {
    *("__add__", "__radd__", "__array__", "__bool__", "__enter__", "__exit__"),
    *("__getitem__", "__iter__", "__len__", "_repr_html_"),
}


def public():
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (ts, testing)
        for name in module.__all__
    }


def parameters(function):
    """The name, kind and default of each."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]


def attributes(kind):
    names = {*dir(kind), *getattr(kind, "__annotations__", ())}
    return sorted(name for name in names if name in PROTOCOLS or not name.startswith("_"))


def released_attributes(kind):
    """Without those that a class has gained since the release."""
    prefix = f"{kind.__module__}.{kind.__qualname__}"
    path = FOLDER / "signatures.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    is_listed = known.get(prefix) is not None  # an exception's are not
    return [key for key in attributes(kind) if not is_listed or f"{prefix}.{key}" in known]


def signatures():
    """The parameters of each function, class and method, and None for any other attribute."""
    found = {}
    for name, value in public().items():
        if isinstance(value, type) and issubclass(value, Exception):
            found[name] = None
            continue
        found[name] = parameters(value)
        for key in attributes(value) if isinstance(value, type) else ():
            member = getattr(value, key, None)
            is_method = callable(member) and not key.startswith("_")
            found[f"{name}.{key}"] = parameters(member) if is_method else None
    return found


def flags(command):
    usage = subprocess.check_output([sys.executable, "-P", "-m", *command.split(), "-h"], text=True)
    return sorted(re.findall(r"(?:^  |, )(--?[a-z][\w-]*)", usage, re.M))


def contents(value):
    """All that a user can read from a value, as JSON."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)} {hashlib.sha1(value.tobytes()).hexdigest()[:12]}"
    if isinstance(value, list | tuple):
        return list(map(contents, value))
    if isinstance(value, ts.DeviceArray):
        return [value.device, contents(np.asarray(value))]
    if isinstance(value, ts.Accumulator):
        quantiles = value.quantile([0.1, 0.5]) if value.distribution else None
        return contents([repr(value), value.stats(), quantiles])
    if isinstance(value, ts.Run):
        stats = [[value.stats(name), value.stats(name, 0)] for name in value.names()]
        return contents([value.names(), stats, value.findings(), value.notes(), value.unmasked()])
    found = {}
    if isinstance(value, Mapping):
        found["items"] = contents(list(value.items()))
    if type(value) in public().values() or isinstance(value, testing.Conventions):
        members = ((key, getattr(value, key)) for key in released_attributes(type(value)))
        found |= {key: contents(member) for key, member in members if not callable(member)}
    return found or repr(value)


def digest(value):
    return hashlib.sha1(json.dumps(contents(value), sort_keys=True).encode()).hexdigest()[:12]


def accumulators():
    made = {"empty": ts.Accumulator(1, True)}
    for dtype, axis, distribution in product(TYPES, (None, -1), (False, True)):
        made[f"{dtype} {axis} {distribution}"] = accumulator = ts.Accumulator(axis, distribution)
        values = np.arange(120).reshape(30, 4) * 7 % 97
        accumulator.update((values / 8 - 5 if "float" in dtype else values).astype(dtype))
    return made


def model():
    import torch

    layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
    layers.load_state_dict({"0.weight": torch.eye(4), "0.bias": torch.zeros(4)})
    return layers


def watched_run():
    """It has a NaN and a note of every kind that a file can hold."""
    import torch

    class Odd(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers, self.unused = model(), torch.nn.Tanh()
            self.scripted = torch.jit.script(torch.nn.ReLU())
            self.compiled = torch.compile(torch.nn.Sequential(torch.nn.Tanh()))

        def forward(self, x):
            y = self.layers(x)
            return y.log(), y[0], torch.complex(y, y)

    with warnings.catch_warnings(action="ignore"):
        odd = Odd()
        with ts.watch(odd, channel_axis=-1, gradients=True) as run, run.masked([1, 1, 1, 1, 0]):
            odd(torch.tensor(X))
            run.step()
            odd(torch.tensor(X) * torch.inf)
    return run


def report(kernel, op, dtype="float32", **keywords):
    """Cut down to its smallest failure and weakness."""
    found = testing.check(kernel, op, dtype, **keywords)
    for findings in (found.failures, found.weaknesses):
        findings.sort(key=lambda each: ("raised" in each.cause, len(pickle.dumps(each))))
        del findings[1:]
    del found.passed[3:], found.left_out[3:]
    return found


def results():
    """An instance of each public class that can be pickled, and of each kind of rule inside."""
    import torch

    run = ts.Run()
    run.record("x", [1, np.nan])
    small = {case.id: case for case in testing.cases("sum", conventions="jax")}
    comparison = ts.compare_models(model().bfloat16(), model(), torch.tensor(X))
    return {
        "Accumulator": accumulators()["float16 -1 True"],
        "Calibration": [ts.calibrate(X), ts.calibrate(X, "float8_e4m3fn", channel_axis=1)],
        "CastReport": ts.cast_report(X, "int8", channel_axis=0),
        "Comparison": [ts.compare(X.astype("f2"), X), ts.compare(X.astype("f2"), X, 0)],
        "Description": ts.describe({"x": X, "text": "none"}),
        "Device": ts.Device("vulkan:0", "a card", "discrete"),
        "DeviceArray": ts.to_device(X[0]),
        "DeviceError": ts.DeviceError("lost"),
        "Finding": run.findings(),
        "LayerError": comparison["0"],
        "ModelComparison": comparison,
        "Stats": [ts.stats(X), ts.stats(X, (0, 1))],
        "TensorSummary": ts.describe(X)[""],
        "testing.Case": small["sum-float32-random-n3-rows"],
        "testing.Conventions": [testing.Conventions(ties="last"), testing.Conventions.of("jax")],
        "testing.Finding": report(ts.median, "sum").failures[0],
        "testing.InconclusiveWarning": testing.InconclusiveWarning("wide"),
        "testing.Report": [
            *(report(np.ptp, op) for op in ("mean", "sumsq", "prod", "norm", "max", "minmax")),
            *(report(np.argmin, op) for op in ("argmax", "count_nonzero")),
            report(np.var, "var", ddof=1),
            report(np.ptp, "norm", ord=np.inf),
            report(np.ptp, "sum", "int8"),
            report(np.arange, "arange", accumulate="float64"),
            report(partial(ts.arange, scale=2), "arange", "int8"),
        ],
        "testing.WeaknessWarning": testing.WeaknessWarning("weak"),
    }


def main():
    from tensorstats.testing.__main__ import main as oracle

    (FOLDER / "pickles").mkdir(parents=True)
    watched = model()
    with warnings.catch_warnings(action="ignore"), ts.watch(watched):
        (FOLDER / "pickles" / "watched_model.pickle").write_bytes(pickle.dumps(watched))
    (FOLDER / "pickles" / "public_names.pickle").write_bytes(pickle.dumps(public()))
    digests = {}
    for name, value in results().items():
        digests[name] = digest(value)  # first, so that the pickle has what is cached on use
        (FOLDER / "pickles" / f"{name}.pickle").write_bytes(pickle.dumps(value))
    stored = {name: np.frombuffer(a.to_bytes(), np.uint8) for name, a in accumulators().items()}
    np.savez_compressed(FOLDER / "accumulators.npz", **stored)
    run = watched_run()
    run.save(FOLDER / "watched.tsrun")
    for op, options in EXPORTS.items():
        oracle(["export", op, str(FOLDER / "cases" / op), *options[2:], *options[:2]])
    expected = {
        "signatures": signatures(),
        "flags": {command: flags(command) for command in COMMANDS},
        "pickles": digests,
        "accumulators": {name: digest(each) for name, each in accumulators().items()},
        "runs": {"watched": contents(ts.Run.load(FOLDER / "watched.tsrun"))},
    }
    for name, entries in expected.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(entries[key])}" for key in entries)
        (FOLDER / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
