#!/usr/bin/env python3
"""Prints the GB/s of PyTorch's embedding_bag on a GPU, counted as lookup_bw is.

One f32 table, with new uniform keys in every step. The faster of PyTorch's index types counts.
Exits with 77 where there is no PyTorch that sees a GPU.
"""

import argparse
import importlib
import sys
from typing import Any

STEPS = 20


def mean_seconds(torch: Any, shape: argparse.Namespace, weights: Any, index_type: Any) -> float:
    count = shape.batch * shape.pooling
    offsets = torch.arange(0, count, shape.pooling, device="cuda", dtype=index_type)
    keys = torch.randint(shape.rows, (2 * STEPS, count), device="cuda", dtype=index_type)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The warm-up keeps the GPU busy while the rest is queued, so launching is not timed.
    for step in range(2 * STEPS):
        if step == STEPS:
            start.record()
        torch.nn.functional.embedding_bag(keys[step], weights, offsets, mode="sum")
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / STEPS * 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("rows", "dim", "batch", "pooling"):
        parser.add_argument(f"--{name}", type=int, required=True)
    shape = parser.parse_args()
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        sys.exit(77)
    if not torch.cuda.is_available():
        sys.exit(77)
    weights = torch.rand(shape.rows, shape.dim, device="cuda")
    with torch.no_grad():
        best = min(mean_seconds(torch, shape, weights, kind) for kind in (torch.int32, torch.int64))
    print(f"{shape.batch * (shape.pooling + 1) * shape.dim * 4 / best * 1e-9:.2f}")


if __name__ == "__main__":
    main()
