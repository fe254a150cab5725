"""fake_quantize has the bits of the libraries that define each format.

docs/quantization.md lists where it departs from them, and test_casts.py covers those inputs.
"""

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest
import torch
from checks import assert_same_bits
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from recipes import MX_ELEMENTS, NF4
from samples import sample

import tensorstats as ts

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*torch.jit.script_method")]


def weights(rows=256):
    """Rows of many sizes; then multiples of 1/64, which have ties and peaks at powers of two."""
    x = sample("ordinary", "f4", (rows, 128)) * np.geomspace(1e-4, 1e4, rows, dtype="f4")[:, None]
    x[::4] = np.random.default_rng(0).integers(-512, 513, x[::4].shape) / 64
    x[1, :64] = 0
    return x


@pytest.mark.parametrize("name", list(MX_ELEMENTS)[:-1])
@pytest.mark.parametrize(("rounding", "mode"), [("floor", "FLOOR"), ("up", "RCEIL")])
def test_mx_has_the_bits_of_torchao(name, rounding, mode):
    from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_dtype, to_mx

    elements = (
        name[2:] if "fp6" in name else getattr(torch, MX_ELEMENTS[name] + "_x2" * (name[-1] == "4"))
    )
    for dtype in (torch.float32, torch.bfloat16):
        x = torch.from_numpy(weights()).to(dtype)
        scales, codes = to_mx(x, elements, 32, ScaleCalculationMode[mode])
        theirs = to_dtype(codes, scales, elements, 32, torch.float32)
        assert_same_bits(ts.fake_quantize(x, name, scale_rounding=rounding), theirs)


@pytest.mark.parametrize("name", MX_ELEMENTS)
def test_mx_has_the_values_of_gfloat(name):
    x = weights(8).reshape(-1, 32)
    x[-1] *= np.float32(2**-140)  # the least scale
    info = getattr(gfloat.formats, f"format_info_{name.replace('fp4', 'fp4_e2m1')}")
    theirs = [
        gfloat.quantize_block(info, row.astype(float), gfloat.compute_scale_amax) for row in x
    ]
    np.testing.assert_array_equal(ts.fake_quantize(x, name), theirs)


def test_nvfp4_has_the_bits_of_torchao():
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

    for x in map(torch.from_numpy, (weights(), weights()[::4].copy(), weights()[:100])):
        scale = per_tensor_amax_to_scale(x.abs().max())
        theirs = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=scale).dequantize(torch.float32)
        assert_same_bits(ts.fake_quantize(x, "nvfp4"), theirs)


@pytest.mark.parametrize("block_size", [None, 128])
def test_nf4_has_the_bits_of_bitsandbytes(block_size):
    from bitsandbytes import functional

    x, cuts = weights(), (NF4[:-1] + NF4[1:]) / 2
    x[2] = np.resize([1, *cuts, *np.nextafter(cuts, 2), *np.nextafter(cuts, -2)], 128)
    codes, state = functional.quantize_4bit(
        torch.from_numpy(x), blocksize=block_size or 64, quant_type="nf4"
    )
    theirs = functional.dequantize_4bit(codes, state)
    assert_same_bits(ts.fake_quantize(x, "nf4", block_size=block_size), theirs)


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int8", "uint8", "int16", "uint16"])
def test_integers_have_the_bits_of_onnx(dtype):
    x = weights().clip(-1000, 1000)
    scales = np.resize(np.float32([1 / 32, 0.1, 0.37, 3]), 128)
    zeros = np.resize([0, 1, 2, 3, ml_dtypes.iinfo(dtype).max], 128).astype(dtype)
    graph = helper.make_graph(
        [
            helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
            helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
        ],
        "round trip",
        *([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"),
        [numpy_helper.from_array(scales, "scale"), numpy_helper.from_array(zeros, "zero")],
    )
    (theirs,) = ReferenceEvaluator(helper.make_model(graph)).run(None, {"x": x})
    ours = ts.fake_quantize(x, dtype, scale=scales, zero_point=zeros, channel_axis=1)
    assert_same_bits(ours, theirs)
