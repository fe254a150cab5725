"""`check`, and the report that it returns."""

import itertools
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tensorstats._display.tables import Row, Table
from tensorstats.testing._assertions import ImplausibleWarning
from tensorstats.testing._bounds.verdict import ShapeError, Verdict, describe, judge, rule_for
from tensorstats.testing._cases.case import Case, call, usability, with_inputs
from tensorstats.testing._cases.selection import Converter, conversion_source
from tensorstats.testing._cases.suite import Suite
from tensorstats.testing._causes.diagnosis import kind_of
from tensorstats.testing._causes.explanation import Explanation, explain
from tensorstats.testing._problems.composite import Composite
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array
from tensorstats.testing._reports.shrink import Shrinker, array_source, keyword_source

Outcome = Verdict | Explanation | None  # a wrong result, no usable result, or all is well


def outcome(
    problem: Problem, produce: Callable[[], object], must_raise: bool = False, doubts: bool = True
) -> Outcome:
    """Judges what `produce` returns. Only with `doubts` does it look for implausible errors."""

    def unusable(cause: str) -> Explanation:
        return Explanation(f"{describe(problem)} failed\n  {cause}", cause)

    try:
        # Kernels warn of the overflows and the empty slices that the cases are made of.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            actual = produce()
    except Exception as error:
        cause = f"it raised where an answer is defined: {type(error).__name__}: {error}"
        return None if must_raise else unusable(cause)
    try:
        verdict = judge(problem, actual)
    except (ShapeError, TypeError, ValueError) as error:
        return unusable(str(error))
    if not (verdict.failed.any() or verdict.weak.any() or (doubts and verdict.implausible)):
        return None
    return replace(verdict, actual=verdict.actual.copy())  # the kernel may use its buffer again


def _list_for(found: Outcome) -> str:
    """The attribute of a report that it belongs in."""
    if found is None:
        return "passed"
    if isinstance(found, Explanation) or found.failed.any():
        return "failures"
    return "weaknesses" if found.weak.any() else "implausible"


def _packed(found: Verdict | Explanation) -> tuple[Any, ...]:
    if isinstance(found, Explanation):
        return found.text, found.cause
    return found.rule.problem.op, found.actual, found.failed, found.weak


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """What was wrong on one `case`. Printed, it shows its `message` and its `code`.

    Examples
    --------
    >>> report = testing.check(lambda x, axis: np.max(x, axis, initial=0), "max", "int8")
    >>> report.failures[0].cause
    'a wrong start value: 0 is not among the elements'
    """

    case: Case
    _outcome: Verdict | Explanation
    _fn: Callable[..., Any] | None = None
    _seed: int = 0
    _as: Converter = "numpy"
    _has_given_shape: bool = False

    @cached_property
    def _explanation(self) -> Explanation:
        return explain(self._outcome) if isinstance(self._outcome, Verdict) else self._outcome

    @property
    def message(self) -> str:
        """The figures of the worst output, and the likely cause."""
        return self._explanation.text

    @property
    def cause(self) -> str:
        """The likely cause alone."""
        return self._explanation.cause

    def _recurs(self, x: Array) -> bool:
        """Whether the kernel shows the same kind of fault on this input."""
        fn, case = self._fn, self.case
        assert fn is not None
        smaller = with_inputs(case, (x,), self._as)
        kind = usability(smaller)
        if kind == "proves nothing":
            return False
        found = outcome(smaller._problem, partial(call, fn, smaller), kind == "must raise", False)
        same_kind = type(found) is type(self._outcome)
        return same_kind and _list_for(found) == _list_for(self._outcome)

    def _remaking(self) -> list[str]:
        """Lines that make the case again."""
        problem, keywords = self.case._problem, keyword_source(self.case._keywords)
        if self._has_given_shape:
            shapes = tuple(x.shape for x in problem.inputs)
            keywords += f", shapes={[shapes if len(shapes) > 1 else shapes[0]]}"
        given = f'"{problem.op}", "{problem.x.dtype}", seed={self._seed}{keywords}'
        return [f'(case,) = testing.cases({given}, only="{self.case.id}$")']

    @cached_property
    def code(self) -> str:
        """Python that shows the fault again, on a small input, once `fn` is your kernel.

        It calls the kernel to find that input. For results read from files it is empty. Where
        `as_` was a function, it needs that too.
        """
        case, problem = self.case, self.case._problem
        if self._fn is None:
            return ""
        op, keywords = f'"{problem.op}"', keyword_source(case._keywords)
        lines = ["import numpy as np", "from tensorstats import testing"]
        lines[1:1] = [f"import {self._as}"] * (self._as in ("torch", "jax"))
        if problem.op == "arange":
            given = "None, None"
            if case.args:
                given = '{start}, {stop}, {step}, dtype="{dtype}"'.format(**case.args)
            lines.append(f"testing.assert_reduction(fn({given}), {op}, None{keywords})")
            return "\n".join(lines)
        inputs, names = problem.inputs, ", ".join(problem.named_inputs)
        made = [*self._remaking(), f"{names} = case.{'inputs' if inputs[1:] else 'x'}"]
        # An implausible error needs its long row, and is slow to judge.
        if not isinstance(problem, Composite) and _list_for(self._outcome) != "implausible":
            shrinker = Shrinker(problem.x, self._recurs, self._has_given_shape)
            small = shrinker.run(identity=int(problem.base == "prod"))
            if small is not None and (source := array_source(small)):
                inputs, made = (small,), source
        given = ", ".join(
            map(partial(conversion_source, as_=self._as), problem.named_inputs, inputs)
        )
        if isinstance(problem, Composite):
            last = f"assert_op(fn({given}), {op}, {names}{keywords})"
        else:
            last = f"assert_reduction(fn({given}, {case.axis}), {op}, x, {case.axis}{keywords})"
        return "\n".join([*lines, *made, f"testing.{last}"])

    def __getstate__(self) -> dict[str, Any]:
        """In plain data, so that a pickle names no private class."""
        state = {key: value for key, value in vars(self).items() if key != "_explanation"}
        return state | {"_outcome": _packed(self._outcome)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        found = state["_outcome"]
        match found if isinstance(found, tuple) else _packed(found):  # release 0.1.0 did not pack
            case text, cause:
                found = Explanation(text, cause)
            case op, actual, failed, weak:
                (part,) = (part for part in state["case"]._problem.parts() if part.op == op)
                found = Verdict(rule_for(part.answered_by(actual)), actual, failed, weak)
        vars(self).update(state, _outcome=found)

    def __repr__(self) -> str:
        return f"<Finding {self.case.id}: {self.cause}>"

    def __str__(self) -> str:
        code = self.code and f"\n  To reproduce it:\n{textwrap.indent(self.code, '    ')}"
        return f"{self.case.id}: {self.message}{code}"


def _group(case: Case) -> tuple[str, str]:
    return case._problem.x.dtype.name, case.family


@dataclass(repr=False)
class Report:
    """What `check` found. Printed, it is a table and one finding for each likely cause.

    `failures`, `weaknesses` and `implausible` hold the findings, and `passed` the ids of the other
    cases. `left_out` has those of the cases that were not run, since the conventions give them no
    answer or their bound is too wide to mean anything. After a failure, `check` no longer looks for
    implausible errors.

    Examples
    --------
    >>> report = testing.check(lambda x, axis: np.max(x, axis, initial=0), "max", "int8")
    >>> report.ok, report.failures[0].case.family
    (False, 'probes')
    """

    op: str
    failures: list[Finding] = field(default_factory=list)
    weaknesses: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    _tried: Counter[tuple[str, str]] = field(default_factory=Counter)
    implausible: list[Finding] = field(default_factory=list, kw_only=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"implausible": []} | state)  # release 0.1.0 had none

    @property
    def ok(self) -> bool:
        """Whether there is no failure, and not every case was left out."""
        return not self.failures and bool(self._tried or not self.left_out)

    def __bool__(self) -> bool:
        return self.ok  # so that `assert check(...)` can fail

    def _add(self, case: Case, found: Outcome, *origin: Any) -> None:
        self._tried[_group(case)] += 1
        entry = case.id if found is None else Finding(case, found, *origin)
        getattr(self, _list_for(found)).append(entry)

    def _table(self) -> Table:
        """A row for each type and family with a finding, and one for the rest of each type."""
        titles = ("failures", "weaknesses", *["implausible"] * bool(self.implausible))
        columns = [Counter(_group(each.case) for each in getattr(self, name)) for name in titles]
        found = {group for column in columns for group in column}
        tried: Counter[tuple[str, str]] = Counter()
        for group, count in self._tried.items():
            has_findings = any(dtype == group[0] for dtype, _ in found)
            rest = (group[0], "the rest" if has_findings else "all")
            tried[group if group in found else rest] += count
        groups = sorted(tried, key=lambda group: (group[0], group[1] == "the rest"))
        rows = [Row([*group, *(str(n[group]) for n in (tried, *columns))]) for group in groups]
        return Table(("type", "inputs", "cases", *titles), rows, labels=2)

    def _text(self, advice: str, in_full: bool = False) -> str:
        counts = [f"{len(self.failures)} failed", f"{len(self.weaknesses)} weak"]
        counts += [f"{len(self.implausible)} implausible"] * bool(self.implausible)
        counts += [f"{len(self.passed)} passed"]
        counts += [f"{len(self.left_out)} left out"] * bool(self.left_out)
        findings = self.failures + self.implausible + self.weaknesses
        shown = (
            findings if in_full else _examples(self.failures or self.implausible + self.weaknesses)
        )
        parts = [f"{self.op}: {', '.join(counts)}\n{self._table().text()}", *map(str, shown)]
        if len(shown) < len(findings):
            parts.append(f"That is one of each kind. {advice}")
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        lists = ".failures, .implausible" if self.implausible else ".failures"
        return self._text(f"Print any of {lists} or .weaknesses for more.")


def _examples(findings: list[Finding]) -> list[Finding]:
    """From each family the finding that shows its cause best, unless that cause is shown."""

    def clarity(finding: Finding) -> int:
        problem = finding.case._problem
        return min(problem.length, 33) * min(math.prod(problem.shape), 4)

    examples: dict[str, Finding] = {}
    for _, family in itertools.groupby(findings, lambda finding: _group(finding.case)):
        example = max(family, key=clarity)
        examples.setdefault(kind_of(example.cause), example)
    return list(examples.values())


def check(
    fn: Callable[..., Any],
    op: str,
    dtypes: Any = ("float32",),
    *,
    seed: int = 0,
    shapes: Any = None,
    only: str | None = None,
    as_: Converter = "numpy",
    **keywords: Any,
) -> Report:
    """Runs a kernel on all the `cases`, and reports its failures and weaknesses.

    Parameters
    ----------
    fn : callable
        The kernel, which is called as `fn(x, axis)`. For "arange" the call is
        `fn(start, stop, step, dtype=dtype)`, unless the keywords name one range. For the other
        operations of `assert_op` it is `fn(*inputs)`.
    op, dtypes, seed, shapes, only, as_, **keywords
        As for `cases`.

    Returns
    -------
    Report

    Examples
    --------
    >>> testing.check(np.max, "max", "int8").ok
    True
    """
    if not callable(fn):
        raise TypeError(f"fn is {fn!r}, which is not callable")
    report, suite = Report(op), Suite(op, dtypes, seed, shapes, only, as_, keywords)
    for case, kind in suite:
        if kind == "proves nothing":
            report.left_out.append(case.id)
            continue
        found = outcome(
            case._problem, partial(call, fn, case), kind == "must raise", not report.failures
        )
        report._add(case, found, fn, seed, suite.as_, shapes is not None)
    suite.warn_of_gaps()
    if report.ok and report.implausible:  # or `assert check(...)` would pass in silence
        message = (
            f"{op} is further off than rounding would plausibly make it, in "
            f"{len(report.implausible)} of the cases, such as {report.implausible[0].case.id}; "
            "print the report for more"
        )
        warnings.warn(message, ImplausibleWarning, stacklevel=2)
    return report
