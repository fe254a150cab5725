"""Times tensorstats, its peers and the read limit in one run, and prints Markdown tables."""

import argparse
import os
import re
import sys
from importlib.metadata import version
from pathlib import Path

# Before the libraries load: an idle OpenMP worker would spin through the next timed call.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("helpers", "")]

import numpy as np
import torch
from accuracy import sampled_truths, worst_error
from awkward import run_awkward
from cases import MIB, chosen_cases, normal
from contenders import PEERS, tensorstats_call
from distributions import run_counting, run_distributions, run_real_updates
from dots import run_dots
from interrupts import run_interrupts
from oracle_speed import run_operations, run_oracle
from products import run_cumsum, run_matmul
from ranges_and_means import run_means, run_ranges
from tables import print_header, print_row, verdict
from timing import best_times, readers
from watching import run_overhead, run_watching

import tensorstats as ts
from tensorstats import _tensorstats

PEER_BUDGET = 0.3  # seconds for each peer in each row
AVX2_TARGET = 0.6


def on_avx2(call):
    def forced():
        _tensorstats.set_isa("avx2")
        call()
        _tensorstats.set_isa("avx512")

    return forced


def time_ours(case, x, ours, rivals, rounds):
    """Seconds for us, and for the baselines that must be taken at the same moment."""
    limit = readers(x)
    calls = {"ours": ours, **limit, **rivals}
    if _tensorstats.get_isa() == "avx512":
        calls["avx2"] = on_avx2(ours)
    if "normal" in case.targets:
        calls["normal"] = tensorstats_call(case.op, normal(x.size).astype(x.dtype), None, None)
    times = best_times(calls, rounds)
    return times | {"L": min(times[name] for name in limit)}


def run_case(case, options):
    x = case.make()
    work = (case.op, x, case.axis, case.where)
    ours = tensorstats_call(*work)
    peers = {name: call for name in options.peers if (call := PEERS[name](*work))}
    times = best_times(peers, 2, PEER_BUDGET)
    # The fastest peers then take turns with us. The slow ones would only lengthen the run.
    close = [name for name in peers if times[name] < min(1.5 * min(times.values()), 0.15)]
    times |= time_ours(case, x, ours, {name: peers[name] for name in close}, options.rounds)
    for baseline, names in (("peer", PEERS), ("NumPy and PyTorch", ("NumPy", "PyTorch"))):
        times[baseline] = min((times[name] for name in names if name in peers), default=np.nan)
    truths = None if options.no_errors else sampled_truths(*work)

    def cell(name, call):
        error = f" ({worst_error(case.op, call(), truths):.2g})" if truths else ""
        return f"{x.nbytes / times[name] / 1e9:.3g}{error}"

    print_row(
        case.name,
        ", ".join(
            verdict(times[by] / times["ours"], least, by)
            for by, least in case.targets.items()
            if not np.isnan(times[by])
        ),
        verdict(times["ours"] / times["avx2"], AVX2_TARGET, "AVX-512") if "avx2" in times else "",
        f"{x.nbytes / times['L'] / 1e9:.3g}",
        cell("ours", ours),
        *(cell(name, peers[name]) if name in peers else "" for name in options.peers),
    )


def run_sizes(options):
    print_header("Elements", "sum, µs", "against its targets", "stats, µs", "against its targets")
    largest = options.mebibytes * MIB  # elements: four times the other arrays
    counts = [10**power for power in range(2, 8)] + [largest // 10, largest]
    data, earlier = np.resize(normal(min(largest, 2**26)), largest), {}
    for count in sorted(count for count in counts if count <= largest):
        cells = []
        for op in ("sum", "stats"):
            work = (op, data[:count], None, None)
            targets = {"NumPy": 1} | ({"PyTorch": 1} if op == "stats" else {})
            if (op, count) == ("sum", 100):
                targets = {"NumPy": 2, "bottleneck": 0.5}
            calls = {"ours": tensorstats_call(*work)} | {
                name: PEERS[name](*work) for name in targets
            }
            times = best_times(calls, options.rounds, PEER_BUDGET)
            notes = [verdict(times[by] / times["ours"], least, by) for by, least in targets.items()]
            if count == largest:
                notes.append(verdict(times["ours"] / earlier[op], 12, "the time of a tenth", True))
            if count == largest // 10:
                earlier[op] = times["ours"]
            cells += [f"{times['ours'] * 1e6:,.2f}", ", ".join(notes)]
        print_row(f"{count:,}", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-k",
        "--only",
        default="",
        help="a regex for rows, or for arithmetic, sizes, ranges, quantized, matmul, cumsum, "
        "vecdot, distributions, counting, updates, awkward, overhead, interrupts, watch, oracle "
        "or assert_op",
    )
    parser.add_argument("--mebibytes", type=int, default=256, help="of the larger arrays")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--no-errors", action="store_true", help="skip the slow exact reference")
    parser.add_argument("--isa", choices=_tensorstats.supported_isas(), help="of the kernels")
    options = parser.parse_args()
    _tensorstats.set_isa(options.isa or _tensorstats.get_isa())

    torch.set_num_threads(ts.get_num_threads())
    np.seterr(all="ignore")  # the peers overflow
    packages = ("numpy", "torch", "jax", "bottleneck", "numbagg")
    print(
        f"tensorstats {ts.__version__}, {_tensorstats.get_isa()}, {ts.get_num_threads()} threads;",
        end=" ",
    )
    print(", ".join(f"{name} {version(name)}" for name in packages))
    print("Speeds are in GB/s, with the worst error in units in the last place in parentheses.")
    print("Ratios are of speed, with the target in parentheses, and in bold where it is missed.")
    cases = chosen_cases(options.only, options.mebibytes)
    if cases:
        print_header("Work", "Ratio", "With AVX2", "L", "tensorstats", *options.peers)
    for case in cases:
        run_case(case, options)
    if re.search(options.only, "sizes"):
        run_sizes(options)
    if re.search(options.only, "ranges"):
        run_ranges(options.rounds)
    if re.search(options.only, "quantized"):
        run_means(options.rounds)
    if re.search(options.only, "matmul"):
        run_matmul(options.rounds)
    if re.search(options.only, "cumsum"):
        run_cumsum(options.rounds)
    if re.search(options.only, "distributions"):
        run_distributions(options.mebibytes, options.rounds)
    if re.search(options.only, "counting"):
        run_counting(options.mebibytes, options.rounds)
    if re.search(options.only, "updates"):
        run_real_updates(options.rounds)
    if re.search(options.only, "vecdot"):
        run_dots(options.mebibytes, options.rounds)
    if re.search(options.only, "awkward"):
        run_awkward(options.rounds)
    if re.search(options.only, "overhead"):
        run_overhead(options.rounds)
    if re.search(options.only, "interrupts"):
        run_interrupts()
    if re.search(options.only, "watch"):
        run_watching(options.rounds)
    if re.search(options.only, "oracle"):
        run_oracle(options)
    if re.search(options.only, "assert_op"):
        run_operations()


if __name__ == "__main__":
    main()
