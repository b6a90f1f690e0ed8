"""DLPack's stream protocol with PyTorch, CuPy and JAX, and PyTorch's workers."""

import ctypes
import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import undula

pytestmark = pytest.mark.skipif("cuda:0" not in undula.devices(), reason="needs a CUDA device")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# In clock cycles: about a quarter of a second.
A_WHILE = 500_000_000
IS_COPIED = 2


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def data(read):
    """Its kernels are loaded, so that a call takes less than a while."""
    for _ in range(2):
        undula.encode(undula.decode(read("rgb.jhc"), device="cuda"), device="cuda")
    return read("rgb.jhc")


def exported(array, **options):
    """The flags and the address in a DLManagedTensorVersioned."""
    content = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
    capsule = array.__dlpack__(max_version=(1, 0), **options)
    return content(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")[3:5]


CONSUMERS = {
    "torch": lambda torch, result: ((taken := torch.from_dlpack(result)).data_ptr(), taken.cpu().numpy()),
    "cupy": lambda cupy, result: ((taken := cupy.from_dlpack(result)).data.ptr, taken.get()),
    "jax.numpy": lambda jnp, result: ((taken := jnp.from_dlpack(result)).unsafe_buffer_pointer(), np.asarray(taken)),
}


@pytest.mark.parametrize("name", CONSUMERS)
def test_a_result_is_taken_without_a_copy(name, read):
    library, sources = pytest.importorskip(name), [read("rgb.jhc"), read("signed.j2k"), read("14_bits.jhc")]
    results = [
        *undula.decode_batch(sources, device="cuda"),
        undula.decode_batch(sources[:1], stack=True, device="cuda"),
    ]
    for result, expected in zip(results, [*undula.decode_batch(sources), undula.decode(sources[0])[None]], strict=True):
        address, samples = CONSUMERS[name](library, result)
        assert address == exported(result)[1] and samples.dtype == expected.dtype and np.array_equal(samples, expected)


def test_the_options_of_an_export(torch, data):
    result, expected = undula.decode(data, device="cuda"), undula.decode(data)
    _, address = own = exported(result)
    for options in [{"stream": -1}, {"stream": 1}, {"stream": 2}, {"dl_device": (2, 0)}, {"copy": False}]:
        assert exported(result, **options) == own == [0, address]
    assert '"dltensor"' in repr(result.__dlpack__())
    for options in [{}, {"dl_device": (1, 0)}]:
        flags, elsewhere = exported(result, copy=True, **options)
        assert flags == IS_COPIED and elsewhere != address
    assert np.array_equal(torch.from_dlpack(result.__dlpack__(copy=True)).cpu().numpy(), expected)
    assert np.array_equal(np.from_dlpack(result, device="cpu"), expected)
    for options in [{"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 99)}]:
        with pytest.raises(BufferError):
            result.__dlpack__(**options)


def test_a_producer_is_told_our_stream(data):
    array, streams = undula.decode(data, device="cuda"), []

    class Producer:
        __dlpack_device__ = array.__dlpack_device__

        def __dlpack__(self, *, stream=None, **options):
            streams.append(stream)
            return array.__dlpack__(stream=stream, **options)

    undula.decode(data, device="cuda", out=Producer())
    assert undula.encode(Producer(), device="cuda") == undula.encode(undula.decode(data)) and streams == [1, 1]


def test_a_freed_result_is_not_reused_while_a_stream_may_read_it(torch, data, read):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        tensor = torch.from_dlpack(undula.decode(data, device="cuda"))
        address, copy = tensor.data_ptr(), torch.zeros_like(tensor)
        torch.cuda._sleep(A_WHILE)
        copy.copy_(tensor)
    del tensor
    gc.collect()
    assert not stream.query()
    others = [undula.decode(read("three.jhc"), device="cuda") for _ in range(300)]
    stream.synchronize()
    assert address in [exported(other)[1] for other in others]
    assert np.array_equal(copy.cpu().numpy(), undula.decode(data))


def test_a_tensor_from_a_busy_stream_of_pytorch_is_encoded(torch, data):
    image = undula.decode(data)
    source, late = torch.from_numpy(image).cuda(), torch.zeros(image.shape, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(A_WHILE)
        late.copy_(source)
    assert not stream.query()
    assert undula.encode(late, device="cuda") == undula.encode(image)


def test_an_array_from_a_busy_stream_of_cupy_is_encoded(data):
    cupy, image = pytest.importorskip("cupy"), undula.decode(data)
    body = f"long long start = clock64(); while (clock64() - start < {A_WHILE}); to = from;"
    copy_slowly, source = cupy.ElementwiseKernel("uint8 from", "uint8 to", body, "copy_slowly"), cupy.asarray(image)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        late = copy_slowly(source, cupy.zeros_like(source))
        assert not stream.done
        assert undula.encode(late, device="cuda") == undula.encode(image)


def test_an_array_that_jax_still_computes_is_encoded(data):
    jax, image = pytest.importorskip("jax"), undula.decode(data)

    @jax.jit
    def copy_slowly(source, ones):
        for _ in range(20):
            ones = ones @ ones / len(ones)
        return source * ones[0, 0].astype("uint8")

    late = copy_slowly(jax.numpy.asarray(image), jax.numpy.ones((8192, 8192)))
    assert not late.is_ready()
    assert undula.encode(late, device="cuda") == undula.encode(image)


class Decoded:
    def __init__(self, data, device):
        self.data, self.device = data, device

    def __len__(self):
        return 8

    def __getitem__(self, _):
        image = undula.decode_batch([self.data] * 4, device=self.device)[3]
        return image.numpy() if self.device == "cuda" else image


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("method", "device"), [("fork", "cpu"), ("fork", "auto"), ("spawn", "cuda"), ("fork", "cuda")])
def test_the_workers_of_a_data_loader(torch, read, method, device):
    data = undula.encode(undula.decode(read("large.j2k")), coder="classic")
    expected = Decoded(data, "cpu")[0]
    assert np.array_equal(Decoded(data, "cuda")[0], expected)
    options = {"batch_size": 2, "num_workers": 2, "multiprocessing_context": method, "timeout": 120}
    loader = torch.utils.data.DataLoader(Decoded(data, device), **options)
    if (method, device) == ("fork", "cuda"):
        with pytest.raises(undula.Error, match="fork.*spawn"):
            list(loader)
    else:
        assert np.array_equal(torch.cat(list(loader)), [expected] * 8)


AFTER_PYTORCH = """
import os, sys, torch
torch.zeros(1, device="cuda")
if os.fork() == 0:
    import undula
    undula.decode(sys.argv[1], device="cuda")
os.wait()
"""


def test_cuda_is_an_error_after_a_fork_if_only_pytorch_has_used_it(torch, path):
    command = [sys.executable, "-c", AFTER_PYTORCH, path("rgb.jhc")]
    assert "start workers with spawn" in subprocess.run(command, capture_output=True, text=True, timeout=120).stderr


@pytest.mark.parametrize(
    "use",
    [
        "undula.decode_batch([sys.argv[1]] * 999, device='auto', threads=1)",
        "undula._undula._run_command(['undula', 'verify', '--device', 'cuda', sys.argv[1]])",
    ],
)
def test_nvrtc_is_found_in_its_wheel(use, path):
    wheels = [file for folder in sys.path for file in Path(folder).glob("nvidia/*/lib/libnvrtc.so.*")]
    if not wheels:
        pytest.skip("needs nvidia-cuda-nvrtc")
    script = f"import sys, undula; {use}; print(open('/proc/self/maps').read())"
    loaded = subprocess.check_output([sys.executable, "-c", script, path("large.j2k")], text=True, timeout=120)
    assert str(wheels[0].resolve()) in loaded
