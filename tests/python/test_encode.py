import threading

import numpy as np
import pytest

import undula

CODERS = ["ht", "classic"]


@pytest.fixture
def photo(read):
    return undula.decode(read("rgb.jhc"))


def noise(shape, bits=8, signed=False):
    least, dtype = -signed * 2 ** (bits - 1), f"{'ui'[signed]}{1 if bits <= 8 else 2 if bits <= 16 else 4}"
    return np.random.default_rng(bits).integers(least, least + 2**bits, shape).astype(dtype)


def assert_same(result, expected):
    assert result.dtype == expected.dtype and np.array_equal(result, expected)


@pytest.mark.parametrize("coder", CODERS)
def test_every_device_writes_the_same_exact_bytes(device, photo, coder):
    data = undula.encode(photo, coder=coder, device=device)
    assert type(data) is bytes and data == undula.encode(photo, coder=coder, threads=1)
    assert (undula.info(data)["container"], undula.info(data)["coder"]) == ("codestream", coder)
    assert_same(undula.decode(data), photo)


@pytest.mark.parametrize("coder", CODERS)
@pytest.mark.parametrize("signed", [False, True])
def test_noise_and_checkerboards_at_every_depth(coder, signed):
    for bits in range(1, 25):
        image = noise((40, 37, 3), bits, signed)
        least = -signed * 2 ** (bits - 1)
        image[20:] = np.where(np.indices((20, 37, 3)).sum(0) % 2, least, least + 2**bits - 1)
        data = undula.encode(image, coder=coder, bits=bits)
        assert undula.info(data)["channels"][0] == {"bits": bits, "signed": signed, "role": "colour"}
        assert_same(undula.decode(data), image)


@pytest.mark.parametrize("coder", CODERS)
def test_small_sides_and_thin_tiles(coder):
    for shape in [(1, 1), (1, 300), (300, 1), (2, 2, 2), (31, 5, 3), (9, 9, 7)]:
        data = undula.encode(noise(shape), coder=coder)
        assert undula.info(data)["levels"] < 5
        assert_same(undula.decode(data), noise(shape))
    assert_same(undula.decode(undula.encode(noise((65, 33)), coder=coder, tile=32)), noise((65, 33)))


def views(image):
    unaligned = np.frombuffer(b"\0" + image.tobytes(), image.dtype, offset=1).reshape(image.shape)
    fields = np.zeros(image.shape, [("pad", "u1"), ("sample", image.dtype)])
    fields["sample"] = image
    return [
        image[::2, 3:40:3],
        image[::-1, ::-1, ::-1],
        image[..., 1],
        image.transpose(1, 0, 2),
        np.asfortranarray(image),
        np.broadcast_to(image[:1], image.shape),
        image.astype(image.dtype.newbyteorder()),
        unaligned,
        fields["sample"],
    ]


@pytest.mark.parametrize(("bits", "signed"), [(8, False), (16, True), (24, False)])
def test_any_strides_and_byte_order_give_the_same_bytes(device, bits, signed):
    images = views(noise((47, 61, 3), bits, signed))
    plain = [np.array(image, image.dtype.newbyteorder("="), order="C") for image in images]
    assert undula.encode_batch(images, device=device) == undula.encode_batch(plain)


def test_other_kinds_of_arrays(photo):
    class OnlyDlpack:
        __dlpack__, __dlpack_device__ = photo.__dlpack__, photo.__dlpack_device__

    expected = undula.encode(photo)
    assert undula.encode(memoryview(photo)) == undula.encode(OnlyDlpack()) == expected
    assert (
        undula.encode(photo.transpose(2, 0, 1).copy(), planar=True)
        == undula.encode(photo.astype("u8"), bits=8)
        == expected
    )
    assert_same(undula.decode(undula.encode(photo.astype(int) - 9)), photo.astype("i4") - 9)
    mask = undula.encode(photo > 99)
    assert undula.info(mask)["channels"][0]["bits"] == 1 and np.array_equal(undula.decode(mask), photo > 99)


def test_subsampled_planes(read):
    planes = undula.decode(read("420.jhc"), raw=True)
    data = undula.encode(planes, format="jph")
    assert undula.info(data)["stored_colour_space"] == "sYCC"
    for ours, expected in zip(undula.decode(data, raw=True), planes, strict=True):
        assert_same(ours, expected)
    with pytest.raises(undula.Error, match="no subsampling"):
        undula.encode([planes[0], planes[0][:40]])


@pytest.mark.parametrize(("dtype", "value"), [("u2", 4096), ("i2", -2049), ("u4", 2**32 - 1), ("i8", -(2**40))])
def test_a_value_outside_the_depth_is_named(device, dtype, value):
    image = np.zeros((40, 50), dtype)
    image[33, 44] = value
    with pytest.raises(undula.Error, match=f"value {value}, but 12 bits") as raised:
        undula.encode(image, bits=12, device=device)
    assert raised.value.kind == "request"


@pytest.mark.parametrize("coder", CODERS)
def test_loss_by_quality_or_rate_leaves_alpha_exact(photo, coder):
    image = np.dstack([photo, photo[..., 0] // 64 * 85])
    low, high, rated = (
        undula.encode(image, coder=coder, **loss) for loss in [{"quality": 40}, {"quality": 95}, {"rate": 6}]
    )
    assert len(low) < len(high) and len(rated) <= 6 * 47 * 61 / 8
    errors = [np.abs(undula.decode(data).astype(int) - image).mean((0, 1)) for data in (low, high, rated)]
    assert errors[0][0] > errors[1][0] > 0 and [error[3] for error in errors] == [0, 0, 0]


def test_options_reach_the_encoder(photo):
    profile = bytes(12) + b"mntrRGB XYZ " + bytes(108)
    options = dict(tile=(48, 32), precincts=[32, (16, 8)], block=(8, 4), levels=2, progression="PCRL", layers=[1, 2])
    options |= dict(tile_parts="C", tlm=True, plt=True, sop=True, eph=True, colour_transform=False)
    data = undula.encode(photo, format="jp2", icc_profile=profile, resolution=(4000, 2000), **options)
    expected = dict(tile_size=[48, 32], block_size=[8, 4], levels=2, progression="PCRL", layers=3, coder="classic")
    expected |= dict(colour_transform=False, container="jp2", icc_profile=profile, capture_resolution=[4000, 2000])
    assert expected.items() <= undula.info(data).items()
    assert all(marker in data for marker in [b"\xff\x55", b"\xff\x58", b"\xff\x91", b"\xff\x92"])
    assert_same(undula.decode(data), photo)
    assert undula.info(undula.encode(noise((8, 8, 4)), format="jp2", colour_space="CMYK"))["colour_space"] == "CMYK"


def test_wrong_arguments(photo):
    for options in [
        {"coder": "fast"},
        {"format": "png"},
        {"format": "jp2", "coder": "ht"},
        {"quality": 101},
        {"quality": 50, "rate": 1},
        {"bits": 0},
        {"bits": 9},
        {"levels": -1},
        {"layers": 2},
        {"block": 48},
        {"threads": 0},
    ]:
        with pytest.raises(ValueError):
            undula.encode(photo, **options)
    for image in [photo[0, 0], photo[None], photo.tobytes(), photo[:0]]:
        with pytest.raises(ValueError, match="shape"):
            undula.encode(image)
    for image, options in [(photo / 2, {}), ("a.png", {}), (photo, {"qualty": 5}), (photo, {"keep_chroma": True})]:
        with pytest.raises(TypeError):
            undula.encode(image, **options)


def test_a_batch_is_a_list_or_a_stack_and_a_bad_item_fails_alone(photo):
    stack = np.stack([photo, ~photo]).astype("u2")
    expected = [undula.encode(image, bits=8) for image in stack]
    assert undula.encode_batch(stack, bits=8) == undula.encode_batch(iter(stack), bits=8) == expected
    mixed = [stack[0], stack[0] + 300, photo / 2, stack[1]]
    results = undula.encode_batch(mixed, bits=8, errors="return")
    assert results[::3] == expected and isinstance(results[1], undula.Error) and isinstance(results[2], TypeError)
    assert str(results[2]).startswith("item 2") and undula.encode_batch([]) == []
    with pytest.raises(undula.Error, match="item 1"):
        undula.encode_batch(mixed[:2], bits=8)


def test_encoding_releases_the_gil():
    worker = threading.Thread(
        target=undula.encode, args=[noise((1500, 1500))], kwargs={"coder": "classic", "threads": 1}
    )
    worker.start()
    turns = 0
    while worker.is_alive():
        worker.join(0.001)
        turns += 1
    assert turns > 5


def test_transcode_keeps_every_sample(device, path, read):
    with pytest.warns(undula.Warning, match="rgb.j2k.*layers are merged"):
        fast = undula.transcode(path("rgb.j2k"), device=device)
    back = undula.transcode(fast, coder="classic", device=device)
    assert [(undula.info(data)["container"], undula.info(data)["coder"]) for data in (fast, back)] == [
        ("jph", "ht"),
        ("jp2", "classic"),
    ]
    for data in (fast, back):
        assert_same(undula.decode(data), undula.decode(read("rgb.j2k")))


def test_transcode_batch(path, read):
    with path("rgb.jhc").open("rb") as file:
        results = undula.transcode_batch([file, b"junk", path("missing")], format="j2k", errors="return")
    assert results[0] == undula.transcode(read("rgb.jhc"), format="j2k")
    assert isinstance(results[1], undula.Error) and isinstance(results[2], FileNotFoundError)
    assert len(undula.transcode_batch([read("rgb.jhc")], rate=3)[0]) <= 3 * 47 * 61 / 8
    with pytest.raises(TypeError, match="use transcode"):
        undula.transcode_batch(read("rgb.jhc"))


def test_transcode_takes_jpeg(device, path):
    jpeg, expected = path("../jpeg/colour.jpg"), path("../jpeg/colour.pnm").read_bytes()
    exact, planes = (undula.transcode(jpeg, keep_chroma=keep, device=device) for keep in (False, True))
    assert expected.endswith(undula.decode(exact).tobytes()) and undula.info(planes)["stored_colour_space"] == "sYCC"
    assert len(undula.transcode_batch([jpeg.read_bytes()], quality=50, device=device)[0]) < len(exact)
