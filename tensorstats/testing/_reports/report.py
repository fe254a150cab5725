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
from tensorstats.testing._bounds.verdict import ShapeError, Verdict, describe, judge, rule_for
from tensorstats.testing._cases.case import Case, call, candidates, usability
from tensorstats.testing._cases.layout import strided_copy
from tensorstats.testing._causes.diagnosis import kind_of
from tensorstats.testing._causes.explanation import Explanation, explain
from tensorstats.testing._problems.composite import Composite
from tensorstats.testing._problems.problem import Problem
from tensorstats.testing._problems.types import Array
from tensorstats.testing._reports.shrink import Shrinker, array_source, keyword_source

Outcome = Verdict | Explanation | None  # a wrong result, no usable result, or all is well


def outcome(problem: Problem, produce: Callable[[], object], must_raise: bool = False) -> Outcome:
    """Judges what `produce` returns."""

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
    if not (verdict.failed.any() or verdict.weak.any()):
        return None
    return replace(verdict, actual=verdict.actual.copy())  # the kernel may use its buffer again


def _is_failure(found: Outcome) -> bool:
    return isinstance(found, Explanation) or (found is not None and bool(found.failed.any()))


def _packed(found: Verdict | Explanation) -> tuple[Any, ...]:
    if isinstance(found, Explanation):
        return found.text, found.cause
    return found.rule.problem.op, found.actual, found.failed, found.weak


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """A failure or a weakness on one `case`. Printed, it shows its `message` and its `code`.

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
        smaller = replace(case, x=x, _problem=replace(case._problem, x=strided_copy(x)))
        kind = usability(smaller)
        if kind == "proves nothing":
            return False
        found = outcome(smaller._problem, partial(call, fn, smaller), kind == "must raise")
        same_kind = type(found) is type(self._outcome)
        return same_kind and _is_failure(found) == _is_failure(self._outcome)

    @cached_property
    def code(self) -> str:
        """Python that shows the fault again, on a small input, once `fn` is your kernel.

        It calls the kernel to find that input. For results read from files it is empty.
        """
        case, problem = self.case, self.case._problem
        if self._fn is None:
            return ""
        op, keywords = f'"{problem.op}"', keyword_source(case._keywords)
        lines = ["import numpy as np", "from tensorstats import testing"]
        if problem.op == "arange":
            given = "None, None"
            if case.args:
                given = '{start}, {stop}, {step}, dtype="{dtype}"'.format(**case.args)
            lines.append(f"testing.assert_reduction(fn({given}), {op}, None{keywords})")
            return "\n".join(lines)
        if isinstance(problem, Composite):
            lines += [
                f'cases = testing.cases({op}, "{problem.x.dtype}", seed={self._seed}{keywords})',
                f'inputs = next(case.inputs for case in cases if case.id == "{case.id}")',
                f"testing.assert_op(fn(*inputs), {op}, *inputs{keywords})",
            ]
            return "\n".join(lines)
        small = Shrinker(problem.x, self._recurs).run(identity=int(problem.base == "prod"))
        lines += (None if small is None else array_source(small)) or [
            f'cases = testing.cases({op}, "{problem.x.dtype}", seed={self._seed}{keywords})',
            f'x = next(case.x for case in cases if case.id == "{case.id}")',
        ]
        lines.append(
            f"testing.assert_reduction(fn(x, {case.axis}), {op}, x, {case.axis}{keywords})"
        )
        return "\n".join(lines)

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

    `passed` has the ids of the cases without a finding. `left_out` has those of the cases that were
    not run, since the conventions give them no answer or their bound is too wide to mean anything.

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

    @property
    def ok(self) -> bool:
        """Whether there is no failure."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok  # so that `assert check(...)` can fail

    def _add(self, case: Case, found: Outcome, fn: Any = None, seed: int = 0) -> None:
        self._tried[_group(case)] += 1
        if found is None:
            self.passed.append(case.id)
        else:
            findings = self.failures if _is_failure(found) else self.weaknesses
            findings.append(Finding(case, found, fn, seed))

    def _table(self) -> Table:
        """A row for each type and family with a finding, and one for the rest of each type."""
        failed = Counter(_group(finding.case) for finding in self.failures)
        weak = Counter(_group(finding.case) for finding in self.weaknesses)
        tried: Counter[tuple[str, str]] = Counter()
        for group, count in self._tried.items():
            has_findings = any(dtype == group[0] for dtype, _ in failed + weak)
            rest = (group[0], "the rest" if has_findings else "all")
            tried[group if failed[group] + weak[group] else rest] += count
        groups = sorted(tried, key=lambda group: (group[0], group[1] == "the rest"))
        rows = [Row([*group, *(str(n[group]) for n in (tried, failed, weak))]) for group in groups]
        return Table(("type", "inputs", "cases", "failures", "weaknesses"), rows, labels=2)

    def __repr__(self) -> str:
        counts = (
            f"{len(self.failures)} failed, {len(self.weaknesses)} weak, {len(self.passed)} passed"
        )
        left_out = f", {len(self.left_out)} left out" if self.left_out else ""
        parts = [f"{self.op}: {counts}{left_out}\n{self._table().text()}"]
        shown = _examples(self.failures or self.weaknesses)
        parts += map(str, shown)
        if len(shown) < len(self.failures) + len(self.weaknesses):
            parts.append(
                "That is one of each kind. Print any of .failures or .weaknesses for more."
            )
        return "\n\n".join(parts)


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
    fn: Callable[..., Any], op: str, dtypes: Any = ("float32",), *, seed: int = 0, **keywords: Any
) -> Report:
    """Runs a kernel on all the `cases`, and reports its failures and weaknesses.

    Parameters
    ----------
    fn : callable
        The kernel, which is called as `fn(x, axis)`. For "arange" the call is
        `fn(start, stop, step, dtype=dtype)`, unless the keywords name one range. For the other
        operations of `assert_op` it is `fn(*inputs)`.
    op, dtypes, seed, **keywords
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
    report = Report(op)
    for case in candidates(op, dtypes, seed, keywords):
        kind = usability(case)
        if kind == "proves nothing":
            report.left_out.append(case.id)
            continue
        found = outcome(case._problem, partial(call, fn, case), kind == "must raise")
        report._add(case, found, fn, seed)
    return report
