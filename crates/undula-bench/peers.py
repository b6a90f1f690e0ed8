"""OpenJPH and OpenJPEG in this process, by way of peers.cpp.

They read and write planes, which suits them best. Their arguments and outputs are prepared outside the timed calls.
"""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from ctypes import c_float, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import undula

Array = NDArray[Any]
ENCODERS = {"ht": "OpenJPH", "classic": "OpenJPEG"}


class Plane(ctypes.Structure):
    NUMBERS = "size", "step", "pitch", "width", "height", "bits", "is_signed", "subsampling"
    _fields_ = [("samples", c_void_p), *((name, c_uint) for name in NUMBERS)]


class Options(ctypes.Structure):
    _fields_ = [
        *(("reduce", c_int), ("region", c_int * 4), ("layers", c_int), ("block", c_int * 2)),
        *(("tile", c_int), ("precincts", c_int), ("style", c_int), ("step", c_float), ("ratio", c_float)),
    ]


class Bytes(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t), ("at", c_size_t)]


@cache
def library() -> ctypes.CDLL:
    """Built on the headers and libraries that are installed beside the peers' commands."""
    flags = ["-O3", "-march=native", "-std=c++17", "-shared", "-fPIC", "-lopenjph", "-lopenjp2"]
    for command in "ojph_expand", "opj_decompress":
        prefix = Path(shutil.which(command) or command).resolve(strict=True).parents[1]
        flags += [f"-I{folder}" for folder in (prefix / "include", *prefix.glob("include/openjpeg-*"))]
        flags += [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["c++", Path(__file__).with_suffix(".cpp"), "-o", f"{folder}/peers.so", *flags], check=True)
        return ctypes.CDLL(f"{folder}/peers.so")


def planes_of(image: Array | Sequence[Array]) -> list[Array]:
    return list(np.moveaxis(np.atleast_3d(image), 2, 0) if isinstance(image, np.ndarray) else image)


def prepare(name: str, data: Bytes, planes: list[Array], bits: list[int], options: Options) -> Callable[[], None]:
    forms = (Plane * len(planes))()
    for index, plane in enumerate(planes):
        (height, width), (pitch, step) = plane.shape, (stride // plane.itemsize for stride in plane.strides)
        form = width, height, bits[index], plane.dtype.kind == "i", round(planes[0].shape[1] / width)
        forms[index] = Plane(plane.ctypes.data, plane.itemsize, step, pitch, *form)
    function, arguments = library()[name.lower()], (ctypes.byref(data), forms, len(planes), ctypes.byref(options))
    function.restype = ctypes.c_bool

    def call(_alive: object = planes) -> None:
        if not function(*arguments):
            raise RuntimeError(f"{name} failed")

    return call


def decoder(peer: str, file: bytes, **request: Any) -> Callable[[], list[Array]]:
    """It gives the codestream's own samples, always in the same arrays. The peer is spared the boxes."""
    stream = np.frombuffer(file[0 if file.startswith(b"\xff\x4f") else file.index(b"\xff\x4f\xff\x51") :], "u1")
    planes = [np.zeros(plane.shape, plane.dtype) for plane in planes_of(undula.decode(file, raw=True, **request))]
    bits = [component["bits"] for component in undula.info(file)["components"]]
    call = prepare(f"{peer}_decode", Bytes(stream.ctypes.data, stream.size), planes, bits, Options(**request))

    def decode(_alive: object = stream) -> list[Array]:
        call()
        return planes

    return decode


def encoder(coder: str, planes: list[Array], bits: int, **options: Any) -> Callable[[], bytes]:
    """The samples are unsigned."""
    file = Bytes()
    call = prepare(f"{ENCODERS[coder]}_encode", file, planes, [bits] * len(planes), Options(**options))

    def encode() -> bytes:
        call()
        return ctypes.string_at(file.data, file.size)

    return encode
