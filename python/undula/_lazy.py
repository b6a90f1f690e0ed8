"""`undula.open`: an array that decodes what is sliced out of it."""

import contextlib
import io
import itertools
import math
import os
import threading
import uuid
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _ranges, _undula

# Of a chunk, in pixels. It takes some milliseconds to decode, against the one that a task of Dask costs.
_SIDE = 2048


def open(
    src: "_undula._Source",
    *,
    level: int = 0,
    series: str | None = None,
    device: str = "cpu",
    threads: int | None = None,
    storage_options: dict[str, Any] | None = None,
) -> "LazyArray":
    """Opens an image, a slide or a volume as an array. Only its headers are read until it is sliced.

    src: a path, a URL that fsspec knows, a seekable file object or bytes. A path or a URL may be a DICOM folder.
    level: which of its `levels` to give.
    series: of a folder with several DICOM series, the UID or the Series Number of one.
    device, threads: as for `decode`. Slices are NumPy arrays on every device.
    storage_options: for the file system of a URL.
    """
    file = _File(_origin(src, storage_options or {}), series, device, threads)
    if not -len(file.levels) <= level < len(file.levels):
        raise ValueError(f"there is no level {level} among its {len(file.levels)}")
    return LazyArray(file, level % len(file.levels))


def _origin(src: Any, storage_options: dict[str, Any]) -> Any:
    """What can open the file again, in another process too."""
    if isinstance(src, str) and "://" in src:
        try:
            import fsspec
        except ImportError as error:
            raise ImportError('a URL needs fsspec: pip install "undula[remote]"') from error
        system, src = fsspec.url_to_fs(src, **storage_options)
        if not isinstance(system, fsspec.get_filesystem_class("file")):
            return _ranges.Url(system, src)
    if type(src) in (io.BufferedReader, io.FileIO) and src.tell() == 0:
        with contextlib.suppress(AttributeError, OSError):
            if isinstance(src.name, str) and os.path.samestat(os.stat(src.name), os.fstat(src.fileno())):
                src = src.name
    if isinstance(src, str | os.PathLike):
        return os.path.join(os.getcwd(), os.fsdecode(src))
    if isinstance(src, io.BytesIO):
        return src.getvalue()[src.tell() :]
    return _ranges.FileObject(src) if hasattr(src, "read") else src


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    opened: "tuple[_undula._Reader, _ranges.Cache | None] | None" = None


class _File:
    """What the levels of an array share. Each process opens it for itself, when it first reads."""

    def __init__(self, origin: Any, series: str | None, device: str, threads: int | None) -> None:
        self.origin, self.series, self.device, self.threads = origin, series, device, threads
        self.is_remote, self.token = isinstance(origin, _ranges.Url | _ranges.FileObject), uuid.uuid4().hex
        opened = self._open()
        self.slots = {os.getpid(): _Slot(opened=opened)}
        self.levels, self.dtype, self.slab = opened[0].form

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"slots": {}}

    def _open(self) -> "tuple[_undula._Reader, _ranges.Cache | None]":
        if not self.is_remote:
            return _undula._Reader(self.origin, None, self.series), None
        cache = _ranges.Cache(self.origin)
        reader = _undula._Reader(cache, cache.files, self.series)
        cache.is_opening = False
        return reader, cache

    def read(self, level: int, spans: list[tuple[int, int]]) -> NDArray[Any]:
        slot = self.slots.setdefault(os.getpid(), _Slot())
        with slot.lock:
            reader, cache = slot.opened or self._open()
            if slot.opened is None and reader.form != (self.levels, self.dtype, self.slab):
                raise OSError("the file has changed since it was opened")
            slot.opened = reader, cache
        array, faults = reader.read(level, spans, self.device, self.threads)
        if cache:
            cache.spent = (0, 0)
        for fault in faults:
            warnings.warn(fault, _undula.Warning, stacklevel=4)
        return array


class LazyArray:
    """What `undula.open` returns. Indexing it, in any way that NumPy knows, gives a NumPy array.

    It can be used from several threads and after a fork. A pickle has its path or its URL, and not the file.
    """

    __module__ = "undula"

    def __init__(self, file: _File, level: int) -> None:
        self._file, self.level = file, level
        shape, tile = file.levels[level]
        self.shape: tuple[int, ...] = tuple(shape)
        self.dtype: np.dtype[Any] = np.dtype(file.dtype)
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        if file.slab:
            sides = [file.slab * max(_SIDE**2 // (file.slab * shape[1] * shape[2]), 1)]
        else:
            sides = [side * max(_SIDE // side, 1) if side <= 2 * _SIDE else _SIDE for side in tile]
        self.chunks: tuple[int, ...] = (*map(min, sides, shape), *shape[len(sides) :])
        """A shape for Dask's chunks, which holds whole tiles, slices or slabs."""

    @property
    def levels(self) -> list["LazyArray"]:
        """The array at each resolution, from the largest: an image's halvings, or the pyramid of a slide."""
        return [LazyArray(self._file, level) for level in range(len(self._file.levels))]

    def close(self) -> None:
        """Lets go of the file and of the cached bytes. Slicing opens it again."""
        self._file.slots.pop(os.getpid(), None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<undula.LazyArray: {self.dtype} of shape {self.shape}, level {self.level} of {len(self._file.levels)}>"

    def __dask_tokenize__(self) -> tuple[str, int]:
        return self._file.token, self.level

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a LazyArray has no samples to share")
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        # NumPy checks the key, on an array that takes no memory.
        model = np.broadcast_to(np.empty((), self.dtype), self.shape)[key]
        if model.size == 0:
            return np.empty(model.shape, self.dtype)
        wanted, rest = _split(key, self.shape, 3 if self._file.slab else 2)
        return self._gather(wanted)[rest]

    def _gather(self, wanted: list[Sequence[int]]) -> NDArray[Any]:
        """The samples at every combination of these rising indices."""
        pieces = [self._pieces(axis, indices) for axis, indices in enumerate(wanted)]
        is_one = all(len(own) == 1 for own in pieces)
        out = None if is_one else np.empty((*map(len, wanted), *self.shape[len(wanted) :]), self.dtype)
        for place in itertools.product(*pieces):
            parts = [indices[piece] for indices, piece in zip(wanted, place, strict=True)]
            array = self._file.read(self.level, [(part[0], part[-1] + 1) for part in parts])
            for axis, part in enumerate(parts):
                if len(part) < array.shape[axis]:
                    array = array.take(np.subtract(part, part[0]), axis)
            if out is None:
                return array
            out[place] = array
        assert out is not None
        return out

    def _pieces(self, axis: int, indices: Sequence[int]) -> list[slice]:
        """Each is decoded from its first index to its last. What is fetched for one must fit the cache."""
        step = self.chunks[axis]
        if indices[-1] - indices[0] < len(indices):
            if len(indices) <= step or not self._file.is_remote:
                return [slice(None)]
        elif axis == 0 and self._file.slab:
            step = self._file.slab
        edges = [0, *np.flatnonzero(np.diff(np.floor_divide(indices, step))) + 1, len(indices)]
        return [slice(*pair) for pair in itertools.pairwise(edges)]


def _split(key: Any, shape: tuple[int, ...], count: int) -> tuple[list[Sequence[int]], tuple[Any, ...]]:
    """The indices that a valid key takes of the first `count` axes, and the key for an array of only those."""
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else (key,):
        if item is None or item is ... or isinstance(item, slice):
            items.append(item)
        elif (array := np.asarray(item)).dtype != bool:
            items.append(array.astype(np.intp) if array.ndim else int(array))
        else:
            items.extend(array.nonzero() if array.ndim else [True])
    wanted: list[Sequence[int]] = [range(length) for length in shape[:count]]
    axis, named = 0, sum(item is not None and item is not ... and item is not True for item in items)
    for position, item in enumerate(items):
        if item is None or item is ... or item is True:
            axis += (len(shape) - named) * (item is ...)
            continue
        if axis < count and isinstance(item, slice):
            taken = range(shape[axis])[item]
            items[position] = slice(None, None, 1 if taken.step > 0 else -1)
            wanted[axis] = taken[items[position]]
        elif axis < count and isinstance(item, int):
            wanted[axis], items[position] = [item % shape[axis]], 0
        elif axis < count:
            distinct, places = np.unique(item % shape[axis], return_inverse=True)
            wanted[axis], items[position] = distinct.tolist(), places.reshape(item.shape)
        axis += 1
    return wanted, tuple(items)
