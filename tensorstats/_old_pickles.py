"""Lets pickles of release 0.1.0 load. They name its private modules, which have since moved."""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_HELD_ONLY_PUBLIC_NAMES = (
    *("calibration", "cast_report", "comparison", "config", "describe", "device_array"),
    *("devices", "histogram", "quantiles", "quantized_mean", "ranges", "stats"),
)
_MOVED = {f"tensorstats._{name}": "." for name in _HELD_ONLY_PUBLIC_NAMES} | {
    "tensorstats._activations.finding": "._activations.findings.finding",
    "tensorstats._activations.hooks": "._activations.capture.hooks",
    "tensorstats.testing._conventions": ".testing._problems.conventions",
    "tensorstats.testing._discrete": ".testing._bounds.discrete",
    "tensorstats.testing._explanation": ".testing._causes.explanation",
    "tensorstats.testing._kernel": ".testing._problems.kernel",
    "tensorstats.testing._problem": ".testing._problems.problem",
    "tensorstats.testing._report": ".testing._reports.report",
    "tensorstats.testing._rounding": ".testing._bounds.rounding",
    "tensorstats.testing._rule": ".testing._bounds.rule",
    "tensorstats.testing._types": ".testing._problems.types",
    "tensorstats.testing._variance": ".testing._bounds.variance",
    "tensorstats.testing._verdict": ".testing._bounds.verdict",
}


class _MovedModules:
    """An import hook. It makes a module of an old name, which forwards to the new one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: ModuleType) -> None:
        home = importlib.import_module(_MOVED[module.__name__], "tensorstats")
        vars(module)["__getattr__"] = functools.partial(getattr, home)


sys.meta_path.insert(0, _MovedModules())
