"""`cases`: the seeded inputs of one operation, fitted to a kernel."""

import contextlib
import operator
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorstats._inputs.types import DType
from tensorstats.testing._assertions import InconclusiveWarning
from tensorstats.testing._cases import selection, shaped
from tensorstats.testing._cases.case import Case, Usability, usability, with_inputs
from tensorstats.testing._cases.designs import designed, template_of
from tensorstats.testing._cases.inputs import families
from tensorstats.testing._cases.ranges import ranges
from tensorstats.testing._cases.selection import Converter
from tensorstats.testing._cases.values import Values
from tensorstats.testing._problems.arguments import check_names, make_problem
from tensorstats.testing._problems.composite import SIGNATURES
from tensorstats.testing._problems.types import Array, Axis, as_dtype


class Suite:
    """Checks the arguments of `cases`. Iterated, it makes one case at a time."""

    def __init__(
        self, op: str, dtypes: Any, seed: int, shapes: Any, only: Any, as_: Any, keywords: Any
    ) -> None:
        check_names(op, keywords)
        if isinstance(seed, bool) or not hasattr(seed, "__index__") or operator.index(seed) < 0:
            raise ValueError(f"seed is {seed!r}, not an integer of at least 0")
        given = dtypes if isinstance(dtypes, tuple | list) else [dtypes]
        if not given:
            raise ValueError("dtypes is empty, so nothing would be tested")
        self.op, self.seed, self.keywords = op, seed, keywords
        self.dtypes = list(dict.fromkeys(as_dtype("dtypes", name) for name in given))
        self.shapes, self.only = selection.as_shapes(op, shapes), selection.as_pattern(only)
        self.as_ = selection.as_converter(as_)
        if self.as_ in ("torch", "jax") and keywords.get("conventions") is None:
            self.keywords = keywords | {"conventions": self.as_}
        self._ids: list[str] = []
        self._made: Counter[DType] = Counter()
        self._left_out: Counter[DType] = Counter()

    def _wanted(self, dtype: DType, name: str) -> str | None:
        """The id, if `only` matches it."""
        self._ids.append(full := f"{self.op}-{dtype}-{name}")
        return full if self.only.search(full) else None

    def _ranges(self, dtype: DType) -> Iterator[Case]:
        if self.keywords.get("dtype") is not None:
            raise TypeError("dtype contradicts dtypes, which names the types of the ranges")
        typed = self.keywords | {"dtype": dtype.name}

        def case(name: str, args: dict[str, Any]) -> Iterator[Case]:
            problem = make_problem("arange", None, None, args | typed)
            if full := self._wanted(dtype, name):
                family = name.partition("-")[0]
                yield Case(full, family, None, None, args, _keywords=args | typed, _problem=problem)

        if typed.keys() & {"start", "stop", "step"}:
            yield from case("given", {})
            return
        template = make_problem("arange", None, None, typed | {"stop": 0})
        for name, start, stop, step in ranges(template, np.random.default_rng(self.seed)):
            with contextlib.suppress(ValueError):  # the template passed, so the range does not fit
                yield from case(name, {"start": start, "stop": stop, "step": step, "dtype": dtype})

    def _case(self, full: str, family: str, inputs: tuple[Array, ...], axis: Axis = None) -> Case:
        x = inputs if self.op in SIGNATURES else inputs[0]
        problem = make_problem(self.op, x, axis, self.keywords)
        case = Case(full, family, None, axis, {}, _keywords=self.keywords, _problem=problem)
        return with_inputs(case, inputs, self.as_)

    def _reductions(self, dtype: DType) -> Iterator[Case]:
        if self.keywords.get("where") is not None:
            raise TypeError("where cannot fit the shapes of all the cases; use assert_reduction")
        template = make_problem(self.op, np.zeros(1, dtype), None, self.keywords)
        values = Values(template, np.random.default_rng(self.seed))
        for family in families(values) if self.shapes is None else ():
            for name, x, axis in family(values):
                if full := self._wanted(dtype, f"{family.__name__}-{name}"):
                    yield self._case(full, family.__name__, (x,), axis)
        given = [each for (shape,) in self.shapes or () for each in shaped.of_shape(values, shape)]
        for kind, name, make, axis in given or shaped.large(values):
            if full := self._wanted(dtype, f"{kind}-{name}"):
                rng = np.random.default_rng([self.seed, zlib.crc32(full.encode())])
                yield self._case(full, kind, (make(Values(template, rng)),), axis)

    def _composites(self, dtype: DType) -> Iterator[Case]:
        template = template_of(self.op, dtype, self.keywords)
        for family, name, make in designed(template, self.seed, self.shapes):
            if full := self._wanted(dtype, f"{family}-{name}"):
                yield self._case(full, family, make())

    def __iter__(self) -> Iterator[tuple[Case, Usability]]:
        make = self._composites if self.op in SIGNATURES else self._reductions
        for dtype in self.dtypes:
            for case in (self._ranges if self.op == "arange" else make)(dtype):
                kind = usability(case)
                self._made[dtype] += 1
                self._left_out[dtype] += kind == "proves nothing"
                yield case, kind
        if not self._made:
            raise ValueError(
                f"only={self.only.pattern!r} matches none of the {len(self._ids)} cases, "
                f"which have ids like {self._ids[len(self._ids) // 2]}"
            )

    def warn_of_gaps(self) -> None:
        """After the iteration. A warning names the line that called the caller."""
        for dtype, made in self._made.items():
            if 2 * self._left_out[dtype] > made:
                message = (
                    f"most of {self.op} of {dtype} is not tested: {self._left_out[dtype]} of "
                    f"{made} cases are left out, since their bound is too wide to mean anything or "
                    "they have no answer. If true of the kernel, a wider accumulate= or "
                    "order='tree' would narrow the bounds"
                )
                warnings.warn(message, InconclusiveWarning, stacklevel=3)


def cases(
    op: str,
    dtypes: Any = ("float32",),
    *,
    seed: int = 0,
    shapes: Any = None,
    only: str | None = None,
    as_: Converter = "numpy",
    **keywords: Any,
) -> list[Case]:
    """Inputs that expose the usual faults of a kernel.

    Parameters
    ----------
    op, **keywords
        As for `assert_op`.
    dtypes : type or sequence of types
        The types of the inputs.
    seed : int
        Changes the elements, but not the ids.
    shapes : list, optional
        The shapes that the kernel takes, in place of the usual ones. For several inputs, each entry
        is a tuple of shapes. The inputs are then contiguous. A reduction goes over each axis and
        over all, in cases whose ids end in "rows", "columns", "axis1" and so on, and "all".
    only : str, optional
        A regular expression. Only the cases in whose id it is found are made.
    as_ : "numpy", "torch", "jax" or callable
        What each input is converted to, or by. A library's name is the default for `conventions`.

    Returns
    -------
    list of Case
        Each has an answer under the conventions, and a bound that means something. For pytest:
        `parametrize("case", cases("sum"), ids=str)`.

    Examples
    --------
    >>> for case in testing.cases("max", "int8", shapes=[(8, 100)], only="rows"):
    ...     case.check(np.max(case.x, -1))
    """
    suite = Suite(op, dtypes, seed, shapes, only, as_, keywords)
    usable = [case for case, kind in suite if kind == "usable"]
    suite.warn_of_gaps()
    return usable
