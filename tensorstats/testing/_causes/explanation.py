"""The message for a failure, a weakness or an implausible error."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tensorstats._inputs.types import FLOAT64, is_float
from tensorstats.testing._bounds.composed import Composed
from tensorstats.testing._bounds.rounding import CHUNK, Rounded
from tensorstats.testing._bounds.rule import Rule
from tensorstats.testing._bounds.verdict import Verdict, WithinUlps, describe
from tensorstats.testing._causes.diagnosis import cause_of_failure, cause_of_weakness
from tensorstats.testing._causes.mistakes import cause_of_composite
from tensorstats.testing._problems.composite import Composite
from tensorstats.testing._problems.types import Array, spacing


@dataclass(frozen=True)
class Explanation:
    text: str
    cause: str


def _grounds(rule: Rule) -> str:
    if isinstance(rule, WithinUlps):
        return f"max_ulp={rule.steps}"
    if isinstance(rule, Rounded | Composed):
        return f"accumulate='{rule.problem.accumulator}', order={rule.problem.kernel.order!r}"
    return "held to equality"


def _worst(verdict: Verdict, outputs: Array) -> tuple[float, int]:
    """The greatest share of the bound among these outputs, and which has it."""
    rule = verdict.rule
    exact, actual = rule.exact[outputs].astype(FLOAT64), verdict.actual[outputs].astype(FLOAT64)
    edge = np.where(actual > exact, rule.careful.hi[outputs], rule.careful.lo[outputs])
    shares = np.nan_to_num(np.abs((actual - exact) / (edge - exact)), nan=np.inf, posinf=np.inf)
    return float(shares.max()), int(outputs[np.argmax(shares)])


def _figures(verdict: Verdict, off: Array) -> tuple[int, float, float]:
    """The worst output, its distance in units in the last place, and its share of the bound."""
    rule = verdict.rule
    parts = np.array_split(np.flatnonzero(off), np.count_nonzero(off) // CHUNK + 1)
    share, output = max((_worst(verdict, part) for part in parts), key=lambda worst: worst[0])
    if is_float(rule.problem.result):
        exact = rule.exact[output].astype(FLOAT64)
        ulps = float(
            abs(float(verdict.actual[output]) - exact) / spacing(exact, rule.problem.result)
        )
    else:
        value = verdict.actual[output].item()
        ulps = abs((int(value) if float(value).is_integer() else value) - int(rule.exact[output]))
    return output, ulps, share


@np.errstate(all="ignore")
def explain(verdict: Verdict) -> Explanation:
    """Of the worst failure, or else of the worst weakness, or else of the implausible error."""
    doubt = None if verdict.failed.any() or verdict.weak.any() else verdict.implausible
    if doubt:  # its cause is sought as that of a failure
        verdict = replace(verdict, failed=np.arange(verdict.actual.size) == doubt.output)
    rule, problem, failed = verdict.rule, verdict.rule.problem, bool(verdict.failed.any())
    off = verdict.failed if failed else verdict.weak
    output, ulps, share = _figures(verdict, off)
    if isinstance(problem, Composite):
        cause = cause_of_composite(verdict, output)
    else:
        cause = (cause_of_failure if failed else cause_of_weakness)(verdict, output)
    lo, hi = rule.careful.lo[output].item(), rule.careful.hi[output].item()
    digits = 17 if problem.result.itemsize == 8 else 9
    allowed = f"{lo:.{digits}g} to {hi:.{digits}g}" if isinstance(lo, float) else f"{lo} to {hi}"
    if not lo < hi:
        allowed = f"only {lo}"
    condition = float(rule.condition[output])
    lines = {
        "index": str(tuple(map(int, np.unravel_index(output, problem.shape)))),
        "exact": str(rule.exact[output].item()),
        "actual": str(verdict.actual[output].item()),
        "allowed": f"{allowed} ({_grounds(rule)})",
        **({"plausible error": f"up to {doubt.plausible:.3g}"} if doubt else {}),
        "distance": "not a number of ULP" if math.isnan(ulps) else f"{ulps:.3g} ULP",
        "share of the bound": f"{share:.0%}" if share < 100 else f"{share:.3g} times over",
        "condition number": "none" if math.isnan(condition) else f"{condition:.3g}",
        "likely cause": cause,
    }
    if math.isinf(share):
        lines["share of the bound"] = "beyond any" if lo < hi else "there is no room for error"
    if isinstance(problem, Composite):
        del lines["condition number"]
    state = "wrong" if failed else "far from the truth"
    count = f" in {np.count_nonzero(off)} of {off.size} outputs" if off.size > 1 else ""
    if doubt:
        state, count = "further off than rounding would plausibly make it", ""
    body = "".join(f"\n  {name:<20}{value}" for name, value in lines.items())
    return Explanation(f"{describe(problem)} is {state}{count}{body}", cause)
