"""Times batches of random patches of a slide, beside OpenSlide.

    python slide_patches.py CMU-1-Small-Region.svs [--devices cpu,cuda] [--patches 256,2560] [--side 200]

The slide that is read has side x side tiles, drawn from the larger half of the given one's, which show tissue. With
`cuda` the patches stay on the GPU. OpenSlide runs in a process for each core, which sends no patch back.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import openslide
import tifffile

import undula

SIZE = 224
RANDOM = np.random.default_rng(0)


def enlarge(source: Path, path: Path, side: int) -> None:
    with tifffile.TiffFile(source) as file:
        page, data = file.pages.first, source.read_bytes()
        tiles = [data[at : at + length] for at, length in zip(page.dataoffsets, page.databytecounts, strict=True)]
        tiles = sorted(tiles, key=len)[len(tiles) // 2 :]
        tifffile.imwrite(
            path,
            (tiles[index] for index in RANDOM.integers(len(tiles), size=side * side)),
            shape=(side * page.tilelength, side * page.tilewidth, 3),
            dtype="u1",
            tile=(page.tilelength, page.tilewidth),
            compression=page.compression,
            compressionargs={"outcolorspace": page.photometric} if page.jpegtables else None,
            photometric=page.photometric,
            subsampling=page.subsampling,
            jpegtables=page.jpegtables,
            description="Aperio Image Library\n",
            metadata=None,
            bigtiff=True,
        )


@cache
def opened(path: Path) -> Any:
    return openslide.OpenSlide(path)


def with_openslide(path: Path, corner: list[int]) -> None:
    np.asarray(opened(path).read_region(corner, 0, (SIZE, SIZE)))


def rate(read: Callable[[Any], object], extent: int, count: int) -> float:
    """The median of a second's batches, after one that warms up."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 1:
        corners, start = RANDOM.integers(extent - SIZE, size=(count, 2)).tolist(), time.perf_counter()
        read(corners)
        times.append(time.perf_counter() - start)
    return count / statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--patches", default="256,2560")
    parser.add_argument("--side", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, counts = Path(folder, "large.svs"), [int(count) for count in args.patches.split(",")]
        enlarge(args.slide, path, args.side)
        slide = undula.Slide(path)
        extent = min(slide.levels[0][:2])

        def row(name: str, read: Callable[[Any], object]) -> None:
            print(f"{name:24}", *(f"{rate(read, extent, count):10,.0f}" for count in counts), flush=True)

        print(f"{'patches a second, of':24}", *(f"{count:10,}" for count in counts))
        with multiprocessing.Pool() as pool:
            row(f"OpenSlide, {os.cpu_count()} processes", partial(pool.map, partial(with_openslide, path)))
        for device in args.devices.split(","):
            row(device, partial(slide.read_patches, size=SIZE, device=device))


if __name__ == "__main__":
    main()
