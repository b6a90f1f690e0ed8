#!/usr/bin/env python3
"""Times undula through Python beside nvJPEG2000: to host memory, regions, reductions, recoding and DICOM series.

It needs nvcc. Each figure is a warm median, and the peer has the better of 16 and 32 threads.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dicom_series
import numpy as np
from numpy.typing import NDArray

import undula

Side = Callable[[], object]
DESTINATIONS = ["device", "host", "ht", "classic"]
THREADS = 16, 32


def build(package: Path) -> ctypes.CDLL:
    # With the default of 8, the peer's streams wait for each other.
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "32"
    flags = ["-O2", "-std=c++20", "-shared", "-Xcompiler=-fPIC", f"-I{package}/include", f"-L{package}/lib"]
    flags += ["-l:libnvjpeg2k.so.0", f"-Xlinker=-rpath={package}/lib"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["nvcc", Path(__file__).with_name("peer_gpu.cpp"), "-o", f"{folder}/peer.so", *flags], check=True
        )
        library = ctypes.CDLL(f"{folder}/peer.so")
    library.run.restype = ctypes.c_bool
    return library


def peer(library: ctypes.CDLL, files: list[bytes], destination: str, **request: Any) -> list[Side]:
    """A side for each number of threads. It first has to give undula's pixels."""
    info, expected = undula.info(files[0]), undula.decode(files[0], **request)
    (height, width, channels), (x, y, *_) = np.atleast_3d(expected).shape, request.get("region", (0, 0))
    resolutions = info["levels"] + 1 - request["reduce"] if "reduce" in request else 0
    form = x, y, width, height, resolutions, channels, info["components"][0]["bits"]
    pointers, sizes = (ctypes.c_char_p * len(files))(*files), (ctypes.c_size_t * len(files))(*map(len, files))
    out: NDArray[Any] = np.zeros((len(files), *expected.shape), expected.dtype)

    def run(count: int, destination: str, threads: int) -> None:
        fields = (ctypes.c_uint32 * 8)(*form, DESTINATIONS.index(destination))
        if not library.run(pointers, sizes, count, fields, threads, ctypes.c_void_p(out.ctypes.data)):
            raise RuntimeError("nvJPEG2000 failed")

    run(1, "host", 1)
    if np.abs(out[0].astype("i4") - expected).max() > (0 if info["reversible"] else 2):
        raise RuntimeError("nvJPEG2000 gives other pixels")
    return [partial(run, len(files), destination, threads) for threads in THREADS]


def cases(files: list[bytes]) -> Iterator[tuple[str, Side, str, dict[str, Any]]]:
    """The name, undula's side, and the peer's destination and request."""
    info, host = undula.info(files[0]), undula.decode_batch(files, stack=True)
    height, width = host.shape[1:3]
    yield "to host memory", partial(undula.decode_batch, files, device="cuda", out=host), "host", {}
    region = 3 * width // 8, 3 * height // 8, width // 4, height // 4
    requests: dict[str, dict[str, Any]] = {"region": {"region": region}, "reduce 2": {"reduce": 2}}
    for name, request in requests.items():
        yield name, partial(undula.decode_batch, files, device="cuda", stack=True, **request), "device", request
    if info["reversible"]:
        other: Any = "classic" if info["coder"] == "ht" else "ht"
        yield f"recode to {other}", partial(undula.transcode_batch, files, coder=other, device="cuda"), other, {}
    if host.ndim == 3:
        with tempfile.TemporaryDirectory() as folder:
            syntax: dicom_series.Syntax = "htj2k-lossless" if info["coder"] == "ht" else "j2k-lossless"
            dicom_series.write_series(host, len(host), syntax, Path(folder))
            # The peer is spared the files and their elements.
            yield "DICOM series", partial(undula.decode, folder, device="cuda"), "device", {}


def seconds(side: Side) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        side()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="the folder nvidia/nvjpeg2k of the package nvidia-nvjpeg2k-cu13")
    parser.add_argument("folders", nargs="+", metavar="FOLDER=BATCH", help="codestreams of one tile, all of one shape")
    args = parser.parse_args()
    library, ratios = build(args.package.resolve()), []
    for folder, _, batch in (word.rpartition("=") for word in args.folders):
        paths = sorted(Path(folder).glob("*.j*"))
        files = [paths[index % len(paths)].read_bytes() for index in range(int(batch))]
        for name, side, destination, request in cases(files):
            ours = seconds(side)
            print(f"{folder:28}{name:20}{1000 * ours:10.2f} ms", end="")
            try:
                theirs = min(map(seconds, peer(library, files, destination, **request)))
            except RuntimeError as error:
                print(" ", error, flush=True)
                continue
            ratios.append(theirs / ours)
            print(f"{1000 * theirs:10.2f} ms{ratios[-1]:8.2f}×", flush=True)
    print(f"{len(ratios)} cases: geometric mean {statistics.geometric_mean(ratios):.1f}×, worst {min(ratios):.2f}×")


if __name__ == "__main__":
    main()
