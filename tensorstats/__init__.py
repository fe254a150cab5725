"""Exact reductions and statistics of arrays and tensors, with the same bits on every device."""

import importlib as _importlib
import typing as _typing

try:
    from tensorstats._tensorstats import (
        DeviceError,
        absmax,
        argmax,
        argmin,
        count_nonzero,
        cumsum,
        matmul,
        max,
        mean,
        min,
        minmax,
        nanargmax,
        nanargmin,
        nanmax,
        nanmean,
        nanmin,
        nanprod,
        nanstd,
        nansum,
        nanvar,
        norm,
        prod,
        std,
        sum,
        sumsq,
        var,
        vecdot,
    )
except ModuleNotFoundError as error:
    if error.name != "tensorstats._tensorstats":
        raise
    raise ImportError(
        f"tensorstats was imported from {__path__[0]}, a source folder with no compiled extension. "
        "Start Python in another folder (or with -P) to get the installed copy, "
        "or build this one in place with `pip install -e .`"
    ) from None

from tensorstats import _old_pickles as _old_pickles
from tensorstats import _public
from tensorstats._functions.accumulator import Accumulator
from tensorstats._functions.comparison import Comparison, compare
from tensorstats._functions.config import __version__ as __version__
from tensorstats._functions.config import get_num_threads, set_num_threads, show_config
from tensorstats._functions.histogram import histogram
from tensorstats._functions.quantiles import median, nanquantile, quantile
from tensorstats._functions.quantized_mean import quantized_mean
from tensorstats._functions.ranges import arange, arange_length
from tensorstats._functions.stats import Stats, stats
from tensorstats._inputs import arguments as _arguments  # noqa: F401 (registers the adapter)
from tensorstats._inputs.device_array import DeviceArray, to_device
from tensorstats._inputs.devices import Device, devices

if _typing.TYPE_CHECKING:
    from tensorstats._activations.compare_models import compare_models
    from tensorstats._activations.comparison import ModelComparison
    from tensorstats._activations.findings.finding import Finding
    from tensorstats._activations.run import Run, watch
    from tensorstats._activations.sensitivities import LayerSensitivity, Sensitivity
    from tensorstats._activations.sensitivity import sensitivity
    from tensorstats._activations.store.peaks import Peak
    from tensorstats._checkpoints.describe import Description, TensorSummary, describe
    from tensorstats._checkpoints.diff import Diff, diff
    from tensorstats._checkpoints.layer_error import LayerError
    from tensorstats._quantization.calibration import Calibration, calibrate
    from tensorstats._quantization.cast_report import CastReport, cast_report
    from tensorstats._quantization.fake_quantize import fake_quantize

__all__ = [
    "Accumulator",
    "Calibration",
    "CastReport",
    "Comparison",
    "Description",
    "Device",
    "DeviceArray",
    "DeviceError",
    "Diff",
    "Finding",
    "LayerError",
    "LayerSensitivity",
    "ModelComparison",
    "Peak",
    "Run",
    "Sensitivity",
    "Stats",
    "TensorSummary",
    "absmax",
    "arange",
    "arange_length",
    "argmax",
    "argmin",
    "calibrate",
    "cast_report",
    "compare",
    "compare_models",
    "count_nonzero",
    "cumsum",
    "describe",
    "devices",
    "diff",
    "fake_quantize",
    "get_num_threads",
    "histogram",
    "matmul",
    "max",
    "mean",
    "median",
    "min",
    "minmax",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "norm",
    "prod",
    "quantile",
    "quantized_mean",
    "sensitivity",
    "set_num_threads",
    "show_config",
    "stats",
    "std",
    "sum",
    "sumsq",
    "to_device",
    "var",
    "vecdot",
    "watch",
]

for _name in globals().keys() & __all__:
    _public.public(globals()[_name])

# These load on first use, which keeps the import quick.
_LAZY = {
    "_activations.compare_models": ["compare_models"],
    "_activations.comparison": ["ModelComparison"],
    "_activations.findings.finding": ["Finding"],
    "_activations.run": ["Run", "watch"],
    "_activations.sensitivities": ["LayerSensitivity", "Sensitivity"],
    "_activations.sensitivity": ["sensitivity"],
    "_activations.store.peaks": ["Peak"],
    "_checkpoints.describe": ["Description", "TensorSummary", "describe"],
    "_checkpoints.diff": ["Diff", "diff"],
    "_checkpoints.layer_error": ["LayerError"],
    "_quantization.calibration": ["Calibration", "calibrate"],
    "_quantization.cast_report": ["CastReport", "cast_report"],
    "_quantization.fake_quantize": ["fake_quantize"],
}

if not _typing.TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(_importlib.import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
