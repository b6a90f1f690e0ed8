#!/usr/bin/env python3
"""Times the load of a DICOM series into an array, with undula and with pydicom and pylibjpeg, on two cores.

    dicom_series.py VOLUME [SLICES]

VOLUME is any volume of integers that undula decodes. Its slices are repeated to make a series of 64, or of SLICES.
"""

import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.data import get_testdata_file

import undula

CORES, REPEATS = 2, 3
Array = NDArray[np.integer]
Syntax = Literal["htj2k-lossless", "j2k-lossless"]


def write_series(volume: Array, count: int, syntax: Syntax, folder: Path) -> None:
    """Each slice gets the elements of a real CT image."""
    data = pydicom.dcmread(str(get_testdata_file("CT_small.dcm")))
    for index in range(count):
        image, file = volume[index % len(volume)], io.BytesIO()
        data.set_pixel_data(image, "MONOCHROME2", 12 if 0 <= image.min() <= image.max() < 4096 else 8 * image.itemsize)
        data.InstanceNumber, data.ImagePositionPatient = index + 1, [0, 0, index]
        data.save_as(file)
        (folder / f"{data.SOPInstanceUID}.dcm").write_bytes(undula.transcode(file.getvalue(), syntax=syntax))


def read_slice(path: Path) -> tuple[float, Array]:
    data = pydicom.dcmread(path)
    data.pixel_array_options(decoding_plugin="pylibjpeg")
    return float(data.ImagePositionPatient[2]), data.pixel_array


def with_pydicom(folder: Path, pool: ProcessPoolExecutor | None) -> Array:
    paths = list(folder.iterdir())
    slices = pool.map(read_slice, paths, chunksize=4) if pool else map(read_slice, paths)
    return np.stack([image for _, image in sorted(slices, key=lambda one: one[0])])


def measure(folder: Path, pool: ProcessPoolExecutor) -> list[float]:
    """The best times in milliseconds. The loaders take turns, so that all meet the same machine."""
    loaders: list[Callable[[], object]] = [
        lambda: undula.decode(folder, threads=CORES),
        lambda: with_pydicom(folder, None),
        lambda: with_pydicom(folder, pool),
    ]
    assert np.array_equal(np.asarray(loaders[0]()), with_pydicom(folder, pool))
    times = np.empty((REPEATS, len(loaders)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        loaders[index]()
        times[repeat, index] = 1000 * (time.perf_counter() - start)
    return [float(best) for best in times.min(axis=0)]


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    volume, count = np.asarray(undula.decode(sys.argv[1])), int(sys.argv[2]) if len(sys.argv) > 2 else 64
    print(f"{count} slices of {volume.shape[2]} × {volume.shape[1]}")
    with ProcessPoolExecutor(CORES) as pool:
        for syntax in get_args(Syntax):
            with tempfile.TemporaryDirectory() as folder:
                write_series(volume, count, syntax, Path(folder))
                ours, alone, pooled = measure(Path(folder), pool)
            print(
                f"{syntax:15} undula {ours:.1f} ms; pydicom {alone:.0f} ms ({alone / ours:.1f} times), "
                f"in {CORES} processes {pooled:.0f} ms ({pooled / ours:.1f} times)"
            )


if __name__ == "__main__":
    main()
