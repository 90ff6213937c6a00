#!/usr/bin/env python3
"""Compares allreduce and alltoall with Intel MPI Benchmarks, and times the cost of checking.

Contestants take turns, and each keeps its best. Both must use the same MPI.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial

from program import argument_parser, document_of, executable, output_of, print_table

# Bytes, and the iterations that take a fraction of a second.
SIZES = {"8 B": (8, 50_000), "64 KiB": (64 << 10, 2_000), "16 MiB": (16 << 20, 30)}
COLLECTIVES = ["allreduce", "alltoall"]

Contestant = Callable[[], float]


def best_of(rounds: int, contestants: Sequence[Contestant]) -> list[float]:
    results = [[run() for run in contestants] for _ in range(rounds)]
    return [min(times) for times in zip(*results)]


def imb_microseconds(imb: list[str], ranks: int, name: str, size: int, iterations: int) -> float:
    # It counts alltoall's bytes for one rank's block, and nccl-tests for the whole buffer.
    length = size // ranks if name == "alltoall" else size
    with tempfile.NamedTemporaryFile("w") as lengths:
        lengths.write(f"{length}\n")
        lengths.flush()
        flags = ["-npmin", str(ranks), "-msglen", lengths.name, "-iter_policy", "off"]
        # -msglog lifts its cap of 4 MiB.
        output = output_of([*imb, name, *flags, "-msglog", "3:24", "-iter", str(iterations)])
    rows = [line.split() for line in output.splitlines()]
    return next(float(row[4]) for row in rows if row[:1] == [str(length)])


def sweep(ours: list[str], name: str, size: int, iterations: int) -> list[str]:
    return [*ours, name, f"--sizes={size}", f"--iterations={iterations}"]


def our_microseconds(ours: list[str], name: str, size: int, iterations: int) -> float:
    command = [*sweep(ours, name, size, iterations), "--check=last"]
    document = document_of([*command, "--placement=out-of-place", f"--warmup={iterations // 10}"])
    return float(document["metrics"]["latency_us"])


def whole_run_seconds(command: list[str]) -> float:
    start = time.monotonic()
    output_of(command)
    return time.monotonic() - start


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("imb", type=executable, help="IMB-MPI1")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9, help="against IMB")
    parser.add_argument("--cost-rounds", type=int, default=3, help="for the cost of checking")
    arguments = parser.parse_args()
    mpirun = ["mpirun", "-n", str(arguments.ranks)]
    ours = [*mpirun, arguments.program]
    imb = [*mpirun, arguments.imb]
    # The program's buffers are on huge pages, and this gives IMB's the same (glibc 2.35 on).
    huge_imb = [*mpirun, "env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1", arguments.imb]

    speeds = []
    runs = {}
    for name in COLLECTIVES:
        for label, (size, iterations) in SIZES.items():
            contestants = [
                partial(our_microseconds, ours, name, size, iterations),
                partial(imb_microseconds, imb, arguments.ranks, name, size, iterations),
                partial(imb_microseconds, huge_imb, arguments.ranks, name, size, iterations),
            ]
            mine, *peers = best_of(arguments.rounds, contestants)
            ratios = [f"{peer:.2f} ({mine / peer:.2f})" for peer in peers]
            speeds.append([name, label, f"{mine:.2f}", *ratios])
            # Long enough that starting MPI does not hide the checks.
            runs[f"{name}, {label}"] = sweep(ours, name, size, 10 * iterations)
    print_table(["Collective", "Size", "This, us", "IMB, us", "IMB on huge pages, us"], speeds)

    runs["allreduce, default sizes"] = [*ours, "allreduce"]
    runs["embedding, defaults"] = [*ours, "embedding"]
    runs["embedding, 100 steps"] = [*ours, "embedding", "--steps=100"]
    costs = []
    for label, run in runs.items():
        both = [partial(whole_run_seconds, [*run, f"--check={check}"]) for check in ("all", "none")]
        checked, unchecked = best_of(arguments.cost_rounds, both)
        costs.append([label, f"{checked:.2f}", f"{unchecked:.2f}", f"{checked / unchecked:.2f}"])
    print_table(["Run", "`--check all`, s", "`--check none`, s", "Ratio"], costs)


if __name__ == "__main__":
    main()
