import io
import os
import signal
import struct
import threading
import time

import numpy as np
import pytest

import undula

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals to itself")
NOISE = np.random.default_rng(0).integers(0, 256, 8 << 20, np.uint8)


def noise(*shape):
    """An image of any size in little memory."""
    return np.lib.stride_tricks.as_strided(NOISE, shape, (97, 1) if len(shape) == 2 else (97, 3, 1))


@pytest.fixture(scope="module")
def tile():
    return undula.encode(noise(256, 256, 3), coder="classic")


@pytest.fixture(scope="module")
def huge():
    """One tile that takes a thread over a second."""
    return undula.encode(noise(8192, 8192), coder="classic")


@pytest.fixture(autouse=True)
def handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def signalled(call, sent):
    timer = threading.Timer(0.15, lambda: (sent.extend(clocks()), os.kill(os.getpid(), signal.SIGINT)))
    timer.start()
    try:
        return call()
    finally:
        timer.cancel()
        timer.join()


def clocks():
    return np.array([time.monotonic(), time.process_time()])


def interrupt(call):
    with pytest.raises(KeyboardInterrupt):
        signalled(call, sent := [])
    # Where other programs take the cores, only our own time counts.
    print(f"stopped after {(clocks() - sent)[0]:.2f} s")
    assert min(clocks() - sent) < 1
    image = noise(700, 700)
    assert np.array_equal(undula.decode(undula.encode(image, coder="classic")), image)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_the_decoding_of_a_huge_tile(huge, threads):
    out = np.zeros((8192, 8192), np.uint8)
    interrupt(lambda: undula.decode(huge, out=out, threads=threads))
    assert not out.any(axis=1).all()


CALLS = {
    "decode_batch": lambda tile, **options: undula.decode_batch([tile] * 8000, errors="return", **options),
    "encode": lambda _, **options: undula.encode(noise(30_000, 30_000), coder="classic", **options),
    "encode_batch": lambda _, **options: undula.encode_batch([noise(999, 999)] * 9000, errors="return", **options),
    "encode_volume": lambda _, **options: undula.encode_volume([noise(999, 999)] * 9000, **options),
    "rate": lambda _, **options: undula.encode(noise(40_000, 40_000), rate=1, **options),
    "transcode_batch": lambda tile, **options: undula.transcode_batch([tile] * 8000, errors="return", **options),
    "compare": lambda _, **options: undula.compare(*[noise(30_000, 30_000, 3)] * 2, metrics="ciede2000", **options),
    "compare lists": lambda _, **options: undula.compare(
        *[[noise(2000, 2000)] * 2000] * 2, metrics="ms_ssim,psnr_hvs,vif,adm", errors="return", **options
    ),
}


@pytest.mark.parametrize("threads", [1, None])
@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_ends_a_call(name, threads, tile):
    interrupt(lambda: CALLS[name](tile, threads=threads))


@pytest.mark.parametrize("options", [{}, {"rate": 1}, {"target": "psnr=30"}])
def test_ctrl_c_ends_the_transcoding_of_a_huge_tile(huge, options):
    interrupt(lambda: undula.transcode(huge, threads=1, **options))


@pytest.mark.skipif("cuda:0" not in undula.devices(), reason="needs a CUDA device")
def test_ctrl_c_ends_a_call_on_cuda(tile):
    undula.transcode_batch([tile] * 64, device="cuda")
    undula.decode_batch([tile] * 64, device="cuda")
    interrupt(lambda: undula.decode_batch([tile] * 50_000, device="cuda"))
    interrupt(lambda: undula.transcode_batch([tile] * 50_000, device="cuda"))
    assert np.array_equal(undula.decode(tile, device="cuda").numpy(), undula.decode(tile))


def test_ctrl_c_leaves_no_part_of_a_slide(tile, tmp_path):
    count = 24 * 24
    start = 8 + count * len(tile)
    numbers = {256: 24 * 256, 257: 24 * 256, 258: 8, 259: 33005, 262: 2, 277: 3, 322: 256, 323: 256}
    entries = [(tag, 4, 1, value) for tag, value in numbers.items()]
    entries += [(324, 4, count, start), (325, 4, count, start + 4 * count)]
    index = struct.pack(f"<{2 * count}IH", *range(8, start, len(tile)), *[len(tile)] * count, len(entries))
    index += b"".join(struct.pack("<HHII", *entry) for entry in entries) + bytes(4)
    slide = undula.Slide(b"II*\0" + struct.pack("<I", start + 8 * count) + tile * count + index)
    interrupt(lambda: slide.transcode(tmp_path / "new.svs", threads=1))
    assert not list(tmp_path.iterdir())
    interrupt(lambda: slide.read(threads=1))


def test_ctrl_c_spares_the_calls_of_other_threads(tile):
    results = []
    other = threading.Thread(target=lambda: results.extend(undula.decode_batch([tile] * 200)))
    other.start()
    interrupt(lambda: CALLS["decode_batch"](tile))
    other.join()
    assert len(results) == 200 and all(np.array_equal(result, noise(256, 256, 3)) for result in results)


def test_a_handler_that_returns_lets_the_call_go_on(tile):
    inner = []
    signal.signal(signal.SIGINT, lambda *_: inner.append(undula.decode(tile)))
    results = signalled(lambda: undula.decode_batch([tile] * 150, threads=1), [])
    assert len(inner) == 1 and all(np.array_equal(result, noise(256, 256, 3)) for result in results + inner)


def test_ctrl_c_in_a_file_object_is_not_the_error_of_an_item(tile):
    class Interrupted(io.BytesIO):
        def read(self, size):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        undula.decode_batch([tile, Interrupted(tile)], errors="return")
