"""The runs of several processes merge into the bits of one."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from checks import run_script
from models import mlp, randn
from runs import sample_run

import tensorstats as ts


def assert_same(run, expected):
    assert sorted(run.names()) == sorted(expected.names())
    for name in run.names():
        for pooled in (False, True):
            stored = [each.accumulator(name, pooled=pooled).to_bytes() for each in (run, expected)]
            assert stored[0] == stored[1], name
            for step in range(expected._recording.step_count()):
                assert run.stats(name, step, pooled=pooled) == expected.stats(
                    name, step, pooled=pooled
                )


def merged(first, *others):
    total = copy.copy(first)
    for other in others:
        total.merge(other)
    return total


@pytest.mark.parametrize("dtype", [np.float64, np.float32, ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("options", [{}, {"channel_axis": -1, "distribution": True}])
def test_runs_merge_into_the_bits_of_one_in_each_step(dtype, options):
    rng = np.random.default_rng(0)
    whole, *ranks = (ts.Run(**options) for _ in range(4))
    for step in range(4):
        for number, rank in enumerate(ranks):
            x = (rng.standard_normal((number * 50, 3)) * 9).astype(dtype)
            for run in (whole, rank):
                run.record("all", x)
                if (step + number) % 2:
                    run.record("some", x[:7])
                if number == 2:
                    run.record("one", x)
        for run in (whole, *ranks) if step < 3 else ():
            run.step()
    before = pickle.dumps(ranks)
    assert_same(merged(*ranks), whole)
    assert_same(merged(*ranks[::-1]), whole)
    assert (merged(*ranks).notes(), pickle.dumps(ranks)) == ([], before)


def test_probabilities_down_to_subnormals_merge_exactly():
    x, run = np.exp(np.linspace(-103, 0, 100_000, dtype=np.float32)), ts.Run()
    run.record("x", x)
    run.step()
    assert merged(run, run).stats("x", 0) == ts.stats([x, x])
    assert merged(run, run).notes() == []


def test_a_step_without_its_exact_state_merges_closely_and_says_so():
    rng, runs = np.random.default_rng(0), [ts.Run(), ts.Run()]
    x = rng.standard_normal((2, 500)) * np.logspace(-100, 100, 500)
    for run, row in zip(runs, x, strict=True):
        run.record("x", row)
        run.step()
        assert run.stats("x", 0) == ts.stats(row)
    total = merged(*runs)
    assert total.stats("x") == ts.stats(x)
    assert total.stats("x", 0).to_dict() == pytest.approx(ts.stats(x).to_dict(), rel=1e-14)
    assert "merged from rounded statistics" in total.notes()[0]


def test_a_run_of_an_older_version_merges():
    old = ts.Run.load(Path(__file__).parents[1] / "fixtures/run_v2.tsrun")
    total, expected = merged(old, sample_run()), merged(sample_run(), sample_run())
    for name in total.names():
        assert total.stats(name) == expected.stats(name)
        found, right = (run.stats(name, 1, pooled=True).to_dict() for run in (total, expected))
        assert found == pytest.approx(right, nan_ok=True)


def test_the_earliest_nan_of_any_rank_is_kept():
    runs = [ts.Run(), ts.Run()]
    for step in range(3):
        for rank, run in enumerate(runs):
            run.record(f"x{rank}", np.nan if step == 2 - rank else 1.0)
            run.step()
    assert merged(*runs).first_nonfinite() == merged(*runs[::-1]).first_nonfinite()
    assert merged(*runs).first_nonfinite().tensor == "x1"


def test_unlike_runs_are_refused_and_nothing_changes():
    run, late = sample_run(), sample_run()
    late.step()
    for other, words in [(late, "steps is 3 into one with 2"), (ts.Run(), "channel_axis is None")]:
        with pytest.raises(ValueError, match=words):
            run.merge(other)
    with pytest.raises(TypeError, match="not Accumulator"):
        run.merge(ts.Accumulator())
    assert pickle.dumps(run) == pickle.dumps(sample_run())


def test_parameters_count_once_only_if_they_are_replicas():
    def run_with(factor):
        (model := mlp())[0].weight.data *= factor
        with ts.watch(model, parameters=True) as run:
            model(randn(3, 8))
        return run

    a, b, c = map(run_with, (1, 2, 3))
    for total in (
        merged(a, b, a, b),
        merged(a, merged(a, b), b),
        merged(merged(a, b), merged(b, a)),
    ):
        assert [total.stats(name).size for name in ("0.weight", "0.bias", "")] == [256, 16, 48]
    with pytest.raises(ValueError, match="one at a time"):
        merged(a, b).merge(merged(b, c))


RANK = """
    import torch, torch.distributed as dist
    from models import mlp, randn
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo", "file://{folder}/store", rank={rank}, world_size=2)
    for kind in ("ddp", "fsdp"):
        # The norm's two shards start out equal, and one rank has no part of the last layer.
        model = inner = torch.nn.Sequential(mlp(), torch.nn.LayerNorm(4), torch.nn.Linear(4, 1))
        if kind == "ddp":
            model = torch.nn.parallel.DistributedDataParallel(inner)
        else:
            for module in (inner[0], inner):
                fully_shard(module)
        optimizer, seen = torch.optim.SGD(model.parameters(), 0.1), []

        def keep(name, x):
            seen.append((step, name, x.detach().clone()))

        def hook(name, x):
            keep(name, x)
            x.register_hook(lambda gradient: keep(name + ":grad", gradient))

        for name, module in inner.named_modules():
            module.register_forward_hook(lambda m, args, x, name=name: hook(name, x))
        options = dict(gradients=True, parameters=True, channel_axis=-1)
        with ts.watch(inner, optimizer=optimizer, **options) as run:
            for step in range(3):
                model(randn(3 + {rank}, 8) + step).square().mean().backward()
                for name, p in inner.named_parameters():
                    for key, x in ((name, p), (name + ":grad", p.grad)):
                        if kind == "fsdp" or {rank} == 0:
                            keep(key, x.to_local() if kind == "fsdp" else x)
                optimizer.step()
                optimizer.zero_grad()
        dist.all_gather_object(ranks := [None, None], (run, seen))
        torch.save(ranks, f"{folder}/{{kind}}{rank}")
    dist.destroy_process_group()
"""


@pytest.mark.slow
def test_ddp_and_fsdp2_on_two_ranks(tmp_path):
    def rank(number):
        run_script(RANK.format(folder=tmp_path, rank=number), GLOO_SOCKET_IFNAME="lo")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(rank, range(2)))
    for kind in ("ddp", "fsdp"):
        runs, tensors = zip(*torch.load(tmp_path / f"{kind}0", weights_only=False), strict=True)
        whole = ts.Run(channel_axis=-1)
        for step in range(3):
            for _, name, x in (each for seen in tensors for each in seen if each[0] == step):
                whole.record(name, x)
            whole.step()
        assert_same(total := merged(*runs), whole)
        sizes = [
            total.stats(name, 0, pooled=True).size for name in ("1.weight", "0.0.weight:grad", "")
        ]
        assert sizes == [4, 16 * 8, 3 + 4]
        assert total.first_nonfinite() is None


def test_a_run_is_not_merged_into_itself():
    with pytest.raises(ValueError, match="into itself"):
        (run := ts.Run()).merge(run)
