import importlib
import os
import zlib
from collections import defaultdict

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("checks")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=10)
settings.load_profile("seeded")

# Every Vulkan test runs under the validation layer, which reports on standard output.
os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
os.environ["VK_LAYER_ENABLES"] = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"

# Idle threads of OpenMP and OpenBLAS would spin on the cores that other tests need.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="one case of each test that is not slow")
    parser.addoption("--cuda", action="store_true", help="check results on the stand-in libcuda")
    parser.addoption("--sample", action="store_true", help="fewer types of a reduction on Vulkan")


def pytest_configure(config):
    if config.option.quick:
        settings.load_profile("quick")
    if config.option.sample:
        importlib.import_module("checks").sample_on_vulkan()
    if config.option.cuda:
        importlib.import_module("checks").use_cuda()


def pytest_collection_modifyitems(config, items):
    if not config.option.quick:
        return
    cases = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow"):
            cases[item.nodeid.partition("[")[0]].append(item)
    # Cases of one type share Vulkan's pipelines, which take longer to build than to test.
    kept = [
        min(choice, key=lambda case: (not is_float32(case), zlib.crc32(case.nodeid.encode())))
        for choice in cases.values()
    ]
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


def is_float32(case):
    return "float32" in case.name or "f4" in case.name


@pytest.fixture(autouse=True)
def _validation_is_silent(capfd):
    yield
    assert "Validation" not in capfd.readouterr().out
