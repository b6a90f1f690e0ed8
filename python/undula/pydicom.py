"""JPEG 2000 and HTJ2K for pydicom 3.

>>> undula.pydicom.register()
>>> pydicom.dcmread("ct.dcm").pixel_array
>>> undula.pydicom.compress(dataset).save_as("fast.dcm")
"""

import io
import math
import warnings
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread, dcmwrite, uid
from pydicom.pixels.common import CoderBase
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder
from pydicom.pixels.encoders.base import _PIXEL_DATA_ENCODERS, Encoder, EncodeRunner, get_encoder

from . import _loss, _undula

__all__ = ["compress", "register"]

_LABEL = "undula"
_CODERS = {
    uid.JPEG2000Lossless: "classic",
    uid.JPEG2000: "classic",
    uid.HTJ2KLossless: "ht",
    uid.HTJ2KLosslessRPCL: "ht",
    uid.HTJ2K: "ht",
}
_COLOURS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", "YBR_FULL", "YBR_RCT", "YBR_ICT")
_INSTEAD = "use undula.pydicom.compress, which also updates the elements"


def register() -> None:
    """Adds a decoder and an encoder labelled "undula" for the JPEG 2000 and HTJ2K syntaxes, ahead of the others."""
    for syntax in _CODERS:
        # pydicom 3.0 has no encoder for HTJ2K to add a plug-in to.
        _PIXEL_DATA_ENCODERS.setdefault(syntax, (Encoder(syntax), "3.0"))
        _put_first(get_decoder(syntax), "_decode")
        _put_first(get_encoder(syntax), "_encode")


def _put_first(coder: CoderBase, function: str) -> None:
    if _LABEL not in coder.available_plugins:
        coder.add_plugin(_LABEL, (__name__, function))
        # They are tried in this order.
        coder._available = {_LABEL: coder._available[_LABEL]} | coder._available


def is_available(syntax: str) -> bool:
    """pydicom asks this of the module of a plug-in."""
    return syntax in _CODERS


def compress(dataset: Dataset, syntax: str | None = None, **options: Any) -> Dataset:
    """Compresses a dataset in place, from any syntax that undula reads, and returns it. After an error it is unchanged.

    No pixel changes unless a quality or a rate is given. The elements change as they do with `undula.transcode`.

    syntax: "htj2k-lossless", "htj2k-rpcl", "htj2k", "j2k-lossless", "j2k", or the UID of one of those. The default is
        "htj2k" with loss and for lossy JPEG 2000, and else "htj2k-lossless".

    The other options are those of `undula.transcode`.
    """
    if "PixelData" not in dataset:
        raise ValueError("the dataset has no Pixel Data")
    names = dict(zip(map(str, _CODERS), ("j2k-lossless", "j2k", "htj2k-lossless", "htj2k-rpcl", "htj2k"), strict=True))
    if syntax is not None:
        options["syntax"] = names.get(syntax, syntax)
    file = io.BytesIO()
    if not getattr(dataset, "preamble", None):
        file.write(bytes(128) + b"DICM")
    if "TransferSyntaxUID" in getattr(dataset, "file_meta", ()):
        dcmwrite(file, dataset)
    else:
        dcmwrite(file, dataset, implicit_vr=False, little_endian=dataset.original_encoding[1] is not False)
    compressed = dcmread(io.BytesIO(_undula.transcode(file.getbuffer(), **options)))
    dataset.clear()
    dataset.update(compressed)
    dataset.preamble, dataset.file_meta = compressed.preamble, compressed.file_meta
    dataset.set_original_encoding(False, True, compressed.original_character_set)
    return dataset


def _decode(src: bytes, runner: DecodeRunner) -> bytearray:
    # The runner is told what each frame has become, and the next frame still needs what the elements said.
    own = (runner.photometric_interpretation, runner.bits_allocated, None)
    label, allocated, earlier = runner.get_option("undula_elements", own)
    shape = (runner.rows, runner.columns, runner.samples_per_pixel)
    depth = (allocated, runner.bits_stored, runner.pixel_representation == 1)
    samples, colours, faults = _undula._decode_frame(src, label, shape, depth)
    if earlier not in (None, colours):
        raise ValueError(f"the frame holds {colours}, and those before it {earlier}")
    for fault in faults:
        warnings.warn(fault, _undula.Warning, stacklevel=2)
    runner.set_option("undula_elements", (label, allocated, colours))
    runner.set_option("photometric_interpretation", colours)
    runner.set_option("bits_allocated", max(allocated, 8))
    runner.set_option("planar_configuration", 0)
    return samples


def _encode(src: bytes, runner: EncodeRunner) -> bytes:
    label, shape = runner.photometric_interpretation, (runner.rows, runner.columns, runner.samples_per_pixel)
    if label not in _COLOURS:
        raise ValueError(f"JPEG 2000 cannot be labelled {label}: {_INSTEAD}")
    if runner.samples_per_pixel > 1 and runner.planar_configuration:
        raise ValueError(f"JPEG 2000 needs a Planar Configuration of 0: {_INSTEAD}")
    kind, size = "ui"[runner.pixel_representation], len(src) // math.prod(shape)
    # pydicom has dropped the upper bytes of wider cells, and with them any overlay.
    if not runner.is_array and 8 * size < runner.bits_allocated and not runner.get_option("undula_checked"):
        cells = np.frombuffer(runner.src, f"<{kind}{runner.bits_allocated // 8}")
        if not np.array_equal(cells, cells.astype(f"{kind}{size}")):
            raise ValueError("Pixel Data has bits above Bits Stored, which would be lost")
        runner.set_option("undula_checked", True)
    return _undula.encode(np.frombuffer(src, f"<{kind}{size}").reshape(shape), **_options(runner))


def _options(runner: EncodeRunner) -> dict[str, Any]:
    syntax, label = runner.transfer_syntax, runner.photometric_interpretation
    given = {name: runner.get_option(name) for name in ("quality", "rate", "target", "device", "threads")}
    options = {name: value for name, value in given.items() if value is not None}
    if ratios := runner.get_option("j2k_cr"):
        options |= _loss.of_ratios(ratios, runner.bits_stored * runner.samples_per_pixel)
    if decibels := runner.get_option("j2k_psnr"):
        options |= _loss.of_psnrs(decibels)
    if not _loss.is_asked(options):
        if label == "YBR_ICT":
            raise ValueError("YBR_ICT is only for coding with loss: label it YBR_RCT or RGB")
    elif syntax not in (uid.JPEG2000, uid.HTJ2K):
        raise ValueError(f"'{syntax.name}' allows no loss")
    elif label in ("PALETTE COLOR", "YBR_RCT"):
        raise ValueError(f"{label} is never coded with loss")
    if syntax == uid.HTJ2KLosslessRPCL:
        # The lowest resolution may have 64 pixels a side (PS3.5 10.18.1).
        levels = ((max(runner.rows, runner.columns) - 1) // 64).bit_length()
        options |= {"progression": "RPCL", "tile_parts": "R", "tlm": True, "levels": max(levels, 5)}
    has_transform = label in ("YBR_RCT", "YBR_ICT")
    return options | {"coder": _CODERS[syntax], "bits": runner.bits_stored, "colour_transform": has_transform}
