#!/usr/bin/env python3
"""Times single calls in Python and in Rust, in turns, and prints the least of ten medians of each in microseconds.

    cargo build --release --example single_calls
    python_calls.py target/release/examples/single_calls [SIDE]

The image is RGB noise, with a side of 16 or of SIDE.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import undula


def median(call: Callable[[], object]) -> float:
    first, times = time.perf_counter(), []
    while (start := time.perf_counter()) < first + 0.05:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main(program: str, side: str = "16") -> None:
    image = np.random.default_rng(0).integers(0, 256, (int(side), int(side), 3), np.uint8)
    data, python, rust = undula.encode(image), [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "noise.j2c")
        path.write_bytes(data)
        calls: dict[str, Callable[[], object]] = {
            "decode": lambda: undula.decode(data),
            "decode a path": lambda: undula.decode(path),
            "encode": lambda: undula.encode(image),
            "info": lambda: undula.info(data),
            "info of a path": lambda: undula.info(path),
        }
        for _ in range(10):
            python.append([median(call) for call in calls.values()])
            printed = dict(
                line.split(": ") for line in subprocess.check_output([program, path], text=True).splitlines()
            )
            rust.append([float(printed[name]) for name in calls])
    print(f"{'':16}{'Rust':>10}{'Python':>10}{'added':>10}")
    for name, bare, whole in zip(calls, np.min(rust, axis=0), np.min(python, axis=0), strict=True):
        print(f"{name:16}{bare:10.1f}{whole:10.1f}{whole - bare:10.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
