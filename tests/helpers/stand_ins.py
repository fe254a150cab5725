"""DLPack producers that no installed framework provides."""

import ctypes

Int64s = ctypes.POINTER(ctypes.c_int64)
CODES = {"i": 0, "u": 1, "f": 2, "b": 6, "bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}


class Descriptor(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = [
        *((name, ctypes.c_uint32) for name in ("major", "minor")),
        *((name, ctypes.c_uint64) for name in ("context", "deleter", "flags", "data")),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        *((name, ctypes.c_uint8) for name in ("code", "bits")),
        ("lanes", ctypes.c_uint16),
        *((name, Int64s) for name in ("shape", "strides")),
        ("byte_offset", ctypes.c_uint64),
    ]


def describe(x, address, device):
    """With the layout of x, and part of the address in `byte_offset`."""
    offset = 5 if address else 0
    place = 1, 0, 0, 0, 0, address - offset, *device
    element = CODES.get(x.dtype.name, CODES.get(x.dtype.kind)), 8 * x.itemsize, 1
    extents = (ctypes.c_int64 * 64)(*x.shape)
    steps = (ctypes.c_int64 * 64)(*(stride // x.itemsize for stride in x.strides))
    return Descriptor(*place, x.ndim, *element, extents, steps, offset)


def capsule_of(descriptor):
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    address = ctypes.addressof(descriptor)
    return new(("PyCapsule_New", ctypes.pythonapi))(address, b"dltensor_versioned", None)


class OldProducer:
    """Knows only DLPack 0.8."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Accelerator:
    """Like a CUDA tensor, it gives up its data only when asked for a copy on the host."""

    def __init__(self, array, copies=None):
        self.array, self.shape = array, array.shape
        self.copies = [] if copies is None else copies  # their sizes, with those of its slices

    def __getitem__(self, index):
        return Accelerator(self.array[index], self.copies)

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, *, max_version=None, dl_device=None):
        assert dl_device == (1, 0)
        self.copies.append(self.array.size)
        return self.array.copy().__dlpack__(max_version=max_version)
