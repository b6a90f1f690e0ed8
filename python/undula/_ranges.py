"""Reads remote files and file objects in few requests, and keeps what was read last."""

import copy
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, TypeAlias

# The number of a file, a start and an end.
Span: TypeAlias = tuple[int, int, int]

_BLOCK = 4096
# How far the parser reads past the start of a header.
_OVERSHOOT = 512
# These are all in blocks.
_CAPACITY = (128 << 20) // _BLOCK
_LEAST_REACH = (16 << 10) // _BLOCK
_MOST_REACH = (4 << 20) // _BLOCK
_MOST_BRIDGED = (16 << 20) // _BLOCK
# A slice is held to so many requests, if reading what lies between them keeps it under this share of the file.
_REQUESTS, _SHARE = 10, 0.02


class Url:
    """A file, or the files of a folder, of an fsspec file system."""

    def __init__(self, system: Any, path: str) -> None:
        facts = system.info(path)
        is_folder = facts["type"] == "directory"
        found = sorted(system.find(path, detail=True).items()) if is_folder else [(path, facts)]
        if any(facts.get("size") is None for _, facts in found):
            raise OSError(f"{path}: the server does not tell the size of the file")
        self.system, self.paths, self.process = system, [name for name, _ in found], os.getpid()
        self.files = [(name if is_folder else "", int(facts["size"])) for name, facts in found]

    def fetch(self, spans: list[Span]) -> list[Any]:
        if self.process != os.getpid():
            # A file system has connections and a thread, and its copy in another process gets new ones.
            self.system, self.process = copy.copy(self.system), os.getpid()
        files, starts, ends = map(list, zip(*spans, strict=True))
        return list(self.system.cat_ranges([self.paths[file] for file in files], starts, ends))


class FileObject:
    """It starts where the object stood, and the object is put back after each read."""

    # Several arrays may share an object.
    _LOCKS = tuple(threading.Lock() for _ in range(61))

    def __init__(self, file: Any, start: int | None = None) -> None:
        self.file, self.process, self.lock = file, os.getpid(), self._LOCKS[id(file) % len(self._LOCKS)]
        with self.lock:
            place = file.tell()
            file.seek(0, os.SEEK_END)
            self.start: int = place if start is None else start
            self.files = [("", max(file.tell() - self.start, 0))]
            file.seek(place)

    def __reduce__(self) -> tuple[Any, ...]:
        return FileObject, (self.file, self.start)

    def fetch(self, spans: list[Span]) -> list[Any]:
        if self.process != os.getpid():
            raise OSError("a forked process shares the position of a file object: give undula.open a path or a URL")
        # A file of fsspec would read megabytes ahead.
        read = getattr(self.file, "_fetch_range", self._read)
        return [read(self.start + start, self.start + end) for _, start, end in spans]

    def _read(self, start: int, end: int) -> bytes:
        with self.lock:
            place, data = self.file.tell(), bytearray()
            try:
                self.file.seek(start)
                while len(data) < end - start and (part := self.file.read(end - start - len(data))):
                    data += part
            finally:
                self.file.seek(place)
        return bytes(data)


class Cache:
    """The extension reads through this, from any thread. No thread waits for another's request."""

    def __init__(self, origin: Url | FileObject) -> None:
        self.files, self._origin, self._lock = origin.files, origin, threading.Lock()
        self._blocks: OrderedDict[tuple[int, int], bytes] = OrderedDict()
        self._latest: Span = (-1, 0, 0)
        self.spent = (0, 0)
        """The requests and the blocks since the latest slice, and for the first also those of opening."""
        self.is_opening = True
        if len(self.files) > 1:
            # The elements of a DICOM file lie before and after its pixels.
            ends = [(file, size, self._reach(file) * _BLOCK) for file, (_, size) in enumerate(self.files)]
            self.expect(span for file, size, far in ends for span in ((file, 0, far), (file, size - far, size)))

    def read(self, file: int, start: int, end: int) -> bytes:
        keys = [(file, block) for block in range(start // _BLOCK, -(-end // _BLOCK))]
        found = self._cached(keys)
        if missing := [key[1] for key in keys if key not in found]:
            found |= self._load([self._widened(file, missing[0], missing[-1] + 1)])
        return b"".join(found[key] for key in keys)[start % _BLOCK :][: end - start]

    def expect(self, spans: Iterable[Span]) -> None:
        """Fetches at once what is about to be read."""
        inside = ((file, max(start, 0), min(end + _OVERSHOOT, self.files[file][1])) for file, start, end in spans)
        keys = {(file, block) for file, start, end in inside for block in range(start // _BLOCK, -(-end // _BLOCK))}
        missing = sorted(keys - self._cached(keys).keys())[: _CAPACITY // 2]
        blocks = [(file, block, block + 1) for file, block in missing]
        runs = _joined(blocks, {at for gap, at in _gaps(blocks) if gap <= _LEAST_REACH})
        excess = self.spent[0] + len(runs) - _REQUESTS
        if 0 < excess < len(runs) and len(self.files) == 1:
            narrowest = sorted(_gaps(runs))[:excess]
            bridged, wanted = sum(gap for gap, _ in narrowest), sum(end - start for _, start, end in runs)
            if bridged <= _MOST_BRIDGED and self.spent[1] + wanted + bridged < _SHARE * self._length(0) - 1:
                runs = _joined(runs, {at for _, at in narrowest})
        if runs:
            self._load(runs)

    def _length(self, file: int) -> int:
        return -(-self.files[file][1] // _BLOCK)

    def _reach(self, file: int) -> int:
        """Opening reads the index, which grows with the file."""
        return min(self._length(file) // 1024 * self.is_opening + _LEAST_REACH, _MOST_REACH // 2)

    def _widened(self, file: int, start: int, end: int) -> Span:
        """Of a read that was not announced. Each in a row of them reads twice as far ahead."""
        reach, (earlier_file, earlier_start, earlier_end) = self._reach(file), self._latest
        # The tables of a TIFF directory often lie before it.
        is_directory = self.is_opening and self._blocks.get((file, 0), b"")[:2] in (b"II", b"MM")
        first = max(start - reach * is_directory, 0)
        if earlier_file == file and 0 <= start - earlier_end <= _LEAST_REACH:
            reach = min(max(reach, 2 * (earlier_end - earlier_start)), _MOST_REACH)
        last = min(end + reach, self._length(file))
        while first < start and (file, first) in self._blocks:
            first += 1
        while last > end and (file, last - 1) in self._blocks:
            last -= 1
        self._latest = span = (file, first, last)
        return span

    def _cached(self, keys: Iterable[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
        with self._lock:
            found = {key: self._blocks[key] for key in keys if key in self._blocks}
            for key in found:
                self._blocks.move_to_end(key)
        return found

    def _load(self, runs: list[Span]) -> dict[tuple[int, int], bytes]:
        spans = [(file, start * _BLOCK, min(end * _BLOCK, self.files[file][1])) for file, start, end in runs]
        loaded: dict[tuple[int, int], bytes] = {}
        for (file, start, end), data in zip(spans, self._origin.fetch(spans), strict=True):
            if isinstance(data, BaseException):
                raise data
            if len(data) != end - start:
                cause = "the server does not serve ranges, or the file has changed"
                raise OSError(f"{len(data)} bytes came in place of {end - start}: {cause}")
            loaded |= {(file, (start + at) // _BLOCK): data[at : at + _BLOCK] for at in range(0, len(data), _BLOCK)}
        with self._lock:
            self.spent = (self.spent[0] + len(runs), self.spent[1] + len(loaded))
            self._blocks.update(loaded)
            while len(self._blocks) > _CAPACITY:
                self._blocks.popitem(last=False)
        return loaded


def _gaps(runs: list[Span]) -> list[tuple[int, int]]:
    """The width of each gap inside a file, and the index of the run after it."""
    return [(after[1] - run[2], at) for at, (run, after) in enumerate(pairwise(runs), 1) if run[0] == after[0]]


def _joined(runs: list[Span], bridges: set[int]) -> list[Span]:
    joined: list[Span] = []
    for at, (file, start, end) in enumerate(runs):
        joined.append((file, joined.pop()[1] if at in bridges else start, end))
    return joined
