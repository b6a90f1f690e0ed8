import gzip
import http.server
import io
import itertools
import multiprocessing
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array
import fsspec
import nibabel
import numpy as np
import pytest
from makers import ct_series, noise, slide, svs

import undula

PICTURE, VOLUME = noise(70, 90, 3), noise(40, 30, 50, dtype=np.int16, bits=12)
KEYS = [
    *np.s_[..., (), 3, -1, 5:20, ::-1, 25:3:-7, 5:5, [7, 2, 7, -1], [], None, True, np.uint8(4)],
    *[np.s_[2:9, 11:], np.s_[::17, ::4], np.s_[3, 4], np.s_[3, 4, 1], np.s_[..., 1], np.s_[None, 2, ..., None, 0:2]],
    *[np.s_[[1, 25], [20, 2]], np.s_[[[1], [25]], [20, 2]], np.s_[1, :, [0, 2]], np.s_[[2, 3], ..., 0], np.s_[:, [4]]],
]


@pytest.fixture
def server():
    """Serves `files` on this machine, and lists the length of each answer to a GET in `sent`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            data = server.files.get(self.path[1:])
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "") if server.has_ranges else None
            body = memoryview(data or b"")[int(asked[1]) : int(asked[2]) + 1] if asked else data or b""
            self.send_response(404 if data is None else 206 if asked else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return body

        def do_GET(self):
            body = self.do_HEAD()
            server.sent.append(len(body))
            self.wfile.write(body)

        def log_message(self, *message):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        server.files, server.sent, server.has_ranges = {}, [], True
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def made(kind):
    if kind == "nifti":
        return nibabel.Nifti1Image(VOLUME.T, np.eye(4)).to_bytes(), VOLUME
    if kind == "jpvol":
        return undula.encode_volume(VOLUME), VOLUME
    return slide(PICTURE) if kind == "slide" else undula.encode(PICTURE, tile=32, tlm=True, plt=True), PICTURE


@pytest.mark.parametrize("kind", ["image", "slide", "jpvol", "nifti"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_it_is_indexed_as_numpy_does(kind, is_remote, server, monkeypatch):
    monkeypatch.setattr("undula._lazy._SIDE", 32)
    server.files["file"], expected = made(kind)
    array = undula.open(server.url + "file" if is_remote else server.files["file"])
    assert (array.shape, array.dtype, array.ndim, len(array)) == (expected.shape, expected.dtype, 3, len(expected))
    for key in [*KEYS, expected[..., 0] > 100, expected > 100]:
        np.testing.assert_array_equal(array[key], expected[key], err_msg=str(key), strict=True)
    np.testing.assert_array_equal(np.asarray(array, float), expected.astype(float), strict=True)
    for key in [len(expected), (0, 0, 0, 0), 1.5, [0, 1000], np.ones(3, bool)]:
        with pytest.raises(IndexError):
            array[key]


@pytest.mark.filterwarnings("ignore:.*no colour space")
def test_the_levels_of_an_image_are_its_reductions(path, lossless):
    # Among them are odd origins, subsampled components and palettes.
    for name in (path(row["file"]) for row in lossless):
        for reduce, level in enumerate(undula.open(name).levels):
            whole = undula.decode(name, reduce=reduce)
            assert level.shape == whole.shape and np.array_equal(level, whole), (name, reduce)
            assert np.array_equal(level[1:-1, 2:], whole[1:-1, 2:]), (name, reduce)


def test_the_levels_of_a_slide_and_chunks():
    assert np.array_equal(undula.open(slide(PICTURE), level=-1), PICTURE[::2, ::2])
    with pytest.raises(ValueError, match="no level 2"):
        undula.open(slide(PICTURE), level=2)
    assert undula.open(undula.encode(np.zeros((2500, 5000), np.uint8), tile=(600, 1000))).chunks == (2000, 1800)
    assert undula.open(undula.encode_volume(np.zeros((40, 512, 512), np.uint8))).chunks == (16, 512, 512)


def test_dicom_in_a_folder_and_at_a_url(tmp_path):
    volume = ct_series(tmp_path / "series", 5)
    (tmp_path / "series" / "notes.txt").write_text("no image")
    fsspec.filesystem("memory").put(str(tmp_path / "series"), "/series", recursive=True)
    for folder in (tmp_path / "series", f"file://{tmp_path}/series", "memory://series"):
        assert np.array_equal(undula.open(folder)[::2, 5:9], volume[::2, 5:9])
    assert np.array_equal(undula.open("memory://series/0")[3:, 7], volume[0, 3:, 7])


def test_only_the_wanted_slabs_are_read(server):
    volume = noise(160, 64, 64)
    server.files["volume"] = undula.encode_volume(volume)
    assert np.array_equal(undula.open(server.url + "volume")[[20, 130]], volume[[20, 130]])
    assert sum(server.sent) < 0.3 * len(server.files["volume"])


def test_file_objects_stay_where_they_were(tmp_path):
    data = undula.encode(PICTURE, tile=16)
    (tmp_path / "file").write_bytes(b"other" + data)
    with open(tmp_path / "file", "rb") as file, gzip.open(io.BytesIO(gzip.compress(b"other" + data))) as zipped:
        for one in (file, zipped, io.BytesIO(b"other" + data)):
            one.seek(5)
            with ThreadPoolExecutor(4) as pool:
                assert np.array_equal(list(pool.map(lambda y, one=one: undula.open(one)[y], range(70))), PICTURE)
            assert one.tell() == 5


def test_pickles_hold_no_file(server, tmp_path, monkeypatch):
    server.files["file"] = data = undula.encode(PICTURE)
    (tmp_path / "file").write_bytes(data)
    monkeypatch.chdir(tmp_path)
    with open("file", "rb") as file, fsspec.open(server.url + "file") as remote:
        arrays = [undula.open(src) for src in ("file", file, server.url + "file", remote)]
        assert all(np.array_equal(array, PICTURE) for array in arrays)
        pickles = [pickle.dumps(array) for array in arrays]
    monkeypatch.chdir("/")
    server.sent.clear()
    arrays = [pickle.loads(one) for one in pickles]
    assert max(map(len, pickles)) < 2000 and not server.sent
    assert all(np.array_equal(array, PICTURE) for array in arrays)
    (tmp_path / "file").write_bytes(undula.encode(PICTURE[1:]))
    with pytest.raises(OSError, match="has changed"):
        pickle.loads(pickles[0])[0]


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_open_it_for_themselves(server, tmp_path):
    server.files["file"] = made("nifti")[0]
    (tmp_path / "file").write_bytes(server.files["file"])
    arrays = [undula.open(tmp_path / "file"), undula.open(server.url + "file")]

    def read():
        sys.exit(not all(np.array_equal(array[z % 40], VOLUME[z % 40]) for z in range(200) for array in arrays))

    workers = [multiprocessing.get_context("fork").Process(target=read, daemon=True) for _ in range(2)]
    for worker in workers:
        worker.start()
    assert [worker.join(60) or worker.exitcode for worker in workers] == [0, 0]


@pytest.mark.parametrize("kind", ["image", "slide", "jpvol"])
def test_dask_takes_it(kind, server, monkeypatch):
    # The threads push each other's bytes out of the cache.
    monkeypatch.setattr("undula._ranges._CAPACITY", 2)
    server.files["file"], expected = made(kind)
    array = undula.open(server.url + "file")
    for chunks in ("auto", array.chunks, 23):
        assert np.array_equal(dask.array.from_array(array, chunks).compute(num_workers=4), expected)


def test_failures_to_read_are_os_errors(server, tmp_path):
    server.files["file"] = undula.encode(noise(600, 600))
    for missing in (tmp_path / "missing", server.url + "missing"):
        with pytest.raises(FileNotFoundError):
            undula.open(missing)
    array = undula.open(server.url + "file")
    server.has_ranges = False
    with pytest.raises(OSError, match="does not serve ranges"):
        array[:]
    server.has_ranges = True
    assert np.array_equal(array, noise(600, 600))
    with pytest.raises(undula.Error, match="not a JPEG 2000"):
        undula.open(b"something else")


def check_window(server, data, expected):
    server.files["large"] = data
    # They lie over the corners of tiles and precincts.
    for y, x in [(7900, 7900), (12801, 3327)]:
        server.sent.clear()
        assert np.array_equal(undula.open(server.url + "large")[y : y + 512, x : x + 512], expected(y, x))
        assert len(server.sent) <= 10 and sum(server.sent) < 0.02 * len(data), server.sent


@pytest.mark.parametrize(
    "layout", [{"tile": 1024}, {"tile": 16384, "precincts": [256, 128]}], ids=["tiled", "one tile"]
)
def test_a_remote_window_of_an_image_takes_ten_requests_and_a_fiftieth_of_the_bytes(server, layout):
    image = np.lib.stride_tricks.as_strided(noise(1 << 22, bits=2), (16384, 16384), (199, 1))
    data = undula.encode(image, format="jph", tlm=True, plt=True, **layout)
    check_window(server, data, lambda y, x: image[y : y + 512, x : x + 512])


def test_a_remote_window_of_a_slide_takes_no_more(server):
    # Most of each tile is blank, so that it has as few bytes as a scanner's.
    coded = undula.encode_batch(noise(7, 240, 240, 3, bits=1) * (np.arange(240) < 40)[:, None])
    shapes = [(side, side, 3) for side in (24000, 6000, 1500)]
    data = svs([(shape, itertools.islice(itertools.cycle(coded), (-(-shape[0] // 240)) ** 2)) for shape in shapes], 240)
    check_window(server, data, lambda y, x: undula.decode(data, region=(x, y, 512, 512)))


def test_importing_it_needs_only_numpy():
    code = "import sys, undula; undula.open; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "numpy" in loaded and not {"PIL", "dask", "distributed", "fsspec", "pydicom", "zarr"} & set(loaded)
