"""Builds and drives the stand-in libcuda of tests/cuda/libcuda, and keeps tensors in its memory."""

import contextlib
import ctypes
import functools
import hashlib
import importlib.metadata
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from stand_ins import capsule_of, describe

TESTS = Path(__file__).parents[1]
DEFAULT_STREAM = 1
RENAMED = (
    *("CtxPushCurrent", "CtxPopCurrent", "DevicePrimaryCtxRelease", "MemcpyHtoDAsync"),
    *("StreamBeginCapture", "StreamDestroy", "EventDestroy"),
)


def include_folder():
    """Of NVIDIA's cuda.h."""
    files = importlib.metadata.files("nvidia-cuda-runtime")
    return next(file.locate().parent for file in files if file.name == "cuda.h")


@functools.cache
def build():
    sources = sorted(TESTS.glob("cuda/*/*.[ch]"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    library = TESTS.parent / "build" / f"libcuda-{digest}" / "libcuda.so.1"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            options = ["-O3", "-march=native", "-ffp-contract=off", "-shared", "-fPIC", "-pthread"]
            options += [f"-I{include_folder()}", "-Wl,-Bsymbolic,-soname,libcuda.so.1"]
            code = [path for path in sources if path.suffix == ".c"]
            subprocess.run(["cc", *options, *code, "-lm", "-o", f"{folder}/built"], check=True)
            Path(folder, "built").rename(library)  # whole, whatever other workers do
    return library


def environment():
    """Has a new process find the stand-in."""
    folders = [str(build().parent), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


@functools.cache
def load():
    """Has this process find it."""
    library = ctypes.CDLL(build())
    assert library.cuInit(0) == 0
    return library


class Controls(ctypes.Structure):
    """As in stand_in.h."""

    _fields_ = [
        *((name, ctypes.c_int64) for name in ("objects", "waits", "calls_to_fail")),
        ("complaint", ctypes.c_char * 400),
    ]


def controls():
    return Controls.in_dll(load(), "stand_in")


@contextlib.contextmanager
def no_waiting():
    before = controls().waits
    yield
    assert controls().waits == before


def take_complaint():
    complaint, controls().complaint = controls().complaint, b""
    return complaint.decode()


def call(name, *arguments):
    """Of a function without its "cu"."""
    function = getattr(load(), f"cu{name}{'_v2' * (name in RENAMED)}")
    if error := function(*(ctypes.c_uint64(a) if type(a) is int else a for a in arguments)):
        raise OSError(f"error {error} {take_complaint()}")


def create(name, *arguments):
    """Of a function whose first parameter takes its result."""
    result = ctypes.c_uint64()
    call(name, ctypes.byref(result), *arguments)
    return result.value


@functools.cache
def primary_context(device):
    return create("DevicePrimaryCtxRetain", create("DeviceGet", device))


@contextlib.contextmanager
def on_device(device):
    call("CtxPushCurrent", primary_context(device))
    try:
        yield
    finally:
        create("CtxPopCurrent")


class Stream:
    """The default stream of a device, or else a new one on the side."""

    def __init__(self, device=0, side=False, blocking=False):
        self.device = device
        with on_device(device):
            self.handle = create("StreamCreate", int(not blocking)) if side else DEFAULT_STREAM

    def enqueue(self, name, *arguments):
        with on_device(self.device):
            call(name, *arguments, self.handle)

    def allocate(self, size):
        with on_device(self.device):
            return create("MemAllocAsync", size, self.handle)

    def synchronize(self):
        self.enqueue("StreamSynchronize")

    def precede(self, handle):
        """Has another stream wait for what is on this one."""
        with on_device(self.device):
            event = create("EventCreate", 0)
            call("EventRecord", event, self.handle)
            call("StreamWaitEvent", handle, event, 0)
            call("EventDestroy", event)

    @contextlib.contextmanager
    def capture(self):
        """Fails if the graph has been spoilt."""
        with on_device(self.device):
            call("StreamBeginCapture", self.handle, 0)
        try:
            yield
        finally:
            with on_device(self.device):
                call("StreamEndCapture", self.handle, ctypes.byref(ctypes.c_void_p()))


LENT = {}  # by the address of its descriptor, each export that has not been deleted


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def delete_export(address):
    del LENT[address]


class Tensor:
    """A copy of an array with the same strides. Like JAX's, it does not tell its stream.

    It starts `offset` elements after an aligned address. Kernels may read only the words from its
    lowest element to its highest. Its stream writes it and frees it, when that stream comes to run.
    """

    def __init__(self, array, stream=None, offset=0):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.stream, self.host_copies = stream or Stream(), 0
        self.low, high = np.lib.array_utils.byte_bounds(array) if array.size else (0, 0)
        self.size, first = high - self.low, offset * array.itemsize
        self.allocation = self.stream.allocate(max((first + self.size + 3) // 4 * 4, 4))
        self.stream.enqueue("FenceOff", self.allocation, first // 4 * 4)
        self.start = self.allocation + first
        self.overwrite(ctypes.string_at(self.low, self.size))

    def overwrite(self, data):
        if self.size:
            self.stream.enqueue("MemcpyHtoDAsync", self.start, data[: self.size], self.size)

    def __del__(self):
        self.stream.enqueue("MemFreeAsync", self.allocation)

    def __dlpack_device__(self):
        return (2, self.stream.device)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None):
        if dl_device == (1, 0):
            self.host_copies += 1
            self.on_host = describe(self.array, self.array.ctypes.data, dl_device)
            return capsule_of(self.on_host)
        if stream != -1:
            self.stream.precede(stream or DEFAULT_STREAM)
        address = self.start + self.array.ctypes.data - self.low if self.size else 0
        descriptor = describe(self.array, address, self.__dlpack_device__())
        descriptor.deleter = ctypes.cast(delete_export, ctypes.c_void_p).value
        LENT[ctypes.addressof(descriptor)] = descriptor, self
        self.capsule = capsule_of(descriptor)
        return self.capsule


class StreamTensor(Tensor):
    """Like CuPy's, it tells its stream."""

    @property
    def __cuda_array_interface__(self):
        return {"version": 3, "stream": self.stream.handle}


def tensor_like(x, offset=0):
    """Of any array, in a byte order and on a grid that DLPack can describe."""
    x = np.asarray(x)
    if not x.dtype.isnative:
        x = x.view(f"u{x.itemsize}").byteswap().view(x.dtype.newbyteorder())
    return StreamTensor(x.copy() if any(s % x.itemsize for s in x.strides) else x, offset=offset)
