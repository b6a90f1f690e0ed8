"""Converts an archive on a cluster of Dask distributed.

>>> report = undula.dask.transcode("/data/archive", "/data/fast", client=Client("scheduler:8786"))
>>> report.failed
[]
"""

import bisect
import collections
import functools
import os
import socket
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import distributed

from . import _undula

__all__ = ["Report", "transcode"]

# A task is one batch for the codec, and the most that is lost with a worker. A larger file is a task of its own.
_TASK_FILES = 100
_TASK_BYTES = 128 << 20
# So that a small archive still keeps every thread busy to its end.
_TASKS_PER_THREAD = 4


@dataclass
class Report:
    """What has become of the files of an archive. `failed` and `warnings` have pairs of a path and a text."""

    total: int = 0
    converted: int = 0
    copied: int = 0
    """Files that hold no picture that undula converts."""
    done_before: int = 0
    """By an earlier call, or by a worker that was lost."""
    failed: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[tuple[str, str]] = field(default_factory=list, repr=False)

    @property
    def finished(self) -> int:
        return self.converted + self.copied + self.done_before + len(self.failed)


def transcode(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    client: distributed.Client | None = None,
    force: bool = False,
    progress: bool | Callable[[Report], object] = True,
    device: str = "auto",
    **options: Any,
) -> Report:
    """Converts every file under the folder `source` to HTJ2K, into the same folders under `output`.

    DICOM stays DICOM, a slide becomes SVS, JPEG and JPEG 2000 become JPH, and all else is copied. No pixel changes
    unless a quality or a rate is given, and no original is written to. An output appears only when it is whole, so
    calling it again does what is left. Every worker must see both folders under these paths.

    client: by default the current one.
    force: replace the outputs that exist.
    progress: whether to show a line on standard error; or a function that gets the report as it grows.
    device: with "auto" or "cuda", the workers of a machine share out its CUDA devices. "cuda" is strict.

    The other options are those of `undula.transcode`. The workers take over the limits of this process.
    """
    # A wrong option fails here, and not once for each file.
    _undula._convert_archive([], force, **options)
    cluster: Any = client or distributed.get_client()
    paths, limits = (os.path.abspath(source), os.path.abspath(output)), _undula.limits()
    files, failed = cluster.submit(_list, *paths, limits, options, pure=False).result()
    report = Report(total=len(files) + len(failed), failed=failed)
    job = _Job(force, device, _ranks(cluster.run(_place, on_error="ignore")), limits, options)
    show = progress if callable(progress) else _show if progress else lambda report: None
    directories = [file for file in files if os.path.basename(file[0]).upper() == "DICOMDIR"]
    threads, others = sum(cluster.nthreads().values()), sorted(set(files) - set(directories))
    show(report)
    _run(cluster, job, [_Batch(batch) for batch in _batches(others, threads)], report, show)
    # A DICOMDIR is rewritten from the outputs of the files beside it.
    lost = {path for path, _ in report.failed}
    made = [file for file in others if file[0] not in lost]
    _run(cluster, job, [_Batch([file], _beside(file, made)) for file in directories], report, show)
    cluster.submit(_undula._sweep_archive, paths[1], pure=False).result()
    report.failed.sort()
    return report


@dataclass(frozen=True)
class _Batch:
    files: list["_undula._Work"]
    beside: list["_undula._Work"] = field(default_factory=list)


def _run(cluster: Any, job: "_Job", batches: list[_Batch], report: Report, show: Callable[[Report], object]) -> None:
    keys = [("undula.transcode", uuid.uuid4().hex) for _ in batches]
    tasks = dict(zip(cluster.map(job.run, batches, key=keys), batches, strict=True)) if batches else {}
    split: list[_Batch] = []
    alone: list[_Batch] = []
    try:
        for future in distributed.as_completed(tasks, loop=cluster.loop):  # type: ignore[no-untyped-call]
            batch = tasks.pop(future)
            try:
                _record(report, batch.files, future.result())
            except Exception as error:
                # A wrong or a missing device is no fault of a file.
                if isinstance(error, ValueError) or getattr(error, "kind", None) == "device":
                    raise
                # Dask gives up on all the tasks that were with several workers when they died. One file is the cause.
                if len(batch.files) > 1:
                    split += [_Batch([file]) for file in batch.files]
                elif len(batches) > 1:
                    alone.append(batch)
                else:
                    report.failed.append((batch.files[0][0], f"{type(error).__name__}: {error}"))
            show(report)
    finally:
        if tasks:
            cluster.cancel(list(tasks))
    for again in filter(None, [split, *([batch] for batch in alone)]):
        _run(cluster, job, again, report, show)


@dataclass(frozen=True)
class _Job:
    force: bool
    device: str
    ranks: dict[object, int]
    limits: dict[str, int]
    options: dict[str, Any]

    def run(self, batch: _Batch) -> list[tuple[str, list[str]]]:
        worker = distributed.get_worker()
        _undula.set_limits(**self.limits)
        # The tasks of a worker share one pool of as many threads as it has.
        options = {"threads": worker.state.nthreads} | self.options
        options["device"] = _device(self.device, self.ranks.get(worker.name, 0))
        results = _undula._convert_archive(batch.files, self.force, **options) if self.force or not batch.beside else []
        if batch.beside:
            results = _undula._convert_archive(batch.files + batch.beside, False, **options)[: len(batch.files)]
        return results


def _list(
    source: str, output: str, limits: dict[str, int], options: dict[str, Any]
) -> tuple[list["_undula._Work"], list[tuple[str, str]]]:
    # It raises what Python would for a folder that is not there.
    os.scandir(source).close()
    _undula.set_limits(**limits)
    return _undula._list_archive(source, output, **options)


def _batches(files: list["_undula._Work"], threads: int) -> Iterator[list["_undula._Work"]]:
    most = min(_TASK_FILES, len(files) // (_TASKS_PER_THREAD * max(threads, 1)))
    batch: list[_undula._Work] = []
    size = 0
    for file in files:
        if batch and (len(batch) >= most or size + file[3] > _TASK_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file[3]
    if batch:
        yield batch


def _beside(directory: "_undula._Work", files: list["_undula._Work"]) -> list["_undula._Work"]:
    """`files` are sorted, so those under one folder lie together."""
    folder = os.path.dirname(directory[0])
    return files[bisect.bisect(files, (folder + os.sep,)) : bisect.bisect(files, (folder + chr(ord(os.sep) + 1),))]


def _place(dask_worker: distributed.Worker) -> tuple[object, object]:
    """A worker's name, which outlasts a restart, and what it has in common with those that see the same GPUs."""
    return dask_worker.name, (socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"))


def _ranks(places: dict[str, tuple[object, object]]) -> dict[object, int]:
    groups = collections.defaultdict(list)
    for name, group in places.values():
        groups[group].append(name)
    return {name: rank for names in groups.values() for rank, name in enumerate(sorted(names, key=str))}


@functools.cache
def _device(asked: str, rank: int) -> str:
    gpus = [name for name in _undula.devices() if name.startswith("cuda")] if asked in ("auto", "cuda") else []
    return gpus[rank % len(gpus)] if gpus else asked


def _record(report: Report, batch: list["_undula._Work"], results: list[tuple[str, list[str]]]) -> None:
    for (path, *_), (outcome, texts) in zip(batch, results, strict=True):
        (report.failed if outcome == "failed" else report.warnings).extend((path, text) for text in texts)
        if outcome != "failed":
            setattr(report, outcome, getattr(report, outcome) + 1)


def _show(report: Report) -> None:
    line = f"\rundula: {report.finished} of {report.total} files, {len(report.failed)} failed"
    print(line, end="\n" * (report.finished == report.total), file=sys.stderr, flush=True)
