from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar, Unpack, final, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer

__all__ = [
    "CudaArray",
    "Error",
    "Slide",
    "Warning",
    "__version__",
    "compare",
    "decode",
    "decode_batch",
    "devices",
    "encode",
    "encode_batch",
    "encode_volume",
    "info",
    "limits",
    "set_limits",
    "transcode",
    "transcode_batch",
    "verify",
]
__version__: str

class _File(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def seek(self, offset: int, whence: int, /) -> object: ...
    def tell(self) -> int: ...

_Source: TypeAlias = Buffer | NDArray[Any] | str | PathLike[str] | _File
_Format: TypeAlias = Literal["grey8", "grey16", "rgb8", "rgb16", "rgba8", "rgba16"]
_Host: TypeAlias = Literal["cpu", "wgpu", "auto"]
_Numbers: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]
_Array: TypeAlias = NDArray[np.integer[Any]]
_Out = TypeVar("_Out")

class _Shared(TypedDict, total=False):
    partial: bool
    planar: bool
    format: _Format | None
    threads: int | None

class _Options(_Shared, total=False):
    reduce: int
    region: _Numbers | None
    layers: int | None
    slices: tuple[int, int] | range | slice | None
    series: str | None
    components: _Numbers | None

class _BatchOptions(_Shared, total=False):
    reduce: int | _Numbers
    region: _Numbers | Sequence[_Numbers | None] | None
    layers: int | Sequence[int | None] | None
    components: _Numbers | Sequence[_Numbers | None] | None

class _Dlpack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...

_Image: TypeAlias = Buffer | NDArray[Any] | _Dlpack | Sequence[NDArray[Any]]
_Size: TypeAlias = int | tuple[int, int]

class _Coding(TypedDict, total=False):
    coder: Literal["ht", "classic"] | None
    quality: float | None
    rate: float | None
    target: str | tuple[str, float] | None
    model: str | PathLike[str] | None
    format: Literal["jph", "jhc", "jp2", "j2k", "j2c", "svs"] | None
    device: str
    threads: int | None
    tile: _Size | None
    precincts: _Size | list[_Size] | None
    block: _Size | None
    levels: int | None
    progression: Literal["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"] | None
    layers: int | Sequence[float]
    tile_parts: str
    tlm: bool
    plt: bool
    sop: bool
    eph: bool
    colour_transform: bool

class _Encoding(_Coding, total=False):
    bits: int | None
    planar: bool
    colour_space: Literal["grey", "RGB", "sYCC", "CMYK", "unspecified"] | None
    icc_profile: bytes | None
    resolution: Sequence[float] | None

class _VolumeCoding(_Coding, total=False):
    bits: int | None
    planar: bool

class _Transcoding(_Coding, total=False):
    keep_chroma: bool
    syntax: Literal["htj2k-lossless", "htj2k-rpcl", "htj2k", "j2k-lossless", "j2k", "uncompressed"] | None

class _Dicom(TypedDict):
    files: int
    transfer_syntax: str
    transfer_syntax_name: str
    modality: str | None
    series_uid: str | None
    photometric: str
    bits_allocated: int
    bits_stored: int
    lossy: bool

class _Channel(TypedDict):
    bits: int
    signed: bool
    role: Literal["colour", "alpha", "premultiplied alpha", "other"]

class _Component(TypedDict):
    width: int
    height: int
    bits: int
    signed: bool
    subsampling: list[int]

class _Info(TypedDict):
    shape: tuple[int, ...]
    dtype: np.dtype[np.integer[Any]]
    container: str
    file_size: int
    width: int
    height: int
    channels: list[_Channel]
    colour_space: str
    stored_colour_space: str
    palette: bool
    components: list[_Component]
    coder: Literal["ht", "classic", "mixed"]
    reversible: bool
    colour_transform: bool
    levels: int
    layers: int
    progression: str
    block_size: list[int]
    tile_size: list[int]
    tiles: list[int]
    origin: list[int]
    comments: list[str]
    icc_profile: bytes | None
    capture_resolution: list[float] | None
    display_resolution: list[float] | None
    xml: list[str]
    gml: list[str]
    xmp: str | None
    exif: bytes | None
    geo_jp2: bytes | None
    warnings: list[str]
    # A volume has these, with shape, dtype, container, width, height and reversible, and none of the others.
    slices: int
    samples_per_voxel: int
    bits: int
    signed: bool
    spacing: list[float] | None
    orientation: list[list[float]] | None
    positions: list[list[float]]
    rescale: list[list[float]]
    slabs: int | None
    dicom: _Dicom  # Only for DICOM.

class _Level(TypedDict):
    width: int
    height: int
    downsample: float
    tile_size: list[int]
    missing_tiles: int
    codec: str

class _Associated(TypedDict):
    name: Literal["label", "macro", "thumbnail", "other"]
    width: int
    height: int

class _SlideInfo(TypedDict):
    shape: tuple[int, ...]
    dtype: np.dtype[np.integer[Any]]
    container: Literal["SVS", "TIFF", "DICOM"]
    file_size: int
    width: int
    height: int
    channels: int
    bits: int
    premultiplied: bool
    levels: list[_Level]
    associated: list[_Associated]
    microns_per_pixel: list[float] | None
    magnification: float | None
    description: str | None
    icc_profile: bytes | None

class Error(Exception):
    kind: Literal[
        "not_jpeg2000", "truncated", "damaged", "unsupported", "request", "too_large", "device", "io", "internal"
    ]
    offset: int | None

class Warning(UserWarning): ...

@final
class CudaArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[np.integer[Any]]: ...
    @property
    def device(self) -> str: ...
    def numpy(self) -> _Array: ...
    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Slide:
    def __new__(cls, src: _Source) -> Slide: ...
    def __getnewargs__(self) -> tuple[_Source]: ...
    @property
    def info(self) -> _SlideInfo: ...
    @property
    def levels(self) -> list[tuple[int, ...]]: ...
    def read(
        self,
        *,
        level: int = 0,
        region: _Numbers | None = None,
        device: str = "cpu",
        threads: int | None = None,
        out: object = None,
    ) -> Any: ...
    def read_patches(
        self,
        corners: Sequence[_Numbers] | _Array,
        size: _Size,
        *,
        level: int | _Numbers = 0,
        errors: Literal["raise", "return"] = "raise",
        device: str = "cpu",
        threads: int | None = None,
        out: object = None,
    ) -> Any: ...
    def transcode(self, path: str | PathLike[str], *, force: bool = False, **options: Unpack[_Transcoding]) -> None: ...

def info(src: _Source, *, series: str | None = None) -> _Info: ...
@overload
def decode(
    src: _Source, *, raw: Literal[False] = False, device: _Host = "cpu", out: None = None, **options: Unpack[_Options]
) -> _Array: ...
@overload
def decode(
    src: _Source, *, raw: bool = False, device: str = "cpu", out: None = None, **options: Unpack[_Options]
) -> Any: ...
@overload
def decode(src: _Source, *, raw: bool = False, device: str = "cpu", out: _Out, **options: Unpack[_Options]) -> _Out: ...
@overload
def decode_batch(
    srcs: Iterable[_Source],
    *,
    stack: Literal[False] = False,
    errors: Literal["raise"] = "raise",
    raw: Literal[False] = False,
    device: _Host = "cpu",
    out: None = None,
    **options: Unpack[_BatchOptions],
) -> list[_Array]: ...
@overload
def decode_batch(
    srcs: Iterable[_Source],
    *,
    stack: Literal[True],
    errors: Literal["raise"] = "raise",
    raw: bool = False,
    device: _Host = "cpu",
    out: None = None,
    **options: Unpack[_BatchOptions],
) -> _Array: ...
@overload
def decode_batch(
    srcs: Iterable[_Source],
    *,
    stack: bool = False,
    errors: Literal["raise", "return"] = "raise",
    raw: bool = False,
    device: str = "cpu",
    out: object = None,
    **options: Unpack[_BatchOptions],
) -> Any: ...
def encode(image: _Image, **options: Unpack[_Encoding]) -> bytes: ...
@overload
def encode_batch(
    images: Iterable[_Image] | _Dlpack, *, errors: Literal["raise"] = "raise", **options: Unpack[_Encoding]
) -> list[bytes]: ...
@overload
def encode_batch(
    images: Iterable[_Image] | _Dlpack, *, errors: Literal["return"], **options: Unpack[_Encoding]
) -> list[bytes | Exception]: ...
def encode_volume(
    volume: _Image,
    *,
    spacing: Sequence[float] | None = None,
    orientation: Sequence[Sequence[float]] | None = None,
    positions: Sequence[Sequence[float]] | None = None,
    rescale: Sequence[float] | Sequence[Sequence[float]] | None = None,
    **options: Unpack[_VolumeCoding],
) -> bytes: ...
def transcode(src: _Source, **options: Unpack[_Transcoding]) -> bytes: ...
@overload
def transcode_batch(
    srcs: Iterable[_Source], *, errors: Literal["raise"] = "raise", **options: Unpack[_Transcoding]
) -> list[bytes]: ...
@overload
def transcode_batch(
    srcs: Iterable[_Source], *, errors: Literal["return"], **options: Unpack[_Transcoding]
) -> list[bytes | Exception]: ...
def compare(
    reference: _Image | _Source | Sequence[_Image | _Source],
    distorted: _Image | _Source | Sequence[_Image | _Source],
    *,
    metrics: str | Sequence[str] = ("psnr", "ssim"),
    model: str | PathLike[str] | None = None,
    bits: int | None = None,
    stack: bool | None = None,
    planar: bool = False,
    map: bool = False,
    errors: Literal["raise", "return"] = "raise",
    device: str | None = None,
    threads: int | None = None,
) -> dict[str, Any]: ...
def verify(src: _Source, *, device: str = "cpu", threads: int | None = None) -> list[str]: ...
def devices() -> dict[str, str]: ...
def limits() -> dict[str, int]: ...
def set_limits(**values: int) -> None: ...
def _run_command(args: Sequence[str]) -> int: ...

_Work: TypeAlias = tuple[str, str, int, int]

@final
class _Reader:
    def __new__(cls, src: object, files: list[tuple[str, int]] | None, series: str | None) -> _Reader: ...
    @property
    def form(self) -> tuple[list[tuple[list[int], list[int]]], str, int]: ...
    def read(
        self, level: int, spans: list[tuple[int, int]], device: str, threads: int | None
    ) -> tuple[_Array, list[str]]: ...

def _decode_frame(
    src: bytes, label: str, shape: tuple[int, int, int], depth: tuple[int, int, bool]
) -> tuple[bytearray, str, list[str]]: ...
def _list_archive(folder: str, output: str, **options: Any) -> tuple[list[_Work], list[tuple[str, str]]]: ...
def _convert_archive(works: list[_Work], force: bool, **options: Any) -> list[tuple[str, list[str]]]: ...
def _sweep_archive(output: str) -> None: ...
