"""Copies a large tensor from another accelerator to the host, a page at a time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorstats._inputs.tensors import is_on_accelerator, is_torch, stand_in, view

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import NDArray

PAGE_ELEMENTS = 1 << 22


class Page(NamedTuple):
    """Dense elements from `first` on, and which are selected. csrc/python/inputs.c reads these."""

    first: int
    data: NDArray[Any]
    flags: NDArray[np.bool] | None


def needs_pages(x: Any) -> bool:
    sliceable = is_on_accelerator(x) and hasattr(x, "shape") and hasattr(x, "__getitem__")
    return sliceable and math.prod(x.shape) > PAGE_ELEMENTS


def describe(x: Any) -> NDArray[Any]:
    """An array with the shape and type of x, for which at most a page is copied."""
    if not needs_pages(x):
        return view(x)[0]
    return stand_in(tuple(x.shape), view(x[(slice(1),) * len(x.shape)])[0].dtype)


def _cut(shape: list[int], element: int) -> tuple[int, list[slice]]:
    """Where the page that holds an element begins, and its slices: a range in C order."""
    first, inner, slices = 0, math.prod(shape), []
    for extent in shape:
        inner //= extent
        # Pages of even size, so that no run of short outputs reaches over more than two.
        pages = math.ceil(extent / max(PAGE_ELEMENTS // inner, 1))
        page = ((element - first) // inner * pages + pages - 1) // extent
        start = page * extent // pages
        slices.append(slice(start, (page + 1) * extent // pages))
        first += start * inner
        if inner <= PAGE_ELEMENTS:
            break
    return first, slices + [slice(0, extent) for extent in shape[len(slices) :]]


def _copy(x: Any, slices: list[slice], order: list[int]) -> NDArray[Any]:
    """The part of x that broadcasts to the slices, with its axes in this order."""
    own = zip(x.shape, slices[len(slices) - len(x.shape) :], strict=True)
    part = x[tuple(slice(None) if extent == 1 else cut for extent, cut in own)]
    shape = [cut.stop - cut.start for cut in slices]
    if is_torch(part):  # the accelerator transposes faster than the host
        data, negated = view(part.detach().expand(shape).permute(order).contiguous())
    else:
        data, negated = view(part)
        data = np.broadcast_to(data, shape).transpose(order)
    return -data if negated else data


class Pages:
    """The elements of x, with masks that select or hide some of them."""

    def __init__(self, x: Any, selecting: Any = None, hiding: tuple[Any, ...] = ()) -> None:
        self.x, self.selecting, self.hiding = x, selecting, hiding
        self.stand_in = stand_in(tuple(x.shape), describe(x).dtype.newbyteorder("="))
        self.masked = selecting is not None or bool(hiding)
        self.recent: list[Page] = []
        self.recent_axes = 0

    def __iter__(self) -> Iterator[Page]:
        element = 0
        while element < self.stand_in.size:
            page = self.read(0, element)
            yield page
            element += page.data.size

    def read(self, reduced_axes: int, element: int) -> Page:
        """The page that holds an element, counting in C order with the reduced axes last."""
        order = sorted(range(self.stand_in.ndim), key=lambda axis: reduced_axes >> axis & 1)
        first, ordered = _cut([self.stand_in.shape[axis] for axis in order], element)
        slices = [ordered[order.index(axis)] for axis in range(len(order))]
        data = np.ascontiguousarray(_copy(self.x, slices, order), self.stand_in.dtype)
        flags = np.ones(data.shape, np.bool) if self.masked else None
        if self.selecting is not None:
            flags &= _copy(self.selecting, slices, order)
        for hidden in self.hiding:
            flags &= ~_copy(hidden, slices, order)
        return Page(first, data, flags)


def page_at(pages: Pages, reduced_axes: int, element: int) -> Page:
    """Remembers two pages, since a back end goes back and forth where they meet."""
    if pages.recent_axes != reduced_axes:
        pages.recent, pages.recent_axes = [], reduced_axes
    for page in pages.recent:
        if page.first <= element < page.first + page.data.size:
            return page
    del pages.recent[:-1]
    pages.recent.append(pages.read(reduced_axes, element))
    return pages.recent[-1]
