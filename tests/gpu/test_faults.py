"""A driver that fails gives an exception, and never a wrong number."""

import pytest
from checks import run_script

pytestmark = pytest.mark.slow


def test_each_call_in_turn_runs_out_of_memory(run_with_faults):
    output = run_with_faults("""
        ts._tensorstats.shrink_limits(block_bytes=2**17, staging_bytes=2**16)
        failure.value = OUT_OF_DEVICE_MEMORY

        def work():
            resident = ts.to_device(x)
            return ts.sum(resident, 1).tolist(), np.asarray(resident).tolist()

        # Up to the first success, what was built stays built. Then all the other calls are tried.
        for _ in range(2):
            for calls in itertools.count(1):
                countdown.value = calls
                try:
                    assert work() == (ts.sum(x, 1).tolist(), x.tolist())
                    break
                except ts.DeviceError as error:
                    assert "ran out of memory" in str(error)
                assert allocations.value in (0, 3)  # the device's own buffers
        print(calls > 50, countdown.value, allocations.value)
    """)
    assert output == "True 1 3\n"


def test_each_call_of_a_count_or_an_update_in_turn_runs_out_of_memory(run_with_faults):
    output = run_with_faults("""
        failure.value = OUT_OF_DEVICE_MEMORY
        resident, expected = ts.to_device(x[:, :99]), ts.Accumulator(0, True)
        expected.update(x[:, :99])
        for calls in itertools.count(1):
            countdown.value, accumulator = calls, ts.Accumulator(0, True)
            try:
                assert ts.histogram(resident)[0].sum() == 297
                accumulator.update(resident)
                assert accumulator.to_bytes() == expected.to_bytes()
                break
            except ts.DeviceError as error:
                assert "ran out of memory" in str(error)
            assert accumulator.stats().size.sum() in (0, 297)
        del accumulator
        countdown.value = 0
        print(calls > 30, ts.max(resident), allocations.value)
    """)
    assert output == "True 40098.0 4\n"


@pytest.mark.parametrize(
    "loss",
    [
        "failure.value, countdown.value = DEVICE_LOST, 4",
        "switch_on('drops_commands')",
    ],
    ids=["reported", "silent"],
)
def test_a_lost_device_stays_lost(run_with_faults, loss):
    output = run_with_faults(f"""
        resident = ts.to_device(x)
        ts.sum(resident)
        {loss}
        for call in (ts.sum, np.asarray, lambda _: ts.to_device(x)):
            with pytest.raises(ts.DeviceError, match="the device was lost.*restart Python"):
                call(resident)
        del resident
        print(ts.max(x))
    """)
    assert output == "59999.0\n"


@pytest.mark.parametrize(
    "fault",
    [
        "failure.value, countdown.value = DEVICE_LOST, 1",
        "switch_on('drops_last_group'); update(resident)",
    ],
    ids=["lost", "cut short"],
)
def test_an_accumulator_with_incomplete_totals_cannot_be_read(run_with_faults, fault):
    run_with_faults(f"""
        accumulator, resident = ts.Accumulator(0), ts.to_device(x)
        update = accumulator.update
        update(resident)
        {fault}
        for read in (accumulator.stats, accumulator.to_bytes, lambda: accumulator + accumulator):
            with pytest.raises(ts.DeviceError, match="was lost|totals are incomplete"):
                read()
    """)


def test_a_shader_that_is_cut_short_is_noticed(run_with_faults):
    output = run_with_faults("""
        ts.to_device(x)  # past the check on opening
        for axis in (None, 0, 1):
            switch_on("drops_last_group")
            with pytest.raises(ts.DeviceError, match="did not run the whole shader"):
                ts.sum(x, axis, device="vulkan")
        print(ts.sum(x, device="vulkan") == ts.sum(x))
    """)
    assert output == "True\n"


@pytest.mark.parametrize(
    "sabotage",
    [
        "if opcode == OP_FSUB: words[0] ^= OP_FSUB ^ OP_FADD",
        "if opcode == OP_DECORATE and words[2] == NO_CONTRACTION: words[2] = RELAXED_PRECISION",
    ],
    ids=["adds instead of subtracting", "simplifies precise steps"],
)
def test_a_device_with_wrong_arithmetic_is_refused(run_with_faults, sabotage):
    run_with_faults(f"""
        @on_each_instruction
        def sabotage(opcode, words):
            {sabotage}

        name = ts.devices()[1].description
        for call in (ts.sum, ts.to_device, ts.histogram):
            with pytest.raises(ts.DeviceError, match="got a known sum wrong") as error:
                call(x, device="vulkan")
            assert name in str(error.value)
    """)


def test_every_float_addition_in_the_built_shader_is_precise(run_with_faults):
    output = run_with_faults("""
        precise, additions = set(), set()

        @on_each_instruction
        def note(opcode, words):
            if opcode == OP_DECORATE and words[2] == NO_CONTRACTION:
                precise.add(int(words[1]))
            if opcode in (OP_FADD, OP_FSUB):
                additions.add(int(words[2]))

        ts.sum(x[0, :99], device="vulkan")
        print(len(additions) > 8, additions - precise)
    """)
    assert output == "True set()\n"


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "has_low_limits"), [("bfloat16", False), ("float64", True)])
def test_a_discrete_card_with_unmappable_memory_full_of_garbage(
    run_with_faults, dtype, has_low_limits
):
    """Whole, by rows and by columns, with each form of mask."""
    output = run_with_faults(f"""
        from checks import assert_same_bits
        from samples import sample
        switch_on("is_discrete")
        if {has_low_limits}:
            switch_on("has_low_limits")
        x = sample("with_specials", np.dtype("{dtype}"), (131, 1096))
        resident = ts.to_device(x)
        for axis in (None, 0, 1):
            for where in (x > 0, x[:, :1] > 0, x[:1] > 0):
                assert ts.stats(resident, axis, where=where) == ts.stats(x, axis, where=where)
            assert_same_bits(ts.nanargmax(resident, axis), ts.nanargmax(x, axis))
            assert_same_bits(ts.nanquantile(resident, 0.9, axis), ts.nanquantile(x, 0.9, axis))
        print(ts.devices()[1].kind)
    """)
    assert output == "discrete\n"


@pytest.mark.full_only
@pytest.mark.parametrize("dtype", ["bool", "int8", "float8_e4m3fn", "int16", "float16", "float32"])
def test_a_discrete_card_transposes_columns(run_with_faults, dtype):
    """With workgroups that lack columns or rows, short outputs, and rows in several runs."""
    run_with_faults(f"""
        from checks import device_limits
        from samples import sample
        switch_on("is_discrete")
        shapes = {{(1030, 40): 0, (9, 264): 0, (3, 5, 137, 32): (0, 2), (600, 2, 48): 0}}
        for (shape, axis), threads in itertools.product(shapes.items(), (0, 64)):
            x = sample("with_specials", np.dtype("{dtype}"), shape)
            with device_limits(threads=threads):
                assert ts.stats(x, axis, device="vulkan") == ts.stats(x, axis)
    """)


def test_a_discrete_card_gets_two_dispatches_and_little_scratch_memory(run_with_faults):
    run_with_faults("""
        from checks import counting
        switch_on("is_discrete")
        x = np.resize(x[0, :999].astype("bfloat16"), (8, 512, 4096))
        resident = ts.to_device(x)
        for axis, channels, most in (None, None, 0.03), ((0, 1), 2, 0.15):
            accumulator, expected = ts.Accumulator(channels), ts.stats(x, axis)
            with counting() as of_stats:
                assert ts.stats(resident, axis) == expected
            with counting() as of_update:
                accumulator.update(resident)
            assert accumulator.stats() == expected
            assert of_stats["submissions"] == 1
            for taken in of_stats, of_update:
                assert taken["dispatches"] == 2
                assert 0 < taken["scratch_bytes"] < most * x.nbytes
    """)


WITHOUT_VULKAN = """
    print([device.name for device in ts.devices()], ts.sum([1, 2]))
    ts.show_config()
    ts.stats(np.ones(3, "f4"), device="vulkan")
"""


def assert_only_the_cpu_works(result, cause):
    assert result.stdout.startswith("['cpu'] 3\n")
    assert cause in result.stdout
    assert f"tensorstats.DeviceError: {cause}" in result.stderr


@pytest.mark.parametrize(
    ("capabilities", "cure"),
    [("compute,utility", "start this NVIDIA container with"), ("all", "install")],
)
def test_a_missing_driver(tmp_path, capabilities, cure):
    absent = str(tmp_path / "absent.json")
    result = run_script(
        WITHOUT_VULKAN,
        check=False,
        VK_ICD_FILENAMES=absent,
        VK_DRIVER_FILES=absent,
        NVIDIA_VISIBLE_DEVICES="all",
        NVIDIA_DRIVER_CAPABILITIES=capabilities,
    )
    assert_only_the_cpu_works(result, f"no Vulkan driver was found; {cure}")


def test_a_missing_loader(tmp_path):
    (tmp_path / "libvulkan.so.1").write_text("not a library")
    result = run_script(WITHOUT_VULKAN, check=False, LD_LIBRARY_PATH=str(tmp_path))
    assert_only_the_cpu_works(result, "the Vulkan loader could not be opened")
