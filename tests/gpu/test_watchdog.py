"""A system resets a GPU whose submission runs for two seconds."""

import pytest

pytestmark = pytest.mark.slow


# These many elements take half a second at 1 G and 32 M a second, far below any such GPU's speed.
@pytest.mark.parametrize(("kind", "most"), [("discrete", 2**29), ("integrated", 2**24)])
def test_a_long_call_is_cut_into_short_submissions(run_with_faults, kind, most):
    """The shaders are not run, so the memory is never touched, and a call may fail at its end."""
    run_with_faults(f"""
        import contextlib
        from checks import counting
        from tensorstats._inputs.device_array import allocate
        switch_on("is_{kind}")
        device = ts.to_device(0)._device
        switch_on("drops_dispatches")
        for call, dtype, cost in (
            (ts.sum, "i1", 1),
            (ts.sum, "f8", 4),
            (ts.argmax, "f4", 4),
            (lambda x: ts.histogram(x, 10, (0, 1)), "f4", 4),
        ):
            x = allocate(device, (2**30 // np.dtype(dtype).itemsize + 9,), np.dtype(dtype))
            with counting() as taken, contextlib.suppress(ts.DeviceError):
                call(x)
            assert x.size * cost / taken["submissions"] <= {most}, (call, taken)
            del x
    """)
