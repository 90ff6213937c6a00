"""Runs hpclaunch-workload, and prints what the benchmarks find."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from typing import Any

Document = dict[str, Any]


def executable(path: str) -> str:
    found = shutil.which(path)
    if found is None:
        raise argparse.ArgumentTypeError(f"{path} is not a program; give its path")
    return os.path.abspath(found)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", type=executable, help="hpclaunch-workload")
    return parser


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def document_of(command: list[str]) -> Document:
    """The result of a run, which passed."""
    document: Document = json.loads(output_of([*command, "--json", "-"]))
    return document


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    """In Markdown, with the load that the figures were taken under."""
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(row) + " |")
    print(f"\nLoad average {os.getloadavg()[0]:.1f} on {os.cpu_count()} CPUs.\n", flush=True)
