"""Dask and torch.distributed give the bits of one call. Every process is on loopback."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
import reference
from checks import assert_same_bits, assert_same_stats, run_script
from dask.distributed import Client, LocalCluster
from samples import cancelling, sample

import tensorstats as ts

CALLS = [(op, {}) for op in (*reference.REDUCTIONS, "minmax") if "prod" not in op] + [
    ("norm", {"ord": 1}),
    ("norm", {"ord": np.inf}),
    ("var", {"ddof": 1, "dtype": "f8"}),
    ("max", {"initial": 1}),
]


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("with_specials", "float32"), ("few_values", "bfloat16"), ("ordinary", ">i2")],
)
@pytest.mark.parametrize(
    ("axis", "chunks"), [(None, (4, 9)), (0, ((1, 0, 11), 20)), (1, (5, -1))], ids=str
)
def test_every_reduction_is_lazy_and_has_the_same_bits(kind, dtype, axis, chunks):
    x = sample(kind, dtype, (12, 30))
    options = {
        "where": sample("ordinary", bool, x.shape) | (np.arange(12) == 5)[:, None],
        "keepdims": axis == 0,
    }
    for op, arguments in CALLS:
        function = getattr(ts, op)
        lazy = function(da.from_array(x, chunks), axis, **options, **arguments)
        expected = function(x, axis, **options, **arguments)
        for ours, theirs in (
            zip(lazy, expected, strict=True) if op == "minmax" else [(lazy, expected)]
        ):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            assert_same_bits(ours.compute(scheduler="sync"), theirs, f"{op} {arguments}")


def test_products_masked_chunks_and_lazy_masks():
    x = np.ma.masked_equal(np.arange(-6, 6).reshape(3, 4), 0)
    lazy = da.from_array(x, 2)
    assert ts.prod(lazy).compute() == ts.prod(x)
    assert ts.argmin(abs(lazy), (1, 0)).compute() == 5
    assert ts.stats(lazy, 0, where=lazy > -5).compute() == ts.stats(x, 0, where=x > -5)
    assert ts.sum(lazy, device="vulkan").compute() == -6
    assert ts.sum(da.from_array(np.array(3))).compute() == 3
    assert ts.max([1], initial=da.arange(4).max()) == 3
    accumulator = ts.Accumulator()
    accumulator.update(da.from_array(np.array(3)))
    assert accumulator.stats() == ts.stats(da.from_array(np.array(3))).compute() == ts.stats(3)


def test_a_wrapper_that_only_could_be_lazy_is_read_at_once():
    class LikeXarray(list):
        def __dask_graph__(self):
            return None

    assert ts.sum(LikeXarray([1, 2])) == 2 * ts.median(LikeXarray([1, 2])) == 3


def test_nothing_is_computed_early_and_bad_calls_fail_at_once():
    broken = da.from_delayed(dask.delayed(int)("no"), (4,), "f4")
    lazy = [ts.stats(broken), ts.sum(broken), ts.argmax(broken.rechunk(2))]
    assert all(map(dask.is_dask_collection, lazy))
    with pytest.raises(np.exceptions.AxisError):
        ts.sum(broken, 1)
    with pytest.raises(ValueError, match="does not broadcast"):
        ts.sum(broken, where=[True] * 3)
    with pytest.raises(TypeError, match="out cannot hold"):
        ts.sum(broken, out=np.zeros(()))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        ts.sum(broken[broken > 0])
    with pytest.raises(TypeError, match=r"pass q.compute\(\)"):
        ts.quantized_mean(broken, scale=1, zero_point=0)


@pytest.mark.parametrize("function", [ts.min, ts.argmin])
def test_an_empty_slice_is_refused_when_it_is_computed(function):
    with pytest.raises(ValueError, match="no element is selected"):
        function(da.ones(4, chunks=2), where=False).compute()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("chunks", [(1000, 60), (333, 7), ((1, 998, 1), (59, 1))], ids=str)
@pytest.mark.slow
def test_two_worker_processes(client, chunks):
    x = cancelling(np.float32, 30_000).reshape(1000, 60)
    lazy = da.from_array(x, chunks)
    local, remote = (ts.Accumulator(1, distribution=True) for _ in range(2))
    local.update(x)
    with dask.config.set(scheduler=client):
        for axis in (None, 0):
            assert_same_stats(ts.stats(lazy, axis).compute(), ts.stats(x, axis).to_dict())
            assert_same_bits(ts.std(lazy, axis).compute(), ts.std(x, axis))
        assert_same_bits(ts.quantile(lazy, [0.1, 0.5]), ts.quantile(x, [0.1, 0.5]))
        assert_same_bits(ts.histogram(lazy)[0], ts.histogram(x)[0])
        remote.update(lazy)
    assert remote.to_bytes() == local.to_bytes()


@pytest.mark.slow
def test_a_killed_worker(client, tmp_path):
    x, victim = cancelling(np.float64, 20_000), tmp_path / "victim"

    def die_once(chunk, block_id=None):
        if block_id == (25,) and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    lazy = da.from_array(x, 1000).map_blocks(die_once, meta=x[:0])
    assert_same_stats(client.compute(ts.stats(lazy)).result(), ts.stats(x).to_dict())
    assert int(victim.read_text()) not in client.run(os.getpid).values()


@pytest.mark.slow
def test_two_gloo_ranks(tmp_path):
    def rank(number):
        script = f"""
            import pytest, torch.distributed as dist
            from samples import cancelling
            dist.init_process_group("gloo", "file://{tmp_path}/store", rank={number}, world_size=2)
            x = cancelling(np.float32, 3000).reshape(-1, 3)
            whole = ts.Accumulator(1, distribution=True)
            whole.update(x)
            for cut in (0, 1, 777):
                mine = ts.Accumulator(1, distribution=True)
                for batch in np.array_split(np.split(x, [cut])[{number}], 3)[: cut + 3 * {number}]:
                    mine.update(batch)
                print(mine.across_ranks().to_bytes() == whole.to_bytes())
            with pytest.raises(ValueError, match="cannot merge"):
                ts.Accumulator({number}).across_ranks()
            dist.destroy_process_group()
        """
        return run_script(script, GLOO_SOCKET_IFNAME="lo").stdout

    with ThreadPoolExecutor(2) as pool:
        assert all(output.endswith("True\n" * 3) for output in pool.map(rank, range(2)))
