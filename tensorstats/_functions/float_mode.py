"""Keeps NumPy's arithmetic clear of the caller's rounding direction and flush-to-zero mode."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tensorstats import _tensorstats

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def in_default_float_mode(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @functools.wraps(function)
    def wrapper(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        return _tensorstats.call_in_default_float_mode(
            functools.partial(function, *arguments, **keywords)
        )

    return wrapper
