"""PyTorch and JAX tensors, and other DLPack producers."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import torch
from checks import assert_same_bits, assert_same_stats, run_script
from samples import sample
from stand_ins import Accelerator, OldProducer

import tensorstats as ts
from tensorstats._inputs.arguments import unpack


def to_torch(x):
    return torch.from_numpy(x.view(np.uint8)).view(getattr(torch, x.dtype.name))


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
def test_torch_tensors_are_read_in_place(dtype):
    x = sample("with_specials", dtype, (9, 40))
    tensor = to_torch(x).T[1::2, 2:]
    assert_same_stats(ts.stats(tensor, 0), reference.stats(x.T[1::2, 2:], 0))
    assert unpack(tensor, None).data.ctypes.data == tensor.data_ptr()


@pytest.mark.parametrize("dtype", [d for d in reference.DTYPES if d.itemsize < 8], ids=str)
def test_jax_arrays_are_read_in_place(dtype):
    x = sample("with_specials", dtype, (9, 40))
    tensor = jnp.asarray(x)
    assert_same_stats(ts.stats(tensor, 1), reference.stats(x, 1))
    assert unpack(tensor, None).data.ctypes.data == tensor.unsafe_buffer_pointer()


@pytest.mark.slow
def test_a_jax_array_spread_over_devices():
    result = run_script(
        """
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        sharding = NamedSharding(Mesh(np.array(jax.devices()), "x"), PartitionSpec("x"))
        print(ts.sum(jax.device_put(np.arange(8.0), sharding)))
        """,
        JAX_NUM_CPU_DEVICES="2",
    )
    assert result.stdout == "28.0\n"


def test_tensors_that_require_gradients():
    weight = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
    assert (ts.sum(weight), ts.sum(weight * 2)) == (3, 6)
    assert unpack(weight, None).data.ctypes.data == weight.data_ptr()
    assert weight.requires_grad


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8"])
def test_lazy_negation_is_applied_without_a_copy(dtype):
    x = sample("with_specials", dtype, (70, 90))
    tensor = torch._neg_view(to_torch(x))
    assert unpack(tensor, None).data.ctypes.data == x.ctypes.data
    for axis in (None, 0, 1):
        assert ts.stats(tensor, axis) == ts.stats(-x, axis)
        assert_same_bits(ts.argmax(tensor, axis), ts.argmax(-x, axis))


def test_odd_shapes_and_masks():
    assert ts.sum(torch.tensor(2.5)) == 2.5
    assert ts.sum(torch.empty(0, 3), 0).tolist() == [0, 0, 0]
    assert ts.sum(torch.ones(3).expand(4, 3)) == 12
    assert ts.sum(torch.arange(4), where=torch.tensor([True, False, False, True])) == 3
    assert ts.max(jnp.arange(4), where=jnp.arange(4) < 0, initial=torch.tensor(7)) == 7


def test_a_torch_dtype_names_the_result_type():
    assert_same_bits(ts.sum(torch.ones(3), dtype=torch.bfloat16), np.array(3, "bfloat16"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_inside_a_compiled_model():
    seen, out = [], np.empty((), np.float32)

    def hook(module, inputs, output):
        seen.append(ts.stats(output, where=output > 0).sum)
        ts.max(output, initial=0, out=out)

    model = torch.nn.ReLU()
    model.register_forward_hook(hook)
    torch.compile(model, backend="eager")(torch.tensor([1.0, -2.0, 4.0]))
    assert (seen, out) == ([5], 4)


def test_a_jax_tracer_gets_jaxs_own_explanation():
    with pytest.raises(jax.errors.TracerArrayConversionError):
        jax.jit(lambda x: ts.sum(x))(jnp.ones(2))


def view_of_freed_storage():
    tensor = torch.ones(1000)
    view = tensor[8:]
    tensor.untyped_storage().resize_(0)
    return view


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: torch.ones(2, dtype=torch.complex64).conj(), TypeError, "complex64"),
        (lambda: jnp.ones(2, jnp.complex64), TypeError, "complex64"),
        (lambda: jnp.ones(2, jnp.int2), TypeError, "int2"),
        (lambda: torch.ones(2, device="meta"), TypeError, "meta"),
        (lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), TypeError, "nested"),
        (lambda: torch.ones(2).to_sparse(), TypeError, "sparse_coo"),
        (lambda: torch.ones(2, dtype=torch.uint8).view(torch.uint2), TypeError, "uint2"),
        (view_of_freed_storage, BufferError, "storage was freed"),
        (lambda: torch._efficientzerotensor(2), BufferError, "no data"),
        (lambda: torch.ones((1,) * 65), ValueError, "65 dimensions"),
    ],
)
def test_tensors_that_cannot_be_read(make, error, cause):
    with pytest.raises(error, match=cause):
        ts.sum(make())


@pytest.mark.parametrize("producer", [OldProducer, Accelerator])
def test_other_producers_are_read_and_let_go(producer):
    x = np.arange(6.0)
    assert ts.sum(producer(x)) == 15
    watcher = weakref.ref(x)
    del x
    gc.collect()
    assert watcher() is None
