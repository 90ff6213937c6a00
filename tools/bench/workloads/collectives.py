#!/usr/bin/env python3
"""Compares allreduce and alltoall with Intel MPI Benchmarks, and times the cost of checking.

Contestants take turns for several rounds. Both must use the same MPI.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial

from program import argument_parser, document_of, executable, output_of, print_table

# Bytes; iterations so few that some rounds run undisturbed on a busy machine; and iterations so
# many that starting MPI does not hide the cost of checking.
SIZES = {
    "8 B": (8, 3_000, 500_000),
    "64 KiB": (64 << 10, 200, 20_000),
    "16 MiB": (16 << 20, 15, 300),
}
COLLECTIVES = ["allreduce", "alltoall"]

Contestant = Callable[[], float]


def take_turns(rounds: int, contestants: Sequence[Contestant]) -> list[tuple[float, ...]]:
    """Each contestant's times."""
    return list(zip(*[[run() for run in contestants] for _ in range(rounds)]))


def against(mine: Sequence[float], peer: Sequence[float]) -> str:
    """The peer's best, the ratio of the bests, and the median ratio within a round."""
    paired = statistics.median(a / b for a, b in zip(mine, peer))
    return f"{min(peer):.2f} ({min(mine) / min(peer):.2f}; {paired:.2f})"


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
    parser.add_argument("--rounds", type=int, default=20, help="against IMB")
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
        for label, (size, iterations, many) in SIZES.items():
            contestants = [
                partial(our_microseconds, ours, name, size, iterations),
                partial(imb_microseconds, imb, arguments.ranks, name, size, iterations),
                partial(imb_microseconds, huge_imb, arguments.ranks, name, size, iterations),
            ]
            mine, *peers = take_turns(arguments.rounds, contestants)
            speeds.append([name, label, f"{min(mine):.2f}", *[against(mine, p) for p in peers]])
            runs[f"{name}, {label}"] = sweep(ours, name, size, many)
    print_table(["Collective", "Size", "This, us", "IMB, us", "IMB on huge pages, us"], speeds)

    runs["allreduce, default sizes"] = [*ours, "allreduce"]
    runs["embedding, defaults"] = [*ours, "embedding"]
    runs["embedding, 100 steps"] = [*ours, "embedding", "--steps=100"]
    costs = []
    for label, run in runs.items():
        both = [partial(whole_run_seconds, [*run, f"--check={check}"]) for check in ("all", "none")]
        checked, unchecked = map(min, take_turns(arguments.cost_rounds, both))
        costs.append([label, f"{checked:.2f}", f"{unchecked:.2f}", f"{checked / unchecked:.2f}"])
    print_table(["Run", "`--check all`, s", "`--check none`, s", "Ratio"], costs)


if __name__ == "__main__":
    main()
