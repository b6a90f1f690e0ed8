"""Files for the tests of the plug-ins."""

import io

import numpy as np
import pydicom
import tifffile

import undula


def noise(*shape, dtype=np.uint8, bits=None):
    bits = bits or 8 * np.dtype(dtype).itemsize
    least = -(2 ** (bits - 1)) if np.dtype(dtype).kind == "i" else 0
    return np.random.default_rng(0).integers(least, least + 2**bits, shape, np.dtype(dtype).newbyteorder("="))


def saved(dataset):
    file = io.BytesIO()
    dataset.save_as(file)
    return file.getvalue()


def ct_series(folder, count, **options):
    """Writes the slices under names that are out of order, and gives the volume."""
    ct = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm"))
    volume = np.stack([ct.pixel_array + index for index in range(count)])
    folder.mkdir(parents=True)
    for index, image in enumerate(volume):
        ct.PixelData, ct.ImagePositionPatient = image.tobytes(), [0, 0, 2 * index]
        (folder / str(index * 37 % 101)).write_bytes(undula.transcode(saved(ct), **options))
    return volume


def svs(levels, side):
    """Each level is a shape and its tiles."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for shape, tiles in levels:
            coding = {"tile": (side, side), "compression": 33005, "photometric": "rgb"}
            writer.write(tiles, shape=shape, dtype=np.uint8, description="Aperio", metadata=None, **coding)
    return file.getvalue()


def slide(pixels, side=32):
    """Of two levels, with classic tiles."""

    def tiles(level):
        padded = np.pad(level, [(0, -level.shape[0] % side), (0, -level.shape[1] % side), (0, 0)])
        corners = [(y, x) for y in range(0, level.shape[0], side) for x in range(0, level.shape[1], side)]
        return iter(undula.encode_batch([padded[y : y + side, x : x + side] for y, x in corners], coder="classic"))

    return svs([(level.shape, tiles(level)) for level in (pixels, pixels[::2, ::2])], side)
