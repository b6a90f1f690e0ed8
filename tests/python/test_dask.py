import os
import shutil
import signal
import threading
import time
from pathlib import Path

import dask.array
import distributed
import numpy as np
import pydicom
import pytest
from makers import ct_series, noise, slide
from PIL import Image
from pydicom.fileset import FileSet

import undula

PICTURE = noise(70, 90, 3)


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=3, threads_per_worker=1, **local) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pictures(folder, count):
    folder.mkdir(parents=True)
    for index in range(count):
        (folder / f"{index}.jp2").write_bytes(undula.encode(PICTURE + index, format="jp2"))
    return folder


def test_nothing_is_replaced_unasked_and_no_original_ever(client, tmp_path, capsys):
    source, output = pictures(tmp_path / "in", 3), tmp_path / "out"
    shutil.copy(source / "0.jp2", source / "0.j2k")
    output.mkdir()
    (output / "1.jph").write_text("another's")
    report = undula.dask.transcode(source, output)
    assert [reason.split(" ", 1)[1][:12] for _, reason in report.failed] == ["would be the"] * 2 + ["exists, and "]
    assert capsys.readouterr().err.endswith("4 of 4 files, 3 failed\n")
    assert undula.dask.transcode(source, output, force=True, quality=20).converted == 2
    before = contents(output)
    report = undula.dask.transcode(output, output, force=True)
    assert [("is an original" in reason) for _, reason in report.failed] == [True] * 2 and contents(output) == before
    with pytest.raises(FileNotFoundError):
        undula.dask.transcode(tmp_path / "missing", output)
    with pytest.raises(ValueError, match="quality"):
        undula.dask.transcode(source, output, quality=0)
    with pytest.raises(undula.Error):
        undula.dask.transcode(source, output, device="cuda:99")


def test_a_file_that_fails_its_task_fails_alone(client, tmp_path):
    def poison():
        def convert(files, *others, **options):
            if any(Path(file[0]).name == "7.jp2" for file in files):
                raise MemoryError("poison")
            return convert.real(files, *others, **options)

        convert.real, undula._undula._convert_archive = undula._undula._convert_archive, convert

    client.run(poison)
    report = undula.dask.transcode(pictures(tmp_path / "in", 40), tmp_path / "out", progress=False)
    client.run(lambda: setattr(undula._undula, "_convert_archive", undula._undula._convert_archive.real))
    assert (report.converted, report.failed) == (39, [(str(tmp_path / "in/7.jp2"), "MemoryError: poison")])


def test_a_dicomdir_names_the_new_syntax(client, tmp_path):
    files, ct = FileSet(), pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm"))
    for number in range(3):
        ct.SOPInstanceUID = f"2.25.{number}"
        files.add(ct)
    files.write(tmp_path / "in/disc")
    for force in (False, True):
        assert undula.dask.transcode(tmp_path / "in", tmp_path / "out", force=force, progress=False).converted == 4
        syntaxes = [one.TransferSyntaxUID for one in FileSet(tmp_path / "out/disc/DICOMDIR")]
        assert syntaxes == [pydicom.uid.HTJ2KLossless] * 3


def test_a_lazy_array_travels_to_the_workers(client, tmp_path):
    volume = ct_series(tmp_path / "series", 6)
    array = dask.array.from_array(undula.open(tmp_path / "series"), (2, 64, 128))
    assert np.array_equal(client.compute(array, sync=True), volume)


def test_the_limits_reach_the_workers(client, tmp_path, monkeypatch):
    limits = undula.limits() | {"samples": 1000}
    monkeypatch.setattr(undula._undula, "limits", lambda: limits)
    report = undula.dask.transcode(pictures(tmp_path / "in", 2), tmp_path / "out", progress=False)
    assert ["limit is 1000" in reason for _, reason in report.failed] == [True] * 2


def test_the_workers_of_a_machine_share_out_its_gpus(monkeypatch):
    monkeypatch.setattr(undula._undula, "devices", lambda: dict.fromkeys(["cpu", "cuda:0", "cuda:1", "wgpu"]))
    places = {"a": (0, "one"), "b": (1, "one"), "c": (2, "one"), "d": (3, "another")}
    choose, ranks = undula.dask._device.__wrapped__, undula.dask._ranks(places)
    assert [choose("auto", ranks[name]) for name in range(4)] == ["cuda:0", "cuda:1", "cuda:0", "cuda:0"]
    assert choose("cpu", 1) == "cpu"


# It comes last, since the worker may be slow to come back.
def test_a_worker_is_killed_and_the_result_is_complete_and_right(client, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    volume = ct_series(source / "ct/series", 40, syntax="j2k-lossless")
    for index in range(20):
        Image.fromarray(PICTURE + index).save(pictures(source / f"photos/{index}", 1) / "photo.jpg")
    (source / "slide.svs").write_bytes(slide(PICTURE))
    (source / "notes.txt").write_text("kept")
    (source / "cut.jp2").write_bytes(undula.encode(PICTURE, format="jp2")[:3000])
    (output / "photos").mkdir(parents=True)
    (output / "photos/.undula-draft-left").write_text("of a killed worker")
    originals, mark = contents(source), tmp_path / "killed"

    def doom():
        convert = undula._undula._convert_archive

        def dying(files, *others, **options):
            threading.Thread(target=convert, args=[files, *others], kwargs=options).start()
            while not any(os.path.exists(file[1]) for file in files):
                time.sleep(0.0002)
            mark.touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)

        undula._undula._convert_archive = dying

    client.run(doom, workers=list(client.nthreads())[:1])
    steps = []
    report = undula.dask.transcode(source, output, progress=lambda report: steps.append(report.finished))
    assert mark.exists() and report.done_before > 0 and report.converted + report.done_before + report.copied == 82
    assert [(Path(path).name, "cut short" in reason) for path, reason in report.failed] == [("cut.jp2", True)]
    assert steps == sorted(steps) and len(steps) > 5 and steps[-1] == report.total == 83
    made = contents(output)
    assert made.keys() == {name.replace(".jp2", ".jph").replace(".jpg", ".jph") for name in originals} - {"cut.jph"}
    for name in originals.keys() - {"cut.jp2", "notes.txt"}:
        assert made[name.replace(".jp2", ".jph").replace(".jpg", ".jph")] == undula.transcode(source / name), name
    assert np.array_equal(undula.decode(output / "ct/series"), volume) and made["notes.txt"] == b"kept"
    assert contents(source) == originals

    (output / "slide.svs").unlink()
    report = undula.dask.transcode(source, output, client=client, progress=False)
    assert (report.converted, report.done_before, len(report.failed)) == (1, 81, 1) and contents(output) == made
