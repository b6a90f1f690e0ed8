import hashlib
import inspect
import io
import mmap
import pickle
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import undula


def test_every_lossless_fixture_gives_its_source(path, lossless, device):
    results = undula.decode_batch([path(row["file"]) for row in lossless], raw=True, planar=True, device=device)
    for row, planes in zip(lossless, results, strict=True):
        samples = b"".join(plane.astype("<i4").tobytes() for plane in planes)
        assert hashlib.sha256(samples).hexdigest() == row["sha256"], row["file"]


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("grey.j2k", (47, 61), "uint8"),
        ("rgb.jhc", (47, 61, 3), "uint8"),
        ("12_bits.j2k", (47, 61), "uint16"),
        ("signed.j2k", (47, 61), "int16"),
        ("deep.jhc", (47, 61), "uint32"),
    ],
)
def test_shape_and_type(path, name, shape, dtype):
    image, info = undula.decode(path(name)), undula.info(path(name))
    assert (image.shape, image.dtype) == (shape, dtype) == (info["shape"], info["dtype"])
    assert image.flags.c_contiguous and image.flags.writeable and image.flags.owndata


def test_every_kind_of_source(path, read):
    data, expected = read("rgb.jhc"), undula.decode(path("rgb.jhc"))
    with path("rgb.jhc").open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        sources = [data, bytearray(data), memoryview(data), np.frombuffer(data, "u1"), str(path("rgb.jhc"))]
        for source in [*sources, file, file, mapped, io.BytesIO(data)]:
            assert np.array_equal(undula.decode(source), expected)
    with pytest.raises(TypeError, match="bytes-like"):
        undula.decode(7)
    with pytest.raises(FileNotFoundError, match="missing.jp2"):
        undula.decode("missing.jp2")


def test_a_file_object_is_read_in_parts_and_shared(read):
    class Counting(io.BytesIO):
        count = 0

        def read(self, size):
            self.count += size
            return super().read(min(size, 300))

    data = read("large.j2k")
    whole, file = undula.decode(data), Counting(data)
    assert np.array_equal(undula.decode(file, region=(200, 200, 40, 40)), whole[200:240, 200:240])
    assert file.count < len(data) / 4 and file.tell() == 0
    patches = undula.decode_batch([file] * 100, region=[(4 * at, at, 64, 64) for at in range(100)], threads=4)
    assert all(np.array_equal(patch, whole[at : at + 64, 4 * at : 4 * at + 64]) for at, patch in enumerate(patches))


def test_the_exception_of_a_file_object_comes_through(read):
    class Failing(io.BytesIO):
        def read(self, size):
            raise TimeoutError("no answer")

    with pytest.raises(TimeoutError, match="no answer"):
        undula.decode(Failing(read("rgb.jhc")))


def test_options(read, device):
    data = read("rgb.j2k")
    whole = undula.decode(data)

    def decode(**options):
        return undula.decode(data, device=device, **options)

    assert np.array_equal(decode(region=(3, 5, 20, 10)), whole[5:15, 3:23])
    assert np.array_equal(decode(components=[2, 0]), whole[..., [2, 0]])
    assert np.array_equal(decode(planar=True), whole.transpose(2, 0, 1))
    assert np.array_equal(decode(format="rgb16"), whole.astype("u2") * 257)
    assert decode(reduce=2).shape == (12, 16, 3)
    assert not np.array_equal(decode(layers=1), whole)


def test_raw_components_of_different_sizes_are_a_list(read):
    planes = undula.decode(read("420.jhc"), raw=True)
    assert [plane.shape for plane in planes] == [(47, 61), (24, 31), (24, 31)]


@pytest.mark.parametrize(
    "options",
    [{"reduce": -1}, {"region": (0, 0, -1, 5)}, {"threads": 0}, {"device": "gpu"}, {"format": "bgr"}, {"layers": -1}],
)
def test_wrong_arguments(read, options):
    with pytest.raises(ValueError):
        undula.decode(read("rgb.jhc"), **options)


def test_errors_have_a_kind_and_a_place(read):
    data = read("rgb.jhc")
    with pytest.raises(undula.Error, match="cut short") as caught:
        undula.decode(data[:2000])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.kind, copy.offset) == ("truncated", 2000)
    for source, options, kind in [
        (b"", {}, "not_jpeg2000"),
        (data, {"reduce": 9}, "request"),
        (data, {"device": "cuda:999"}, "device"),
        (data[:8] + b"\x01\0\0\0" * 2 + data[16:24] + b"\x01\0\0\0" * 2 + data[32:], {}, "too_large"),
    ]:
        with pytest.raises(undula.Error) as caught:
            undula.decode(source, **options)
        assert caught.value.kind == kind


def test_warnings(read):
    data = read("rgb.j2k")
    with pytest.warns(undula.Warning, match="incomplete") as caught:
        assert undula.decode(data[:2000], partial=True).shape == (47, 61, 3)
    assert caught[0].filename == __file__
    assert undula.verify(data) == [] and "EOC" in undula.verify(data[:-2])[0]


def test_out(read, device):
    data = read("12_bits.j2k")
    out = np.full((47, 61), 0xFFFF, "u2")
    assert undula.decode(data, out=out, device=device) is out
    assert np.array_equal(out, undula.decode(data))
    frozen = out.copy()
    frozen.flags.writeable = False
    for wrong in [out.astype("i2"), out.astype(">u2"), out.T.copy(), np.asfortranarray(out), frozen, [0]]:
        with pytest.raises(ValueError, match=r"uint16 of shape \(47, 61\)"):
            undula.decode(data, out=wrong)


def test_out_may_be_a_host_tensor_with_dlpack(read):
    memory = np.zeros((47, 61), "u1")
    tensor = SimpleNamespace(__dlpack__=memory.__dlpack__, __dlpack_device__=memory.__dlpack_device__)
    assert undula.decode(read("grey.j2k"), out=tensor) is tensor
    assert np.array_equal(memory, undula.decode(read("grey.j2k")))


def test_out_may_not_overlap(read):
    data = read("grey.j2k")
    memory = np.frombuffer(data.ljust(47 * 61, b"\0"), "u1").copy()
    with pytest.raises(ValueError, match="overlaps"):
        undula.decode(memory, out=memory.reshape(47, 61))
    with pytest.raises(ValueError, match="overlaps"):
        undula.decode_batch([data, data], out=[memory.reshape(47, 61)] * 2)


def test_a_bad_item_fails_alone(path, read, device):
    sources = [read("rgb.jhc"), b"junk", path("grey.j2k"), "missing.j2k", read("rgb.j2k")[:999]]
    results = undula.decode_batch(sources, errors="return", device=device)
    kinds = [np.ndarray, undula.Error, np.ndarray, FileNotFoundError, undula.Error]
    assert [type(result) for result in results] == kinds
    assert np.array_equal(results[2], undula.decode(path("grey.j2k")))
    with pytest.raises(undula.Error, match="item 1: not a JPEG 2000"):
        undula.decode_batch(sources)


def test_stack(read, device):
    sources = [read("rgb.jhc"), read("three.jhc"), read("rgb.j2k")]
    expected = np.stack([undula.decode(source) for source in sources])
    assert np.array_equal(undula.decode_batch(iter(sources), stack=True, device=device), expected)
    out = np.empty_like(expected)
    assert undula.decode_batch(sources, out=out, device=device) is out and np.array_equal(out, expected)
    with pytest.raises(undula.Error, match=r"item 1: it is uint8 of shape \(24, 31, 3\)"):
        undula.decode_batch(sources, stack=True, reduce=[0, 1, 0])
    for wrong in [{"stack": True, "errors": "return"}, {"errors": "ignore"}, {"reduce": [0, 1]}, {"out": [out[0]]}]:
        with pytest.raises(ValueError):
            undula.decode_batch(sources, **wrong)
    with pytest.raises(TypeError, match="use decode"):
        undula.decode_batch(sources[0])
    assert undula.decode_batch([]) == []


def test_info(path):
    info = undula.info(path("../../samples/ripples.jph"))
    expected = {"container": "jph", "width": 384, "height": 256, "coder": "ht", "colour_space": "RGB", "levels": 5}
    assert info.items() >= (expected | {"icc_profile": None, "reversible": False}).items()
    assert "stack" in inspect.signature(undula.decode_batch).parameters


def test_the_gil_is_released(read):
    worker = threading.Thread(target=undula.decode_batch, args=([read("large.j2k")] * 100,), kwargs={"threads": 1})
    turns = 0
    worker.start()
    while worker.is_alive():
        turns += 1
        time.sleep(0.001)
    assert turns > 10
