import contextlib
import gc
import inspect
import io
import json
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
from test_slide import svs

import undula

COMMAND = [sys.executable, "-m", "undula"]


def run(*args, **options):
    return subprocess.run(args, capture_output=True, text=True, timeout=600, **options)


def test_the_stubs_agree_with_the_module(tmp_path):
    pytest.importorskip("mypy")
    environment = os.environ | dict.fromkeys(["MYPYPATH", "PYTHONPATH"], str(Path(undula.__file__).parent.parent))
    # A build without the GPU has no CudaArray.
    (tmp_path / "allowed").write_text("" if hasattr(undula, "CudaArray") else r"undula._undula.(CudaArray|__all__)")
    check = [sys.executable, "-m", "mypy.stubtest", "undula._undula", "--allowlist", "allowed"]
    result = run(*check, cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_public_name_has_a_docstring():
    public = [getattr(undula, name) for name in undula.__all__ if name[0] != "_"]
    members = [one for cls in filter(inspect.isclass, public) for name, one in vars(cls).items() if name[0] != "_"]
    assert [one for one in public + members if not one.__doc__] == []


def test_limits(read):
    before = undula.limits()
    try:
        undula.set_limits(samples=1000, nesting=9)
        assert undula.limits() == before | {"samples": 1000, "nesting": 9}
        with pytest.raises(undula.Error, match=r"set_limits\(samples=N\)") as caught:
            undula.decode(read("rgb.jhc"))
        assert caught.value.kind == "too_large"
    finally:
        undula.set_limits(**before)
    for wrong, kind in [({"pixels": 1}, TypeError), ({"tiles": 1.5}, TypeError), ({"tiles": -1}, ValueError)]:
        with pytest.raises(kind):
            undula.set_limits(samples=1, **wrong)
    assert undula.limits() == before and undula.decode(read("rgb.jhc")).shape == (47, 61, 3)


# PyO3 turns its PanicException back into the panic that it stands for, so a file object can cause a real one.
PANICS = """
import io, sys, undula
data = open(sys.argv[1], "rb").read()
undula.decode(data)
[panic] = [kind for kind in BaseException.__subclasses__() if kind.__name__ == "PanicException"]

class Panicking(io.BytesIO):
    least = 0
    def read(self, size):
        if size >= self.least:
            raise panic("on purpose")
        return super().read(size)

for Panicking.least in (0, len(data)):
    for call in (undula.decode_batch, undula.transcode_batch):
        first, bad, last = call([data, Panicking(data), data], errors="return")
        assert bytes(first) == bytes(last) == bytes(call([data])[0])
        print(bad.kind, bad)
try:
    undula.verify(Panicking(data))
except undula.Error as error:
    print(error.kind, error)
"""


def test_a_panic_fails_only_its_item(path):
    result = run(sys.executable, "-c", PANICS, path("large.j2k"))
    lines = result.stdout.splitlines()
    assert result.returncode == 0 and len(lines) == 5, result.stderr
    assert all(line.startswith("internal ") and "on purpose" in line for line in lines)
    assert all("item 1" in line for line in lines[:4])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_ten_thousand_calls(read, path):
    data, jpeg, slide = read("rgb.jhc"), read("../jpeg/grey.jpg"), svs()
    image = undula.decode(data)
    volume = undula.encode_volume(image[None])

    class Failing(io.BytesIO):
        def read(self, size):
            raise TimeoutError

    calls = [
        lambda: undula.decode(bytearray(data)),
        lambda: undula.decode(path("rgb.jhc"), out=image.copy()),
        lambda: undula.decode_batch([io.BytesIO(data), b"junk", "missing", data[:999]], errors="return"),
        lambda: undula.decode(data[:2000], partial=True),
        lambda: undula.decode(volume),
        lambda: undula.info(data),
        lambda: undula.encode(image.copy(), rate=4),
        lambda: undula.encode_batch([image[:9], image / 2], coder="classic", errors="return"),
        lambda: undula.transcode(jpeg),
        lambda: undula.compare(image, data),
        lambda: undula.Slide(slide).read_patches([(0, 0), (96, 0)], 8, errors="return"),
        # These raise.
        lambda: undula.decode(data[:2000]),
        lambda: undula.decode(Failing(data)),
        lambda: undula.decode(data, out=np.empty(3)),
        lambda: undula.encode(image, bits=3),
        lambda: undula.transcode(data, speed=9),
    ]

    def memory_after(count):
        for index in range(count):
            with contextlib.suppress(undula.Error, TimeoutError, TypeError, ValueError):
                calls[index % len(calls)]()
        gc.collect()
        # Python keeps the names of the latest attributes that were looked up.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        return np.array([resident, sys.getallocatedblocks(), sys.getrefcount(data) + sys.getrefcount(image)])

    with warnings.catch_warnings(action="ignore"):
        before = memory_after(1600)
        growth = memory_after(10_000) - before
    print("bytes, objects and references:", growth)
    assert (growth < [500_000, 200, 1]).all()


def test_the_command_gives_its_exit_status(path, tmp_path):
    assert run(*COMMAND, "decode", path("rgb.jhc"), "-o", tmp_path / "out.npy").returncode == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), undula.decode(path("rgb.jhc")))
    assert run(*COMMAND, "info", tmp_path / "missing").returncode == 1
    wrong = run(*COMMAND, "decode")
    assert wrong.returncode == 2 and "Usage: undula decode" in wrong.stderr


def test_the_command_starts_without_numpy():
    result = run(sys.executable, "-X", "importtime", "-m", "undula", "--version")
    assert undula.__version__ in result.stdout and "undula._undula" in result.stderr and "numpy" not in result.stderr


def test_info_has_what_the_command_prints(path):
    for file in [path("../../samples/ripples.jph"), path("420.jhc")]:
        ours, printed = undula.info(file), json.loads(run(*COMMAND, "info", "--json", file).stdout)
        assert ours.pop("shape") and ours.pop("dtype") is not None
        assert ours == {name: value for name, value in printed.items() if name != "file"}


@pytest.mark.skipif(os.name != "posix", reason="needs a pipe and signals")
def test_the_command_ends_quietly_on_a_broken_pipe_and_at_once_on_ctrl_c(path, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, "info", path("rgb.jhc")], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")

    (tmp_path / "in.jhc").write_bytes(undula.encode(np.broadcast_to(np.uint8(7), (16_000, 16_000)), tile=2048))
    decode = [*COMMAND, "decode", "in.jhc", "-o", "out.png"]
    environment = os.environ | {"PYTHONPATH": str(Path(undula.__file__).parent.parent)}
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(decode, cwd=tmp_path, env=environment) as process:
        signal.signal(signal.SIGINT, before)
        while len(os.listdir(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, os.listdir(tmp_path)) == (130, ["in.jhc"])
