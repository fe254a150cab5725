"""The rules for special input, on which frameworks differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

CHOICES: dict[str, tuple[object, ...]] = {
    "nan": ("propagate", "skip", "any"),
    "signed_zeros": ("any", "ordered"),
    "ties": ("first", "last", "any"),
    "empty": ("nan", "identity", "any"),
    "overflow": ("wrap", "raise", "saturate", "any"),
    "empty_axes": ("none", "all"),
    "integer_bits": (64, 32, 16, 8),
    "negative_strides": (True, False),
    "backward_ranges": (True, False),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Conventions:
    """A kernel's rules for special input. The defaults are NumPy's, and "any" means no rule.

    nan: whether an extremum or its position must "propagate" a NaN or "skip" it.
    signed_zeros: "ordered" if -0 is below +0 in the extrema.
    ties: whether the position of equal extremes is the "first" or the "last".
    empty: of no elements, the mean is "nan" and an extremum has no answer; or an extremum is its
        "identity", such as -inf for max, and the mean has no rule.
    overflow: whether an integer result that does not fit must "wrap", "raise" or "saturate".
    empty_axes: whether `axis=()` reduces "none" of the axes or "all".
    integer_bits: narrower integers are widened to this many bits for a sum or a product.
    negative_strides: whether the kernel takes them.
    backward_ranges: whether it takes a range that leads away from its stop, which is empty.

    Examples
    --------
    >>> testing.Conventions.of("jax", ties="any")
    Conventions(ties='any', integer_bits=32)
    >>> testing.assert_reduction(1, "argmax", [7, 7], conventions=testing.Conventions(ties="last"))
    """

    nan: str = "propagate"
    signed_zeros: str = "any"
    ties: str = "first"
    empty: str = "nan"
    overflow: str = "wrap"
    empty_axes: str = "none"
    integer_bits: int = 64
    negative_strides: bool = True
    backward_ranges: bool = True

    _flushes_denormals = False  # the default of the keyword flush_denormals

    def __post_init__(self) -> None:
        for rule, value in vars(self).items():
            if value not in CHOICES[rule]:
                raise ValueError(f"conventions: {rule} is {value!r}, not one of {CHOICES[rule]}")

    def __repr__(self) -> str:
        changed = (f"{rule}={v!r}" for rule, v in asdict(self).items() if v != CHOICES[rule][0])
        return f"Conventions({', '.join(changed)})"

    @classmethod
    def of(cls, framework: str, **changes: Any) -> Conventions:
        """The conventions of "numpy", "torch", "jax" or "onnx", with any rules changed."""
        if framework.lower() not in _FRAMEWORKS:
            raise ValueError(f"conventions is {framework!r}, not one of {tuple(_FRAMEWORKS)}")
        if unknown := changes.keys() - CHOICES.keys():
            raise TypeError(f"conventions have no rule {min(unknown)!r}, only {tuple(CHOICES)}")
        return replace(_FRAMEWORKS[framework.lower()], **changes)


class FlushingConventions(Conventions):
    """Those of a framework whose kernels flush denormals, as XLA's do on the CPU."""

    _flushes_denormals = True

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Conventions.of, "jax", **asdict(self)), ()  # no private name


_FRAMEWORKS = {
    "numpy": Conventions(),
    "torch": Conventions(empty_axes="all", negative_strides=False, backward_ranges=False),
    "jax": FlushingConventions(integer_bits=32),
    "onnx": Conventions(
        nan="any", empty="identity", overflow="any", empty_axes="all", integer_bits=8
    ),
}


def as_conventions(given: object) -> Conventions:
    if isinstance(given, Conventions):
        return given
    if isinstance(given, Mapping):
        return Conventions.of("numpy", **given)
    if given is None or isinstance(given, str):
        return Conventions.of("numpy" if given is None else given)
    raise TypeError(f"conventions must be a Conventions, a dict or a name, not {given!r}")
