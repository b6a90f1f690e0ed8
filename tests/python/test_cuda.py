import gc

import numpy as np
import pytest

import undula

pytestmark = pytest.mark.skipif("cuda:0" not in undula.devices(), reason="needs a CUDA device")
NAMES = ["rgb.jhc", "grey.j2k", "signed.j2k", "14_bits.jhc"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_results_stay_on_the_device(read):
    results = undula.decode_batch([*map(read, NAMES), b"junk"], device="cuda", errors="return")
    assert isinstance(results.pop(), undula.Error)
    for name, result in zip(NAMES, results, strict=True):
        expected = undula.decode(read(name))
        assert (result.shape, result.dtype, result.device) == (expected.shape, expected.dtype, "cuda:0")
        assert result.__dlpack_device__() == (2, 0) and np.array_equal(result.numpy(), expected)


def test_raw_components_of_different_sizes(read):
    ours, expected = (undula.decode(read("420.jhc"), raw=True, device=device) for device in ("cuda", "cpu"))
    assert all(np.array_equal(plane.numpy(), other) for plane, other in zip(ours, expected, strict=True))


def test_out_on_the_host_or_from_an_earlier_call(read):
    expected = undula.decode(read("three.jhc"))
    assert np.array_equal(undula.decode(read("three.jhc"), device="cuda", out=np.empty_like(expected)), expected)
    out = undula.decode(read("rgb.jhc"), device="cuda")
    assert undula.decode(read("three.jhc"), device="cuda", out=out) is out and np.array_equal(out.numpy(), expected)


@pytest.mark.parametrize("name", NAMES)
def test_pytorch_takes_a_result_without_a_copy(torch, read, name):
    result = undula.decode(read(name), device="cuda")
    tensor = torch.from_dlpack(result)
    assert tensor.is_cuda and tensor.data_ptr() == torch.from_dlpack(result).data_ptr()
    del result
    gc.collect()
    undula.decode_batch([read("three.jhc")] * 8, device="cuda")  # would reuse the memory if it had been freed
    assert np.array_equal(tensor.cpu().numpy(), undula.decode(read(name)))


def test_cupy_takes_a_stack_without_a_copy(cupy, read):
    sources = [read("rgb.jhc"), read("three.jhc"), read("rgb.j2k")]
    result = undula.decode_batch(sources, stack=True, device="cuda")
    array = cupy.from_dlpack(result)
    assert np.array_equal(array.get(), undula.decode_batch(sources, stack=True))
    array[...] = 7
    cupy.cuda.runtime.deviceSynchronize()
    assert (result.numpy() == 7).all()


def test_out_from_pytorch_waits_for_its_stream(torch, read):
    data, expected = read("rgb.jhc"), undula.decode(read("rgb.jhc"))
    undula.decode(data, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        stack = torch.empty((3, *expected.shape), dtype=torch.uint8, device="cuda")
        torch.cuda._sleep(200_000_000)
        stack.fill_(9)
        undula.decode(data, device="cuda", out=stack[1])
        host = stack.cpu().numpy()
    assert np.array_equal(host[1], expected) and (host[::2] == 9).all()
    for wrong in [stack, stack[0].to(torch.int8), stack[0].permute(1, 0, 2).contiguous().permute(1, 0, 2)]:
        with pytest.raises(ValueError, match="C-contiguous"):
            undula.decode(data, device="cuda", out=wrong)
    with pytest.raises(ValueError, match='device="cuda"'):
        undula.decode(data, out=stack[0])


def test_out_from_cupy(cupy, read):
    sources, out = [read("12_bits.j2k"), read("14_bits.jhc")], cupy.zeros((2, 47, 61), "uint16")
    assert undula.decode_batch(sources, device="cuda", out=out) is out
    assert np.array_equal(out.get(), undula.decode_batch(sources, stack=True))


@pytest.mark.parametrize("coder", ["ht", "classic"])
def test_encoding_a_result_gives_the_bytes_of_the_cpu(read, coder):
    results = undula.decode_batch(list(map(read, NAMES)), device="cuda")
    expected = undula.encode_batch([result.numpy() for result in results], coder=coder)
    assert undula.encode_batch(results, coder=coder, device="cuda") == expected
    assert undula.encode_batch([results[0].numpy(), *results[1:]], coder=coder, device="cuda") == expected
    stack = undula.decode_batch([read("rgb.jhc"), read("three.jhc")], stack=True, planar=True, device="cuda")
    expected = undula.encode_batch(stack.numpy(), planar=True, coder=coder)
    assert undula.encode_batch(stack, planar=True, coder=coder, device="cuda") == expected
    with pytest.raises(ValueError, match='device="cuda"'):
        undula.encode(results[0])


def test_encoding_from_pytorch_takes_any_strides_and_waits_for_its_stream(torch, read):
    image = undula.decode(read("rgb.jhc"))
    source = torch.from_numpy(image).cuda()
    undula.encode(source, device="cuda")
    for view in [source[3:, 5:50:2], source[..., 1], source.permute(1, 0, 2), source.to(torch.int16) - 9, source > 99]:
        assert undula.encode(view, device="cuda") == undula.encode(view.cpu())
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.zeros_like(source)
        torch.cuda._sleep(200_000_000)
        late.copy_(source)
        assert undula.encode(late, device="cuda") == undula.encode(image)
    with pytest.raises(undula.Error, match="4 bits"):
        undula.encode(source, bits=4, device="cuda")
    for wrong in [source.float(), source.long()]:
        with pytest.raises(TypeError):
            undula.encode(wrong, device="cuda")


def test_encoding_a_stack_from_cupy(cupy, read):
    stack = undula.decode_batch([read("12_bits.j2k"), read("14_bits.jhc")], stack=True)
    assert undula.encode_batch(cupy.asarray(stack), bits=14, device="cuda") == undula.encode_batch(stack, bits=14)
    assert undula.encode_batch(cupy.asarray(stack)[::-1, ::-1], device="cuda") == undula.encode_batch(stack[::-1, ::-1])


def test_transcoding_gives_the_bytes_of_the_cpu(read):
    for name, format in [("rgb.jhc", "jp2"), ("12_bits.j2k", "jph")]:
        assert undula.transcode(read(name), format=format, device="cuda") == undula.transcode(read(name), format=format)
