"""A codec for Zarr 3, which stores each chunk as one HTJ2K codestream. docs/integrations.md defines the format.

>>> zarr.create_array("ct.zarr", data=volume, chunks=(16, 512, 512), serializer=undula.zarr.Codec(), compressors=None)
"""

import asyncio
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer
from zarr.registry import register_codec

from . import _undula

__all__ = ["Codec"]

_NAME = "undula.jpeg2000"
# Wider values are stored in words of 16 bits.
_MOST_BITS = 24
_MOST_TILES = 65535
# A smaller plane is not worth the headers of a tile.
_LEAST_TILE = 64 * 64


@dataclass(frozen=True)
class Codec(ArrayBytesCodec):
    """From arrays of integers or booleans, of any shape, to bytes.

    quality: from 1 to 100, to code with loss.
    """

    quality: float | None = None
    is_fixed_size = False

    def __post_init__(self) -> None:
        if self.quality is not None and not 1 <= self.quality <= 100:
            raise ValueError("the quality must be from 1 to 100")

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        configuration = data.get("configuration", {})
        if data["name"] != _NAME or configuration.keys() - {"quality"}:
            raise ValueError(f"this version of undula does not know the codec {data}")
        return cls(**configuration)

    def to_dict(self) -> dict[str, Any]:
        return {"name": _NAME, "configuration": {} if self.quality is None else {"quality": float(self.quality)}}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        # Unlike `validate`, this is also called for the codecs inside a shard.
        dtype = array_spec.dtype.to_native_dtype()
        if dtype.kind not in "biu":
            raise TypeError(f"{_NAME} stores integers and booleans, and not {dtype}")
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size depends on the data")

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        chunk = chunk_data.as_numpy_array().astype(chunk_spec.dtype.to_native_dtype(), copy=False)
        return chunk_spec.prototype.buffer.from_bytes(await asyncio.to_thread(_encode, chunk, self.quality))

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        dtype = chunk_spec.dtype.to_native_dtype()
        chunk = await asyncio.to_thread(_decode, chunk_data.to_bytes(), chunk_spec.shape, dtype)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk)


def _encode(chunk: NDArray[Any], quality: float | None) -> bytes:
    """The planes lie one below another. A short last axis is taken for channels."""
    sides = [side for side in chunk.shape if side > 1]
    channels = sides.pop() if len(sides) > 2 and sides[-1] <= 4 else 1
    *others, height, width = [1, 1, *sides]
    image, planes = chunk.reshape(-1, width, channels), math.prod(others)
    if image.itemsize > 2 and not _fits(image):
        image, quality = np.ascontiguousarray(image, image.dtype.newbyteorder("<")).view("<u2"), None
    options: dict[str, Any] = {"quality": None if chunk.dtype == bool else quality}
    if image.shape[2] != 3:
        options["colour_space"] = "unspecified"
    if 1 < planes <= _MOST_TILES and height * width >= _LEAST_TILE:
        options["tile"] = (width, height)
    if len(image) == 1:
        options |= {"block": (1024, 4), "levels": min(width.bit_length() - 1, 5)}
    return _undula.encode(image, **options)


def _fits(image: NDArray[Any]) -> bool:
    least = -(2 ** (_MOST_BITS - 1)) if image.dtype.kind == "i" else 0
    return least <= int(image.min()) and int(image.max()) < least + 2**_MOST_BITS


def _decode(data: bytes, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    facts = _undula.info(data)
    if facts["container"] == "codestream" and all(one["subsampling"] == [1, 1] for one in facts["components"]):
        samples, count = math.prod(facts["shape"]), math.prod(shape)
        is_boolean = all((one["bits"], one["signed"]) == (1, False) for one in facts["components"])
        if samples == count and (is_boolean or np.can_cast(facts["dtype"], dtype)):
            return _undula.decode(data).reshape(shape).astype(dtype, copy=False)
        if dtype.itemsize > 2 and 2 * samples == count * dtype.itemsize and facts["dtype"] == np.uint16:
            words = _undula.decode(data).astype("<u2", copy=False).reshape(-1)
            return words.view(dtype.newbyteorder("<")).reshape(shape).astype(dtype, copy=False)
    raise ValueError(f"the chunk is not a codestream of {dtype} in the shape {shape}")


register_codec(_NAME, Codec)
