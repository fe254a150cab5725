"""How far one tensor is from another. csrc/kernels/error_metrics.c measures it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Unpack, overload

from tensorstats import _tensorstats
from tensorstats._inputs.tensors import is_lazy
from tensorstats._inputs.types import Count, Counts, Reals, Value

if TYPE_CHECKING:
    from tensorstats._inputs.devices import Device
    from tensorstats._tensorstats import _Axis, _Options


@dataclass(frozen=True, eq=False)
class Comparison(Generic[Count, Value]):
    """What `compare` returns: Python numbers when everything is reduced, else NumPy arrays.

    All but the last field are over the pairs of elements that are both finite.

    Examples
    --------
    >>> comparison = ts.compare([1.0, 2.5], [1.0, 2.0])
    >>> comparison.max_abs, comparison.worst_index
    (0.5, 1)
    """

    max_abs: Value
    """The greatest difference."""
    max_ulp: Value
    """The greatest, in steps of the actual tensor's type at the reference's value."""
    rel_l2: Value
    """The norm of the differences over the reference's norm."""
    sqnr_db: Value
    """The ratio of the reference's power to that of the differences, in decibels."""
    cosine: Value
    """Of the angle between the two: 1 if both are all zeros, and 0 if only one is."""
    worst_index: Count
    """Where `max_abs` first occurs, as `argmax` counts positions; -1 with no finite pair."""
    nonfinite_mismatch_count: Count
    """The pairs in which a NaN or an infinity meets anything but its like."""


@overload
def compare(
    actual: object, reference: object, axis: None = None, **options: Unpack[_Options]
) -> Comparison[int, float]: ...
@overload
def compare(
    actual: object, reference: object, axis: _Axis, **options: Unpack[_Options]
) -> Comparison[Counts, Reals]: ...
def compare(
    actual: object,
    reference: object,
    axis: _Axis = None,
    *,
    where: object = None,
    device: str | Device | None = None,
) -> Comparison:
    """The error of a tensor against a reference.

    Parameters
    ----------
    actual, reference : arrays or tensors
        They have one shape, and any two types. Dask arrays are computed at once, chunk by chunk.
    axis, where
        As for `sum`.
    device : str or Device, optional
        By default, the one that holds either tensor.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> x = np.float32([[1, 2049], [1, 3]])
    >>> ts.compare(x.astype(np.float16), x, axis=1).max_abs
    array([1., 0.])
    """
    if is_lazy(actual) or is_lazy(reference):
        from tensorstats._inputs import chunk_pairs

        found = chunk_pairs.compare(actual, reference, axis, where, device)
    else:
        found = _tensorstats.compare(actual, reference, axis, where, device)
    fields = [found[name].copy() for name in found.dtype.names] if found.ndim else found.item()
    return Comparison(*fields)
