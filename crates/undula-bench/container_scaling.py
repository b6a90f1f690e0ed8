"""The processor time of each frame or file, at a usual count and at ten times that. The frames are small."""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
import tifffile

import undula
from undula.__main__ import main

COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 300


def command(*arguments: object) -> None:
    sys.argv = ["undula", *map(str, arguments), "--device", "cpu", "--force", "--quiet"]
    assert not main()


def jobs(folder: Path, count: int) -> dict[str, Callable[[], object]]:
    data = pydicom.dcmread(str(pydicom.data.get_testdata_file("CT_small.dcm")))
    volume = np.stack([data.pixel_array[32:96, 32:96] + index % 50 for index in range(count)])
    data.remove_private_tags()
    directory = pydicom.dcmread(str(pydicom.data.get_testdata_file("DICOMDIR-empty.dcm")))
    (folder / "tree").mkdir()
    for index, image in enumerate(volume):
        data.PixelData, data.Rows, data.Columns, data.ImagePositionPatient = image.tobytes(), 64, 64, [0, 0, index]
        data.save_as(folder / "tree" / str(index))
        directory.DirectoryRecordSequence.append(pydicom.Dataset())
        directory.DirectoryRecordSequence[-1].ReferencedFileID = str(index)
    directory.save_as(folder / "tree/DICOMDIR")
    data.set_pixel_data(volume, "MONOCHROME2", 16)
    data.GridFrameOffsetVector = list(range(count))
    data.save_as(folder / "frames.dcm")
    data.compress(pydicom.uid.RLELossless)
    data.save_as(folder / "rle.dcm")
    (folder / "ht.dcm").write_bytes(undula.transcode(folder / "frames.dcm"))
    (folder / "a.jpvol").write_bytes(undula.encode_volume(volume))
    tifffile.imwrite(folder / "a.tif", volume, compression="zlib")
    command("decode", folder / "a.jpvol", "-o", folder / "a.nii.gz")
    np.save(folder / "a.npy", volume)
    out = np.zeros_like(volume)
    names = ["tree", "frames.dcm", "rle.dcm", "ht.dcm", "a.jpvol", "a.tif", "a.nii.gz", "a.npy"]
    decode = partial(undula.decode, slices=(0, count), out=out, threads=1)
    work: dict[str, Callable[[], object]] = {f"decode {name}": partial(decode, folder / name) for name in names}
    for name in names[:2]:
        work[f"transcode {name}"] = partial(command, "transcode", folder / name, "-o", folder / f"new-{name}")
    return work


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
    small, large = jobs(Path(few), COUNT), jobs(Path(many), 10 * COUNT)
    for name in small:
        rounds = [(seconds(small[name]) / COUNT, seconds(large[name]) / (10 * COUNT)) for _ in range(3)]
        first, second = np.min(rounds, axis=0) * 1e6
        print(f"{name:<24}{first:8.1f} µs{second:8.1f} µs{second / first - 1:+8.0%}")
