import gc

import pytest
import stand_in_cuda


@pytest.fixture(autouse=True)
def _stand_in_has_no_complaint(monkeypatch):
    stand_in_cuda.load()
    monkeypatch.setenv("TENSORSTATS_CUDA", "1")
    yield
    assert stand_in_cuda.take_complaint() == ""
    if stand_in_cuda.LENT:  # a traceback may still hold one
        gc.collect()
    assert not stand_in_cuda.LENT
