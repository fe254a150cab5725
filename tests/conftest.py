import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("checks")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.load_profile("seeded")

# Every Vulkan test runs under the validation layer, which reports on standard output.
os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
os.environ["VK_LAYER_ENABLES"] = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"


@pytest.fixture(autouse=True)
def _validation_is_silent(capfd):
    yield
    assert "Validation" not in capfd.readouterr().out
