"""The families of test inputs. Each yields a name, an array and an axis."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tensorstats.testing._cases.values import Values, boundaries
from tensorstats.testing._problems.problem import POSITIONS
from tensorstats.testing._problems.types import Array, Axis, format_of, limits_of

Inputs = Iterator[tuple[str, Array, Axis]]

# Around the widths of vectors, of workgroups, and of 16-bit counters.
_LENGTHS = (
    *(1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65),
    *(127, 128, 129, 255, 256, 257, 513, 1000, 1023, 1024, 1025, 4097),
    *(32769, 65535, 65536, 65537),
)
_FEW_LENGTHS = (3, 33, 257, 4097)
_LONG = 70001
_PLACES = ("tail", "head", "middle")  # the first boundaries


def _rows_and_columns(name: str, x: Array) -> Inputs:
    yield f"{name}-rows", x.copy(), 1
    yield f"{name}-columns", x.T.copy(), 0


def probes(values: Values) -> Inputs:
    for n in _LENGTHS:
        x = values.probe(n)
        yield f"n{n}", x[0].copy(), None
        if n in _FEW_LENGTHS:
            yield from _rows_and_columns(f"n{n}", x)
        else:
            yield f"n{n}-rows", x, 1
    yield from _rows_and_columns(f"n{_LONG}", values.probe(_LONG))
    for n in (*_FEW_LENGTHS, _LONG):
        rows = values.marked(n, [[place] for place in boundaries(n)[:3]])
        for place, row in zip(_PLACES, rows[-3:], strict=True):
            yield f"n{n}-{place}", row.copy(), None
    yield f"{_LONG}-outputs", values.ordinary((_LONG, 3)), 1


def random(values: Values) -> Inputs:
    for n in (1, 2, *_FEW_LENGTHS):
        yield from _rows_and_columns(f"n{n}", values.ordinary((16, n)))
    for n in (33, 4097):
        sizes = values.of_one_sign((16, n))
        for name, sign in values.sides.items():
            yield f"n{n}-{name}", sizes if sign > 0 else -sizes, 1


def constants(values: Values) -> Inputs:
    for n in (3, 4097, _LONG):
        x = values.constant((3, n))
        yield f"n{n}", x[0].copy(), None
        yield from _rows_and_columns(f"n{n}", x)


def _planted(values: Values, n: int, special: float) -> Array:
    """A row for each boundary, with the special value there, and a last row without."""
    places = boundaries(n)
    x = values.ordinary((len(places) + 1, n))
    x[range(len(places)), places] = special
    return x


def nans(values: Values) -> Inputs:
    for n in _FEW_LENGTHS:
        x = _planted(values, n, math.nan)
        yield from _rows_and_columns(f"n{n}", x)
        for place, row in zip(_PLACES, x, strict=False):
            yield f"n{n}-{place}", row.copy(), None
    yield "negative", _planted(values, 33, -math.nan), 1
    several = values.ordinary((16, 33))
    several[:, 1:][values.rng.random((16, 32)) < 0.2] = math.nan
    yield "several", several, 1
    yield "only", np.full(33, math.nan, values.dtype), None


def infinities(values: Values) -> Inputs:
    for name, infinity in (("positive", math.inf), ("negative", -math.inf)):
        yield name, _planted(values, 33, infinity), 1
        yield f"only-{name}", np.full(33, infinity, values.dtype), None
    both = values.ordinary((33,))
    both[[5, 20]] = math.inf, -math.inf
    yield "both", both, None


def zeros(values: Values) -> Inputs:
    yield "only", np.zeros(33, values.dtype), None
    yield "among-others", _planted(values, 33, 0), 1
    if values.is_float:
        for n in (2, 33):
            one_negative = np.where(np.eye(n), -0.0, 0.0)
            yield f"n{n}-signed", values.cast(np.concatenate([one_negative, -one_negative])), 1
        yield "only-negative", values.cast(np.full(33, -0.0)), None


def ties(values: Values) -> Inputs:
    for n in _FEW_LENGTHS:
        places = boundaries(n)
        pairs = [[a, b] for a, b in zip(places, np.roll(places, 1), strict=True)]
        x = values.marked(n, pairs)
        yield f"n{n}", x[1].copy(), None
        yield from _rows_and_columns(f"n{n}", x)


def offsets(values: Values) -> Inputs:
    for name, offset in values.offsets.items():
        for n in (3, 33):
            yield f"{name}-n{n}", values.around((16, n), offset), 1


def scales(values: Values) -> Inputs:
    form, rng = format_of(values.dtype), values.rng
    for name, size in values.scales.items():
        for n in (3, 33):
            yield f"{name}-n{n}", values.scaled((16, n), size), 1
    wide = np.exp(rng.uniform(-1, 1, (16, 3)) * math.log(form.largest) / 4)
    yield "mixed", values.cast(wide * values.signs((16, 3))), 1
    there_and_back = np.array([form.largest / 4] * 2 + [4 / form.largest] * 2)
    yield "there-and-back", values.cast([there_and_back, there_and_back[::-1]]), 1


def limits(values: Values) -> Inputs:
    """Integers that a narrower integer or a float cannot hold."""
    least, most = limits_of(values.dtype)
    for n in (1, 3, 257, _LONG):
        yield f"greatest-n{n}", np.full(n, most, values.dtype), None
        yield f"least-n{n}", np.full(n, least, values.dtype), None
    yield "least-among-others", _planted(values, 33, least), 1
    yield "neighbours", most - values.rng.integers(0, 4, (16, 3), values.dtype), 1
    for n in (1, 3, 33):
        yield f"any-n{n}", values.any_integers((16, n)), 1


def empty(values: Values) -> Inputs:
    yield "no-outputs", np.zeros((0, 3), values.dtype), 1
    if values.problem.args.get("ord") != math.inf:  # 0 in some libraries, an error in others
        yield "vector", np.zeros(0, values.dtype), None
        yield from _rows_and_columns("no-elements", np.zeros((3, 0), values.dtype))


def strides(values: Values) -> Inputs:
    views: dict[str, Callable[[Array], Array]] = {
        "every-third": lambda x: x[:, ::3],
        "padded": lambda x: x[:, :33],
        "unaligned": lambda x: x.reshape(-1)[1 : 1 + 33 * 33].reshape(33, 33),
        "transposed": lambda x: x[:, :33].copy().T,
        "broadcast": lambda x: np.ndarray((33, 33), x.dtype, x, strides=(0, x.itemsize)),
    }
    if values.problem.conventions.negative_strides:
        views["reversed"] = lambda x: x[::-1, 32::-1]
    for name, view in views.items():
        for axis in (0, 1, None):
            yield f"{name}-{_axis_name(axis)}", view(values.ordinary((33, 99), 33 * 33)), axis
    yield "vector", values.ordinary((33, 3), 33)[:, 1], None


def _axis_name(axis: Axis) -> str:
    if isinstance(axis, tuple):
        return "axes" + "".join(map(str, axis)) if axis else "no-axes"
    return "all" if axis is None else f"axis{axis}"


def axes(values: Values) -> Inputs:
    several: list[Axis] = [] if values.op in POSITIONS else [(0, 1), (0, 2), (2, 1), (0, 1, 2)]
    if several and values.problem.conventions.empty_axes == "none":
        several.append(())
    for axis in (0, 1, 2, -1, None, *several):
        yield f"3x5x7-{_axis_name(axis)}", values.ordinary((3, 5, 7), 105), axis
    for axis in (0, 1, 2):
        yield f"4x4x4-{_axis_name(axis)}", values.ordinary((4, 4, 4)), axis
    for axis in (1, -3, *several[1:2]):
        yield f"2x1x3x1x5-{_axis_name(axis)}", values.ordinary((2, 1, 3, 1, 5)), axis
    yield "scalar", values.ordinary((), 1), None


def families(values: Values) -> list[Callable[[Values], Inputs]]:
    chosen: list[Callable[[Values], Inputs]]
    chosen = [probes, random, constants, zeros, empty, strides, axes]
    if values.compares:
        chosen.append(ties)
    if values.dtype == np.bool:
        return chosen
    if values.op != "prod":
        chosen.append(offsets)
    if not values.is_float:
        return [*chosen, limits]
    return [*chosen, nans, scales, *([infinities] * format_of(values.dtype).has_infinity)]
