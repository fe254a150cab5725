from collections.abc import Callable
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypedDict, TypeVar, Unpack

from numpy import dtype as _DType
from numpy.typing import DTypeLike, NDArray

from tensorstats._inputs.devices import Device
from tensorstats._inputs.sources import Source

_Result = TypeVar("_Result")
_Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None

class _Options(TypedDict, total=False):
    keepdims: bool
    where: object
    device: str | Device | None

class _OutOptions(_Options, total=False):
    out: NDArray[Any] | None

class _TypedOptions(_OutOptions, total=False):
    dtype: DTypeLike | None

class _Total(Protocol):
    def __call__(
        self,
        x: object,
        axis: _Axis = None,
        *,
        overflow: Literal["raise", "wrap"] = "raise",
        **options: Unpack[_TypedOptions],
    ) -> Any: ...

class _Mean(Protocol):
    def __call__(self, x: object, axis: _Axis = None, **options: Unpack[_TypedOptions]) -> Any: ...

class _Spread(Protocol):
    def __call__(
        self, x: object, axis: _Axis = None, *, ddof: float = 0, **options: Unpack[_TypedOptions]
    ) -> Any: ...

class _Extremum(Protocol):
    def __call__(
        self,
        x: object,
        axis: _Axis = None,
        *,
        initial: object = None,
        **options: Unpack[_OutOptions],
    ) -> Any: ...

class _Index(Protocol):
    def __call__(self, x: object, axis: _Axis = None, **options: Unpack[_OutOptions]) -> Any: ...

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

def norm(
    x: object, axis: _Axis = None, *, ord: float = 2, **options: Unpack[_TypedOptions]
) -> Any: ...
def minmax(
    x: object,
    axis: _Axis = None,
    *,
    out: tuple[NDArray[Any], NDArray[Any]] | None = None,
    initial: tuple[object, object] | None = None,
    **options: Unpack[_Options],
) -> tuple[Any, Any]: ...
def stats(
    x: object, axis: _Axis = None, *, ddof: float = 0, **options: Unpack[_Options]
) -> tuple[Any, ...] | Any: ...
def quantized_mean(
    x: object, axis: _Axis = None, *, quantization: tuple[object, ...], **options: Unpack[_Options]
) -> Any: ...

class DeviceError(RuntimeError): ...

COMPILER: str
DTYPE_NAMES: tuple[str, ...]
MAX_CAST_BLOCK: int
MAX_HISTOGRAM_BINS: int
MAX_QUANTILES: int
MAX_THREADS: int
MAX_UNBROKEN_HISTOGRAM: int

def get_num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...
def supported_isas() -> list[str]: ...
def get_isa() -> str: ...
def set_isa(name: str, /) -> None: ...
def allow_shortcuts(allow: bool, /) -> None: ...
def counters() -> dict[str, int]: ...
def vulkan_devices() -> list[tuple[str, str]]: ...
def allocate(device: int, size: int, as_ledger: bool = False, /) -> object: ...
def upload(memory: object, first_byte: int, array: NDArray[Any], negated: bool, /) -> None: ...
def download(memory: object, array: NDArray[Any], /) -> None: ...
def element_fits(progression: tuple[object, ...], index: int, /) -> bool: ...
def write_progression(progression: tuple[object, ...], target: object, is_new: bool, /) -> None: ...
def run_baseline(memory: object, sums: bool, steps: int, /) -> None: ...
def shrink_limits(**ceilings: int) -> None: ...
def call_in_default_float_mode(function: Callable[[], _Result], /) -> _Result: ...
def check_type(array: NDArray[Any], /) -> None: ...
def is_inside_vulkan() -> bool: ...
def shut_down_vulkan() -> None: ...
def array_from_capsule(capsule: object, /) -> NDArray[Any]: ...
def state_bytes(dtype: _DType[Any], /) -> int: ...
def add_states(source: Source, target: object, of_magnitudes: bool, /) -> None: ...
def merge_states(
    targets: NDArray[Any], to: _DType[Any], sources: NDArray[Any], of: _DType[Any], /
) -> None: ...
def ledger_bytes(dtype: _DType[Any], /) -> int: ...
def add_ledger(
    states: NDArray[Any], dtype: _DType[Any], ledger: NDArray[Any], visited: int, /
) -> bool: ...
def count_between(source: Source, bounds: NDArray[Any], counts: NDArray[Any], /) -> None: ...
def count_patterns(source: Source, target: object, /) -> None: ...
def count_binades(source: Source, first: int, outputs: int, target: object, /) -> None: ...
def binade_layout(dtype: _DType[Any], /) -> tuple[int, int]: ...
def select_quantiles(
    source: Source,
    fractions: NDArray[Any],
    method: int,
    skips_nan: bool,
    results: NDArray[Any],
    dtype: _DType[Any],
    /,
) -> None: ...
def deviation_parts(length: int, /) -> int: ...
def measure_cast(
    source: Source,
    dtype: _DType[Any],
    scales: NDArray[Any],
    zero_points: NDArray[Any],
    block_size: int,
    row_length: int,
    gain: float,
    findings: NDArray[Any],
    /,
) -> None: ...
def measure_differences(
    actual: Source, reference: Source, gain: float, findings: NDArray[Any], /
) -> None: ...
