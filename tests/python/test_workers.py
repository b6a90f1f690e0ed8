import hashlib
import io
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from test_slide import PIXELS, svs

import undula

TESTS = Path(__file__).resolve().parent.parent
can_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def use_everything(series, threads=None):
    """A digest of the result of every operation, each large enough for several threads."""
    options = {"threads": threads}
    data, jpeg = (TESTS / "fixtures/large.j2k").read_bytes(), (TESTS / "jpeg/colour.jpg").read_bytes()
    images = undula.decode_batch([data] * 4, stack=True, **options)
    volume = undula.encode_volume(images, **options)
    results = [
        images,
        undula.decode(volume, **options),
        undula.encode(images[0], coder="classic", rate=1, **options),
        undula.encode(images[0], target="psnr=35", **options),
        b"".join(undula.transcode_batch([data] + [jpeg] * 9, **options)),
        repr(undula.compare(images, images // 2, metrics="psnr,ssim,vif", stack=True, **options)).encode(),
        undula.Slide(svs()).read_patches([(x, 20) for x in range(60)], 32, **options),
        undula.transcode(svs(), **options),
        undula.decode(series, **options),
        b"".join(undula.transcode_batch(sorted(series.iterdir()), syntax="j2k-lossless", **options)),
    ]
    return [hashlib.sha256(result).hexdigest() for result in results]


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    pydicom, folder = pytest.importorskip("pydicom"), tmp_path_factory.mktemp("series")
    ct = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm"))
    for index in range(50):
        ct.ImagePositionPatient = [0, 0, index]
        ct.save_as(file := io.BytesIO())
        (folder / str(index)).write_bytes(undula.transcode(file.getvalue()))
    return folder


def in_a_worker(method, function, *args):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply_async(function, args).get(120)


def on_every_kind_of_thread(series):
    with ThreadPoolExecutor(1) as pool:
        return [use_everything(series), use_everything(series, 2), pool.submit(use_everything, series).result()]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=can_fork), "spawn"])
def test_a_worker_can_do_all_that_its_parent_has_done(series, method):
    expected = on_every_kind_of_thread(series)
    assert in_a_worker(method, on_every_kind_of_thread, series) == expected == [expected[0]] * 3


def test_threads_work_side_by_side(series):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use_everything, [series] * 4, [None, None, 1, 3])) == [use_everything(series)] * 4


def read_patches(slide):
    for x in range(0, 60, 3):
        assert np.array_equal(slide.read_patches([(x, 20)] * 2, 32)[1], PIXELS[20:52, x : x + 32])


@can_fork
@pytest.mark.parametrize("opened", [lambda path: path, lambda path: path.open("rb"), lambda _: io.BytesIO(svs())])
def test_workers_share_a_slide_that_a_thread_reads_during_the_fork(opened, tmp_path):
    (tmp_path / "slide").write_bytes(svs())
    slide, forked = undula.Slide(opened(tmp_path / "slide")), threading.Event()
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=read_patches, args=(slide,), daemon=True) for _ in range(8)]

    def keep_reading():
        while not forked.is_set():
            read_patches(slide)

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(keep_reading) for _ in range(2)]
        for worker in workers:
            worker.start()
        forked.set()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0] * 8 and not any(reader.exception() for reader in readers)


def try_devices(data, names):
    with pytest.raises(undula.Error, match="fork.*spawn"):
        undula.encode(PIXELS, device=names[-1])
    for name in names:
        with pytest.raises(undula.Error, match="fork.*spawn"):
            undula.decode(data, device=name)
    return list(undula.devices()), undula.decode_batch([data] * 50, device="auto")[49]


@can_fork
def test_a_gpu_after_a_fork_is_an_error_and_auto_takes_the_cpu(read):
    data, names = read("large.j2k"), [name for name in undula.devices() if name != "cpu"]
    if not names:
        pytest.skip("needs a GPU")
    for name in names:
        undula.decode(read("rgb.jhc"), device=name)
    devices, image = in_a_worker("fork", try_devices, data, names)
    assert devices == ["cpu"] and np.array_equal(image, undula.decode(data))


def test_two_threads_cannot_fill_one_array(read):
    data, reading, may_go_on = read("large.j2k"), threading.Event(), threading.Event()
    expected = undula.decode(data)

    class Slow(io.BytesIO):
        def read(self, size):
            if size == len(data):
                reading.set()
                may_go_on.wait(60)
            return super().read(size)

    out, source = np.empty_like(expected), bytearray(data)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(undula.decode_batch, [Slow(data), source], out=[out, out.copy()])
        assert reading.wait(60)
        with pytest.raises(ValueError, match="another thread"):
            undula.decode(data, out=out)
        with pytest.raises(BufferError):
            source.clear()
        may_go_on.set()
    assert np.array_equal(first.result()[0], expected) and undula.decode(data, out=out) is out


def test_results_errors_and_warnings_cross_processes(read, path):
    with pytest.raises(undula.Error, match="cut short") as caught:
        in_a_worker("spawn", undula.decode, read("rgb.jhc")[:2000])
    assert (caught.value.kind, caught.value.offset) == ("truncated", 2000)
    facts = [undula.info(source) for source in (path("rgb.jhc"), svs(), path("../volumes/lossless.jpvol"))]
    facts += [undula.compare(PIXELS, PIXELS // 2), undula.limits()]
    assert pickle.loads(pickle.dumps(facts)) == facts
    assert type(pickle.loads(pickle.dumps(undula.Warning("a fault")))) is undula.Warning
