"""NVIDIA's assembler takes the PTX that the driver is given, and makes lean code of it."""

import re
from pathlib import Path

import pytest
from ptx_tools import (
    LAYOUTS,
    MOST_INSTRUCTIONS,
    assemble,
    instructions_for_each_element,
    modules_loaded_by,
    stats_module,
)
from reference import DTYPES

SHADERS = sorted(path.stem for path in Path(__file__).parents[2].glob("shaders/*.comp"))
ARCHITECTURES = ["sm_75", "sm_90", "sm_120"]
STATS_CALLS = [call for _, call in LAYOUTS.values()]
OTHER_CALLS = [
    "ts.argmax(x)",
    "ts.prod(x)",
    "ts.histogram(x, 9)",
    "ts.compare(x, x)",
    "ts.vecdot(x, x)",
    "ts.cast_report(x, 'int8')",
    "ts.arange(9, device='cuda')",
    "ts._tensorstats.run_baseline(x._memory, True, 4)",
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def modules():
    return modules_loaded_by(STATS_CALLS + OTHER_CALLS, [*MOST_INSTRUCTIONS, "float64"])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("shader", SHADERS)
def test_each_shader_assembles_without_spills(modules, shader, architecture, tmp_path):
    variants = [module for module in modules if module.shader == shader]
    widest = max(
        variants, key=lambda m: [m.constants.get(k) or 0 for k in ("TYPE_BITS", "FEATURES")]
    )
    assert assemble(widest.text, architecture, tmp_path) == 0


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("dtype", MOST_INSTRUCTIONS)
def test_stats_of_the_common_types_is_lean(modules, dtype, architecture, tmp_path):
    module = stats_module(modules, dtype, "contiguous")
    assert assemble(module.text, architecture, tmp_path) == 0
    if architecture == "sm_90":
        assert 8 < instructions_for_each_element(module, tmp_path) <= MOST_INSTRUCTIONS[dtype]


def has_array_in_memory(module):
    """Clang may declare a stack that it does not use."""
    return bool(re.search(r"\b(add|or|ld|st)\.[^;]*%SP", module.text))


def test_arrays_are_in_registers(modules):
    assert not [module.shader for module in modules if has_array_in_memory(module)]


def test_no_float_operation_may_be_fused_flushed_or_approximated(modules):
    names = {name for m in modules for name in re.findall(r"[a-z][\w.]*\.f(?:32|64)\b", m.text)}
    rounding = {name for name in names if re.match("add|sub|mul|fma|mad|div", name)}
    assert {"add.rn.f32", "fma.rn.f32"} <= rounding
    assert not [name for name in rounding if ".rn." not in name]
    assert not [name for name in names if re.search("ftz|approx", name)]


@pytest.mark.full_only
def test_every_type_and_layout_assembles_without_spills(tmp_path):
    calls = [*STATS_CALLS, *OTHER_CALLS, "ts.stats(x, 0, where=mask)"]
    for module in modules_loaded_by(calls, [dtype.name for dtype in DTYPES]):
        assert not has_array_in_memory(module), module.constants
        for architecture in ARCHITECTURES:
            assert assemble(module.text, architecture, tmp_path) == 0, module.constants
