"""The interpreter follows the PTX manual, and catches the faults that a card would punish."""

import ctypes
import re

import numpy as np
import pytest
import stand_in_cuda
from ptx_tools import assemble

THREADS, START = 64, 0x7000
# Thread t has its number in %t, its word's address in %own, and that word in %r0, which is stored.
MODULE = """
.version 6.4
.target sm_75
.address_size 64
.shared .align 4 .b8 words[256];
.visible .entry test(.param .u64 data)
{
.reg .b32 %t, %r<4>; .reg .b64 %own, %slot, %d; .reg .f32 %f; .reg .b16 %h; .reg .pred %p;
mov.u32 %t, %tid.x; mul.wide.u32 %d, %t, 4;
ld.param.u64 %own, [data]; add.s64 %own, %own, %d; ld.global.u32 %r0, [%own];
mov.u64 %slot, words; add.s64 %slot, %slot, %d;
BODY
st.global.u32 [%own], %r0;
}
"""


class Span(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint64) for name in ("start", "bytes", "host")),
        ("is_writable", ctypes.c_bool),
    ]


Locate = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_uint64, ctypes.POINTER(Span))


class Launch(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint * 3) for name in ("grid", "block")),
        ("parameters", ctypes.POINTER(ctypes.c_void_p)),
        ("locate", Locate),
        ("context", ctypes.c_void_p),
    ]


@pytest.fixture
def run(tmp_path):
    """ptxas checks each text first, so that only true PTX is tried."""
    library = stand_in_cuda.load()
    library.ptx_load.restype, library.ptx_run.restype = ctypes.c_void_p, ctypes.c_bool

    def run(body, is_writable=True):
        text, error = MODULE.replace("BODY", body), ctypes.create_string_buffer(256)
        assemble(text, "sm_75", tmp_path)
        data, address = np.arange(THREADS, dtype=np.uint32), ctypes.c_uint64(START)

        def locate(_, address, span):
            span[0] = Span(START, data.nbytes, data.ctypes.data, is_writable)
            return START <= address < START + data.nbytes

        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(address))
        launch = Launch((1, 1, 1), (THREADS, 1, 1), parameters, Locate(locate))
        if kernel := ctypes.c_void_p(library.ptx_load(text.encode(), error)):
            library.ptx_run(kernel, ctypes.byref(launch), error)
            library.ptx_unload(kernel)
        if error.value:
            raise RuntimeError(error.value.decode())
        return data.tolist()

    return run


# Where PTX differs from C, or C leaves the result open.
CORNERS = {
    "shl.b32 %r0, 1, 32;": 0,
    "shr.u32 %r0, -1, 33;": 0,
    "shr.s32 %r0, -8, 40;": -1,
    "mov.u64 %d, 1; shl.b64 %d, %d, 33; mov.b64 {%r1, %r0}, %d;": 2,
    "mul.hi.s32 %r0, -2, 3;": -1,
    "mul.hi.u32 %r0, -2, 3;": 2,
    "bfe.s32 %r0, 0x0f00, 8, 4;": -1,
    "bfe.s32 %r0, 0x80000000, 28, 8;": -8,
    "bfe.u32 %r0, 0x80000000, 28, 8;": 8,
    "bfe.s32 %r0, -1, 4, 0;": 0,
    "clz.b32 %r0, 0;": 32,
    "shf.l.wrap.b32 %r0, 0x80000000, 1, 33;": 3,
    "cvt.rzi.s32.f32 %r0, 0f7F000000;": 2**31 - 1,
    "cvt.rzi.s32.f32 %r0, 0f7FC00000;": 0,
    "cvt.sat.f32.f32 %r0, 0f7FC00000;": 0,
    "mov.b16 %h, 0x8001; cvt.f32.f16 %r0, %h;": 0xB3800000,
    "min.f32 %r0, 0f00000000, 0f80000000;": 0x80000000,
    "min.f32 %r0, 0f7FC00000, 0f3F800000;": 0x3F800000,
    "add.rn.f32 %r0, 0f00000001, 0f00000001;": 2,
    "add.rn.f32 %r0, 0f7F800000, 0fFF800000;": 0x7FFFFFFF,
    "fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002;": 0x28800000,
    "ld.shared.u32 %r0, [%slot];": 0xA5A5A5A5,
}


@pytest.mark.parametrize("body", CORNERS)
def test_corners(run, body):
    assert run(body) == [CORNERS[body] % 2**32] * THREADS


def test_threads_loop_each_as_often_as_it_must(run):
    body = """mov.u32 %r0, 0; AGAIN: add.u32 %r0, %r0, %t; setp.ne.u32 %p, %t, 0; sub.u32 %t, %t, 1;
        @%p bra AGAIN;"""
    assert run(body) == [t * (t + 1) // 2 for t in range(THREADS)]


def test_warps_see_each_others_writes_only_with_a_barrier(run):
    body = "st.shared.u32 [%slot], %t; {} ld.shared.u32 %r0, [words+252];"
    assert run(body.format("bar.sync 0;")) == [63] * THREADS
    assert run(body.format("")) != [63] * THREADS


def test_atomics_take_turns(run):
    start = "st.shared.u32 [%slot], 0; bar.sync 0;"
    assert sorted(run(f"{start} atom.shared.add.u32 %r0, [words], 2;")) == list(range(0, 128, 2))
    assert sorted(run(f"{start} atom.shared.cas.b32 %r0, [words], 0, 7;")) == [0] + [7] * 63


FAULTS = {
    "ld.global.u32 %r0, [%own+4];": "thread 63 .* global address 0x7100, which is out of bounds",
    "st.global.u32 [%own+-4], 0;": "thread 0 .* writes 4 bytes .* out of bounds",
    "ld.global.v2.u32 {%r0, %r1}, [%own];": "thread 1 .* misaligned",
    "st.shared.u32 [%slot+4], 0;": "thread 63 .* shared .* out of bounds",
    "atom.shared.add.u32 %r0, [%slot+-4], 1;": "thread 0 .* out of bounds",
    "ld.shared.v2.u32 {%r0, %r1}, [words];": "misaligned",
    "ld.global.u32 %r0, [%slot];": "out of bounds",
    "mov.u64 %d, data; ld.param.u32 %r0, [%d+8];": "param .* out of bounds",
    "setp.eq.u32 %p, %t, 40; @%p ret; bar.sync 0;": "0 and 40 do not reach the same barrier",
    "add.f32 %f, %f, %f;": re.escape("unknown instruction `add.f32`"),
    "mul.rn.ftz.f32 %f, %f, %f;": "unknown instruction",
    "mov.u32 %r0, %clock;": "unknown operand `%clock`",
}


@pytest.mark.parametrize("body", FAULTS)
def test_faults(run, body):
    with pytest.raises(RuntimeError, match=FAULTS[body]):
        run(body)


def test_memory_that_may_only_be_read(run):
    with pytest.raises(RuntimeError, match="read-only"):
        run("", is_writable=False)
