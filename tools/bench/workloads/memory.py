#!/usr/bin/env python3
"""Measures the embedding's peak memory against its tables, at one size and at ten times that."""

import resource

from program import argument_parser, document_of, print_table

BATCH = 2048
# DLRM-DCNv2's floats and keys per sample. A rank keeps three buffers of each.
FLOATS, KEYS = 26 * 128, 214
MIB = 2**20


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--scale", type=float, default=0.003, help="the smaller size")
    arguments = parser.parse_args()
    buffers = 3 * BATCH * (FLOATS + KEYS) * 4
    rows = []
    for scale in (arguments.scale, 10 * arguments.scale):
        flags = f"--model dlrm-dcnv2 --scale {scale:g} --batch {BATCH} --steps 3"
        tables = document_of([arguments.program, "embedding", *flags.split()])["table_bytes"]
        # The largest of all children so far, and the sizes ascend.
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        sizes = [f"{size / MIB:.0f}" for size in (tables, buffers, peak)]
        rows.append([f"{scale:g}", *sizes, f"{(peak - tables - buffers) / tables:.1%}"])
    heading = ["Scale", "Tables and state, MiB", "Batch buffers, MiB", "Peak, MiB", "Excess"]
    print_table(heading, rows)


if __name__ == "__main__":
    main()
