from collections.abc import Callable
from typing import (
    Any,
    Literal,
    Protocol,
    Self,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    final,
    overload,
)

from numpy import dtype as _DType
from numpy import float64, floating, int64, integer, longdouble
from numpy.typing import DTypeLike, NDArray

from tensorstats._inputs.arguments import Operands
from tensorstats._inputs.devices import Device

_Result = TypeVar("_Result")
_Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | list[int] | None

_Number: TypeAlias = floating[Any] | integer[Any]
_Array: TypeAlias = NDArray[Any]
_Int64s: TypeAlias = NDArray[int64]
_Lazy = TypeVar("_Lazy", bound=_DaskArray)

class _DaskArray(Protocol):
    def __dask_graph__(self) -> object: ...

class _Options(TypedDict, total=False):
    where: object
    device: str | Device | None

class _ForMean(_Options, total=False):
    dtype: DTypeLike | None

class _ForTotal(_ForMean, total=False):
    overflow: Literal["raise", "wrap"]

class _ForVar(_ForMean, total=False):
    ddof: float

class _ForNorm(_ForMean, total=False):
    ord: float

class _ForMax(_Options, total=False):
    initial: object

class _Shaping(TypedDict, total=False):
    keepdims: bool
    out: _Array | None

class _AllOptions(_Options, _Shaping): ...
class _AllMean(_ForMean, _Shaping): ...
class _AllTotal(_ForTotal, _Shaping): ...
class _AllVar(_ForVar, _Shaping): ...
class _AllNorm(_ForNorm, _Shaping): ...
class _AllMax(_ForMax, _Shaping): ...

# A result is typed as a scalar without `axis`, `keepdims` and `out`, and as an array with any.
class _Total(Protocol):
    @overload
    def __call__(self, x: _Lazy, *axis: Any, **options: Any) -> _Lazy: ...
    @overload
    def __call__(self, x: object, axis: None = None, **options: Unpack[_ForTotal]) -> _Number: ...
    @overload
    def __call__(self, x: object, axis: _Axis = None, **options: Unpack[_AllTotal]) -> _Array: ...

class _Mean(Protocol):
    @overload
    def __call__(self, x: _Lazy, *axis: Any, **options: Any) -> _Lazy: ...
    @overload
    def __call__(self, x: object, axis: None = None, **options: Unpack[_ForMean]) -> _Number: ...
    @overload
    def __call__(self, x: object, axis: _Axis = None, **options: Unpack[_AllMean]) -> _Array: ...

class _Spread(Protocol):
    @overload
    def __call__(self, x: _Lazy, *axis: Any, **options: Any) -> _Lazy: ...
    @overload
    def __call__(self, x: object, axis: None = None, **options: Unpack[_ForVar]) -> _Number: ...
    @overload
    def __call__(self, x: object, axis: _Axis = None, **options: Unpack[_AllVar]) -> _Array: ...

class _Norm(Protocol):
    @overload
    def __call__(self, x: _Lazy, *axis: Any, **options: Any) -> _Lazy: ...
    @overload
    def __call__(self, x: object, axis: None = None, **options: Unpack[_ForNorm]) -> _Number: ...
    @overload
    def __call__(self, x: object, axis: _Axis = None, **options: Unpack[_AllNorm]) -> _Array: ...

class _Extremum(Protocol):
    @overload
    def __call__(self, x: _Lazy, *axis: Any, **options: Any) -> _Lazy: ...
    @overload
    def __call__(self, x: object, axis: None = None, **options: Unpack[_ForMax]) -> _Number: ...
    @overload
    def __call__(self, x: object, axis: _Axis = None, **options: Unpack[_AllMax]) -> _Array: ...

class _Index(Protocol):
    @overload
    def __call__(self, x: _Lazy, *axis: Any, **options: Any) -> _Lazy: ...
    @overload
    def __call__(self, x: object, axis: None = None, **options: Unpack[_Options]) -> int64: ...
    @overload
    def __call__(
        self, x: object, axis: _Axis = None, **options: Unpack[_AllOptions]
    ) -> _Int64s: ...

class _Extrema(Protocol):
    @overload
    def __call__(self, x: _Lazy, *axis: Any, **options: Any) -> tuple[_Lazy, _Lazy]: ...
    @overload
    def __call__(
        self, x: object, axis: None = None, **options: Unpack[_ForMax]
    ) -> tuple[_Number, _Number]: ...
    @overload
    def __call__(
        self,
        x: object,
        axis: _Axis = None,
        *,
        keepdims: bool = False,
        out: tuple[_Array, _Array] | None = None,
        **options: Unpack[_ForMax],
    ) -> tuple[NDArray[Any], NDArray[Any]]: ...

sum: _Total
prod: _Total
sumsq: _Total
nansum: _Total
nanprod: _Total
mean: _Mean
nanmean: _Mean
var: _Spread
std: _Spread
nanvar: _Spread
nanstd: _Spread
min: _Extremum
max: _Extremum
absmax: _Extremum
nanmin: _Extremum
nanmax: _Extremum
argmin: _Index
argmax: _Index
count_nonzero: _Index
nanargmin: _Index
nanargmax: _Index
norm: _Norm
minmax: _Extrema

def cumsum(
    x: object,
    axis: SupportsIndex | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: _Array | None = None,
    overflow: Literal["raise", "wrap"] = "raise",
) -> _Array: ...
def matmul(
    a: object,
    b: object,
    *,
    dtype: DTypeLike | None = None,
    out: _Array | None = None,
    overflow: Literal["raise", "wrap"] = "raise",
) -> Any: ...
def stats(
    x: object,
    axis: _Axis = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    **options: Unpack[_Options],
) -> object: ...
def vecdot(
    a: object,
    b: object,
    *,
    axis: SupportsIndex = -1,
    keepdims: bool = False,
    where: object = None,
    dtype: DTypeLike | None = None,
    out: _Array | None = None,
    device: str | Device | None = None,
    overflow: Literal["raise", "wrap"] = "raise",
) -> Any: ...

class DeviceError(RuntimeError): ...

_Reals: TypeAlias = NDArray[float64]
_Place: TypeAlias = str | Device | None

@final
class Accumulator:
    def __new__(cls, channel_axis: SupportsIndex | None, distribution: bool, /) -> Self: ...
    def options(self) -> tuple[int | None, bool]: ...
    def shape(self) -> tuple[int, _DType[Any]]: ...
    def update(
        self,
        x: object,
        where: object,
        device: _Place,
        axis: _Axis = ...,
        of_magnitudes: bool = ...,
        /,
    ) -> None: ...
    def merge(self, other: Accumulator, /) -> None: ...
    def pooled(self) -> Accumulator: ...
    def quantiles(self, channels: int, fractions: _Reals, /) -> _Reals: ...
    def histogram(self, channels: int, edges: NDArray[longdouble], /) -> NDArray[int64]: ...
    def bins(self, first: int, /) -> tuple[_Reals, _Reals, NDArray[int64]]: ...
    def to_bytes(self) -> bytes: ...
    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview, /) -> Accumulator: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...

ANY_CUDA: int
BACKENDS: tuple[str, ...]
BLOCK_FORMATS: tuple[str, ...]
CAST_TARGETS: tuple[str, ...]
COMPILER: str
CPU_DEVICE: int
DTYPE_NAMES: tuple[str, ...]
MAX_DEVICES: int
PHYSICAL_MEMORY: int
WIDENED_NAMES: tuple[str, ...]

def register_adapter(unpack: Callable[..., object], page_at: Callable[..., object], /) -> None: ...
def check_input(x: object, where: object = None, device: object = None, /) -> Operands: ...
def reduced_axes(ndim: int, axis: _Axis, channel_axis: object = ..., /) -> tuple[int, ...]: ...
def array_from_capsule(capsule: object, /) -> NDArray[Any]: ...
def quantized_mean(
    q: object, axis: _Axis, keepdims: bool, device: _Place, arithmetic: str, /, *numbers: object
) -> NDArray[Any]: ...
def set_fields(record: _Result, names: tuple[str, ...], values: tuple[Any, ...], /) -> _Result: ...
def check_bin_count(count: int, /) -> None: ...
def histogram(x: object, edges: NDArray[longdouble], span_all: bool, /) -> NDArray[int64]: ...
def quantiles(
    x: object,
    axis: _Axis,
    keepdims: bool,
    q: _Reals,
    method: str,
    skips_nan: bool,
    to: DTypeLike,
    count: Callable[[NDArray[Any], int], NDArray[int64]] | None,
    /,
) -> NDArray[Any]: ...
def count_pass(x: object, axis: _Axis, words: NDArray[Any], bins: int, /) -> NDArray[int64]: ...
def arange_fits(request: tuple[object, ...], index: int, /) -> bool: ...
def check_arange_out(out: object, length: int, /) -> None: ...
def arange(request: tuple[object, ...], target: object, is_new: bool, /) -> None: ...
def measure_cast(cast: tuple[Any, ...], /) -> tuple[NDArray[Any], NDArray[Any]]: ...
def fake_quantize(cast: tuple[Any, ...], /) -> NDArray[Any]: ...
def compare(x: object, y: object, axis: _Axis, where: object, on: _Place, /) -> NDArray[Any]: ...
def compare_and_pool(
    x: object, y: object, axis: _Axis, where: object, on: _Place, /
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def compare_piece(
    call: tuple[Any, ...], start: NDArray[Any], whole_shape: NDArray[Any], /
) -> NDArray[Any]: ...
def merge_comparisons(a: NDArray[Any], b: NDArray[Any], /) -> NDArray[Any]: ...
def finish_comparisons(states: NDArray[Any], /) -> NDArray[Any]: ...
def device_id(device: str | Device, /) -> int: ...
def device_name(device: int, /) -> str: ...
def list_devices(backend: int, /) -> list[tuple[str, str, str]]: ...
def allocate(device: int, size: int, /) -> object: ...
def borrow(
    capsule: object, device: int, stream: int, is_owners_stream: bool, /
) -> tuple[object, tuple[int, ...], _DType[Any]]: ...
def upload(memory: object, first_byte: int, array: NDArray[Any], negated: bool, /) -> None: ...
def download(memory: object, array: NDArray[Any], /) -> None: ...
def shut_down() -> None: ...
def call_in_default_float_mode(function: Callable[[], _Result], /) -> _Result: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...
def supported_isas() -> list[str]: ...
def get_isa() -> str: ...
def set_isa(name: str, /) -> None: ...
def borrow_threads(parallel_for: int, /) -> None: ...
def allow_shortcuts(allow: bool, /) -> None: ...
def counters() -> dict[str, int]: ...
def run_baseline(memory: object, /, *options: int) -> None: ...
def shrink_limits(**ceilings: int) -> None: ...
