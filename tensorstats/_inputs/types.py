"""Facts about the element types, whose one list is the table in csrc/core/types.h."""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensorstats import _tensorstats
from tensorstats._inputs.tensors import dtype_name

DType: TypeAlias = np.dtype[Any]
Reals: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.int64]

# A result's fields are int and float, or else Counts and Reals.
if TYPE_CHECKING:
    import typing_extensions  # which type checkers provide; defaults came with Python 3.13

    Count = typing_extensions.TypeVar("Count", default=Any)
    Value = typing_extensions.TypeVar("Value", default=Any)
else:
    Count, Value = TypeVar("Count"), TypeVar("Value")

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
TYPES: tuple[DType, ...] = tuple(map(np.dtype, _tensorstats.DTYPE_NAMES))
_WIDENED = dict(zip(TYPES, map(np.dtype, _tensorstats.WIDENED_NAMES), strict=True))


def widened(dtype: DType) -> DType:
    """The type that device memory holds. It differs for the types that no kernel is built for."""
    return _WIDENED.get(dtype, dtype)


def is_float(dtype: DType) -> bool:
    return widened(dtype).kind not in "biu"  # ml_dtypes' types have the kind "V" or "f"


def float_info(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def limits(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest finite value, as Python numbers."""
    if is_float(dtype):
        return float(float_info(dtype).min), float(float_info(dtype).max)
    if dtype == np.bool:
        return 0, 1
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return info.min, info.max


def check_unscaled(dtype: Any) -> Any:
    """Refuses a calibration or an observer, of which NumPy would take only the `.dtype`."""
    if hasattr(dtype, "scale") or hasattr(dtype, "calculate_qparams"):
        raise TypeError(f"the scale of this {type(dtype).__name__} would be ignored; pass a type")
    return dtype


def choose_name(dtype: Any, names: tuple[str, ...]) -> str:
    """The name that a string, a NumPy type or a PyTorch type stands for, if it is among these."""
    name = dtype_name(check_unscaled(dtype))
    name = name.lower() if isinstance(name, str) else np.dtype(name).name  # type: ignore[call-overload]
    if name not in names:
        raise TypeError(f"dtype must be one of {', '.join(names)}, not {name!r}")
    return str(name)
