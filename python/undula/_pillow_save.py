"""From a Pillow image and its save options to a file."""

import os
import struct
import warnings
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from . import _loss, _undula

INCH = 0.0254
EXIF_MARK = b"Exif\0\0"
_UUIDS = {"exif": b"JpgTiffExif->JP2", "xmp": bytes.fromhex("be7acfcb97a942e89c71999491e3afac")}

_SPACES = {
    **dict.fromkeys(("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "I;16N"), "grey"),
    **{"RGB": "RGB", "RGBA": "RGB", "CMYK": "CMYK", "YCbCr": "sYCC"},
}
_CONVERTED = {"La": "LA", "RGBa": "RGBA", "RGBX": "RGB", "PA": "RGBA"}
# As the header of an ICC profile names them.
_PROFILE_SPACES = {"grey": b"GRAY", "RGB": b"RGB ", "CMYK": b"CMYK"}

_OURS = "bits block coder colour_transform device eph layers levels model plt precincts progression quality rate sop"
_OURS += " target threads tile tile_parts tlm"
_RENAMED = {"tile_size": "tile", "codeblock_size": "block"}
# Pillow's options that undula lacks, with the values that ask for nothing.
_LACKING: dict[str, tuple[object, ...]] = {
    "offset": ((0, 0),),
    "tile_offset": ((0, 0),),
    "cinema_mode": ("no",),
    "signed": (False,),
    "comment": ("", b""),
}


def classic(image: Image.Image, file: IO[bytes], name: str | bytes) -> None:
    _save(image, file, name, "classic")


def high_throughput(image: Image.Image, file: IO[bytes], name: str | bytes) -> None:
    _save(image, file, name, "ht")


def _save(image: Image.Image, file: IO[bytes], name: str | bytes, coder: str) -> None:
    given, extension = image.encoderinfo, os.path.splitext(os.fsdecode(name))[1].lower()
    metadata = {key: given.get(key, image.info.get(key)) for key in ("icc_profile", "dpi", "exif", "xmp")}
    if image.mode in _CONVERTED or image.mode == "P":
        image = image.convert(_CONVERTED.get(image.mode) or ("RGBA" if image.has_transparency_data else "RGB"))
    if image.mode not in _SPACES:
        raise OSError(f"cannot write mode {image.mode} as JPEG 2000")
    samples, space = np.asarray(image), _SPACES[image.mode]
    if image.mode == "1":
        # Pillow's booleans are 0 and 255.
        samples = samples.view(np.uint8) & 1
    bits = given.get("bits") or _bits(image, samples)
    options: dict[str, Any] = {"coder": coder, "bits": bits, "colour_space": space}
    options |= _coding(given, bits * len(image.getbands()))
    # `convert` keeps a profile that no longer describes the pixels.
    profile = metadata["icc_profile"]
    if profile and ("icc_profile" in given or profile[16:20] == _PROFILE_SPACES.get(space)):
        options["icc_profile"] = profile
    if isinstance(metadata["exif"], Image.Exif):
        metadata["exif"] = metadata["exif"] and metadata["exif"].tobytes()
    if given.get("no_jp2") or extension in (".j2k", ".jpc", ".jhc", ".j2c"):
        _check_bare(metadata)
        options["format"], boxes = extension[1:] if extension in (".j2k", ".jhc") else "j2c", b""
    else:
        usual = "jph" if options["coder"] == "ht" else "jp2"
        options["format"], boxes = extension[1:] if extension in (".jp2", ".jph") else usual, _boxes(metadata)
        if metadata["dpi"] and all(dots > 0 for dots in metadata["dpi"]):
            options["resolution"] = [float(dots) / INCH for dots in metadata["dpi"]]
    if options.get("rate") and boxes:
        # A rate is for the whole file.
        options["rate"] -= 8 * len(boxes) / (image.width * image.height)
    try:
        data = _undula.encode(samples, **options)
    except _undula.Error as error:
        raise OSError(str(error)) from error
    start = 0
    while boxes and data[start + 4 : start + 8] != b"jp2c":
        start += int.from_bytes(data[start : start + 4])
    for part in (data[:start], boxes, data[start:]):
        file.write(part)


def _bits(image: Image.Image, samples: Any) -> int:
    """A deep picture keeps the depth of the file that it came from, if its samples still fit that."""
    if not image.mode.startswith("I"):
        return 1 if image.mode == "1" else 8
    needed = max(int(samples.max()), ~int(samples.min())).bit_length() + (image.mode == "I")
    earlier = image.info.get("bits")
    return max(needed, earlier if isinstance(earlier, int) and 8 < earlier <= 16 else 16)


def _coding(given: dict[str, Any], pixel_bits: int) -> dict[str, Any]:
    """Options of other formats are passed over, as everywhere in Pillow."""
    given = {name: value for name, value in given.items() if value is not None}
    for name, harmless in _LACKING.items():
        if given.get(name, harmless[0]) not in harmless:
            raise ValueError(f"undula does not support the option {name}")
    options = {name: given[name] for name in _OURS.split() if name in given}
    options |= {ours: given[name] for name, ours in _RENAMED.items() if name in given and any(given[name])}
    if given.get("num_resolutions"):
        options["levels"] = given["num_resolutions"] - 1
    if any(given.get("precinct_size", ())):
        # Pillow halves them from each resolution to the next.
        sizes = [tuple(max(side >> times, 2) for side in given["precinct_size"]) for times in range(33)]
        options["precincts"] = list(dict.fromkeys(sizes))
    if "mct" in given:
        options["colour_transform"] = bool(given["mct"])
    if given.get("quality_mode", "rates") not in ("rates", "dB"):
        raise ValueError('quality_mode must be "rates" or "dB"')
    if layers := given.get("quality_layers"):
        if not isinstance(layers, list | tuple) or _loss.is_asked(options):
            raise ValueError("quality_layers must be a sequence of numbers, and the only option that asks for loss")
        options |= _loss.of_psnrs(layers) if given.get("quality_mode") == "dB" else _loss.of_ratios(layers, pixel_bits)
    if "irreversible" in given and bool(given["irreversible"]) != _loss.is_asked(options):
        if not given["irreversible"]:
            raise ValueError("undula codes loss with the irreversible wavelet: leave out irreversible=False")
        options["quality"] = 100
    return options


def _check_bare(metadata: dict[str, Any]) -> None:
    exif = Image.Exif()
    exif.load(metadata["exif"] or b"")
    if exif.get(ExifTags.Base.Orientation) in range(2, 9):
        raise OSError("a bare codestream cannot hold the EXIF orientation: write JPH or JP2, or give exif=None")
    if lost := [name for name in ("dpi", "exif", "xmp") if metadata[name]]:
        warnings.warn(f"a bare codestream cannot hold {' or '.join(lost)}", _undula.Warning, stacklevel=5)


def _boxes(metadata: dict[str, Any]) -> bytes:
    def box(name: str) -> bytes:
        value = metadata[name]
        content = _UUIDS[name] + (value.encode() if isinstance(value, str) else bytes(value).removeprefix(EXIF_MARK))
        return struct.pack(">I4s", 8 + len(content), b"uuid") + content

    return b"".join(box(name) for name in _UUIDS if metadata[name])
