"""No shader reads or writes outside its buffers. A software driver would let that pass, so the
validation layer rewrites the shaders to check each access, which makes them slow to build."""

import pytest

pytestmark = pytest.mark.slow

CHECKED = {"VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_GPU_ASSISTED_EXT"}
SAMPLE = [("sum", "float32", "whole"), ("arange", "int8", "whole")]
EVERY_SHADER_AND_LAYOUT = [
    ("histogram", "float16", "sliced"),
    ("stats", "bfloat16", "columns"),
    ("stats", "bfloat16", "masked tokens"),
    ("stats", "float8_e4m3fn", "odd columns, of any bits"),
    ("stats", "float64", "short rows, of any bits"),
    ("stats", "float32", "masked elements"),
    ("var", "int8", "rows"),
    ("var", "int16", "middle axis"),
    ("argmax", "float32", "transposed"),
    ("prod", "float32", "rows"),
    ("quantile", "float32", "columns"),
    ("quantized_mean", "int8", "columns"),
    ("Accumulator", "bfloat16", "masked tokens"),
    ("compare", "bfloat16", "masked elements"),
    ("cast_report", "float32", "rows"),
    ("vecdot", "float32", "masked tokens"),
]


@pytest.mark.parametrize(
    "cases",
    [SAMPLE, pytest.param(EVERY_SHADER_AND_LAYOUT, marks=pytest.mark.full_only)],
    ids=["sample", "every shader and layout"],
)
def test_no_access_is_out_of_bounds(run_with_faults, cases):
    script = f"""
        from tensorstats._device_check.cases import Case, run_case
        switch_on("is_discrete")
        for case in {cases}:
            assert run_case(Case(*case), "vulkan") is None, case
        print("now with a short buffer", flush=True)
        ctypes.c_int.in_dll(loader, "missing_bytes").value = 16
        ts.sum(ts.to_device(x))
    """
    sound, shortened = run_with_faults(script, **CHECKED).split("now with a short buffer")
    assert sound == ""
    assert "access out of bounds" in shortened
