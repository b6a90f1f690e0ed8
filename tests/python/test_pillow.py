import io

import numpy as np
import pytest
from makers import noise
from PIL import Image, ImageCms, ImageFile, ImageOps, Jpeg2KImagePlugin

import undula

RGB = Image.fromarray(noise(96, 128, 3))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(autouse=True)
def registered():
    undula.pillow.register()
    # It loads the rest of Pillow's plug-ins, which must not take the format back.
    Image.init()


def saved(image, format="JPEG2000", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "CMYK", "I;16", "I"])
@pytest.mark.parametrize("format", ["JPEG2000", "HTJ2K"])
def test_each_mode_comes_back(mode, format):
    data = noise(33 * 47, dtype=np.int32, bits=20) if mode == "I" else noise(33 * 47 * 4)
    image = Image.frombytes(mode, (47, 33), data.tobytes())
    again = opened(saved(image, format))
    assert (again.format, again.mode, again.tobytes()) == ("JPEG2000", mode, image.tobytes())
    if mode not in ("1", "I"):
        assert Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(saved(image))).tobytes() == image.tobytes()


def test_other_modes_keep_their_picture_or_are_refused():
    indexed, swapped = RGB.quantize(16), Image.frombytes("I;16B", (4, 4), noise(32).tobytes())
    assert opened(saved(indexed)).tobytes() == indexed.convert("RGB").tobytes()
    indexed.info["transparency"] = 3
    assert opened(saved(indexed)).tobytes() == indexed.convert("RGBA").tobytes()
    assert np.array_equal(opened(saved(swapped)), swapped)
    assert np.abs(np.array(opened(saved(RGB.convert("YCbCr"))), int) - RGB).max() <= 3
    with pytest.raises(OSError, match="mode F"):
        saved(RGB.convert("F"))


def test_the_extension_gives_the_container_and_the_coder(tmp_path):
    for name, expected in {
        "a.jp2": ("jp2", "classic"),
        "a.JPH": ("jph", "ht"),
        "a.j2k": ("codestream", "classic"),
        "a.jhc": ("codestream", "ht"),
        "a.j2c": ("codestream", "ht"),
    }.items():
        RGB.convert("RGBA").save(tmp_path / name)
        facts = undula.info(tmp_path / name)
        with Image.open(tmp_path / name) as image:
            assert (facts["container"], facts["coder"], image.tobytes()) == (*expected, RGB.convert("RGBA").tobytes())


def test_depths():
    deep, signed = noise(9, 9, dtype=np.uint16, bits=12), noise(9, 9, dtype=np.int16, bits=12)
    for samples, mode in [(deep, "I;16"), (signed, "I")]:
        image = opened(undula.encode(samples, bits=12))
        assert (image.mode, image.info["bits"]) == (mode, 12) and np.array_equal(image, samples)
        assert undula.info(saved(image))["channels"][0]["bits"] == 12
    colour, shallow, small = noise(9, 9, 4, dtype=np.uint16), noise(9, 9, bits=4), noise(9, 9, dtype=np.int8)
    assert np.array_equal(opened(undula.encode(colour)), np.round(colour / 257))
    assert np.array_equal(opened(undula.encode(shallow, bits=4)), shallow * 17)
    assert np.array_equal(opened(undula.encode(small)), small.astype(int) + 128)


def test_what_has_no_mode_is_never_shown_as_another():
    for data in (undula.encode(noise(8, 8, 5)), undula.encode_volume(noise(3, 8, 8)), saved(RGB)[:60]):
        with pytest.raises(OSError):
            opened(data)
    with pytest.warns(undula.Warning, match="3 of the 5 channels"):
        image = opened(undula.encode(noise(8, 8, 5), format="jph", colour_space="RGB"))
    assert np.array_equal(image, noise(8, 8, 5)[..., :3])


def test_metadata_is_carried(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    jpeg = opened(saved(RGB, "JPEG", exif=exif, icc_profile=PROFILE, dpi=(300, 150), xmp=b"<x/>"))
    image = opened(saved(opened(saved(jpeg, "HTJ2K"))))
    assert (image.info["icc_profile"], image.info["xmp"]) == (PROFILE, b"<x/>")
    assert image.info["dpi"] == pytest.approx((300, 150), 1e-4)
    assert ImageOps.exif_transpose(image).tobytes() == ImageOps.exif_transpose(jpeg).tobytes()
    assert opened(saved(image, "JPEG", exif=image.info["exif"])).getexif()[0x112] == 6
    assert not {"icc_profile", "exif"} & opened(saved(image.convert("L"), exif=None)).info.keys()
    for options, cause in [({"exif": None}, "ICC profile"), ({"icc_profile": None}, "orientation")]:
        with pytest.raises(OSError, match=cause):
            image.save(tmp_path / "bare.j2k", dpi=None, xmp=None, **options)
    with pytest.warns(undula.Warning, match="dpi"):
        saved(RGB, no_jp2=True, dpi=(72, 72))


@pytest.mark.filterwarnings("ignore:.*no colour space")
def test_draft_and_reduce_use_the_wavelet(path, lossless):
    data = saved(RGB.crop((0, 0, 125, 93)), dpi=(400, 400))
    drafted, reduced, small = opened(data), opened(data), opened(data)
    assert drafted.draft("RGB", (30, 20)) == ("RGB", (0, 0, 31.25, 23.25)) and drafted.size == (32, 24)
    reduced.reduce = 2
    assert np.array_equal(drafted, undula.decode(data, reduce=2)) and np.array_equal(reduced, drafted)
    assert drafted.info["dpi"] == pytest.approx((100, 100), 1e-4)
    small.thumbnail((20, 20))
    assert small.size == (20, 15) and opened(data).reduce(5).size == (25, 19)
    for name in (path(row["file"]) for row in lossless):
        if (facts := undula.info(name))["origin"] != [0, 0] and len(facts["channels"]) in (1, 3) and facts["levels"]:
            image = opened(name.read_bytes())
            image.reduce = 1
            assert np.shape(image) == undula.decode(name, reduce=1).shape


def test_a_cut_file_is_an_error_unless_that_is_allowed(monkeypatch):
    data = saved(RGB)
    with pytest.raises(OSError, match="cut short"):
        opened(data[:5000]).load()
    parser = ImageFile.Parser()
    for start in range(0, len(data), 5000):
        parser.feed(data[start : start + 5000])
    assert parser.close().tobytes() == RGB.tobytes()
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.warns(undula.Warning):
        assert np.any(opened(data[:5000]))


def test_the_save_options_of_pillow():
    options = {"tile_size": (64, 32), "codeblock_size": (16, 32), "precinct_size": (32, 32), "num_resolutions": 3}
    data = saved(RGB, **options, progression="CPRL", mct=0, plt=True, no_jp2=True, optimize=True, offset=(0, 0))
    expected = {"tile_size": [64, 32], "block_size": [16, 32], "levels": 2, "progression": "CPRL"}
    assert undula.info(data).items() >= (expected | {"colour_transform": False, "container": "codestream"}).items()
    assert opened(data).tobytes() == RGB.tobytes()
    data = saved(RGB, quality_layers=[40, 10])
    assert undula.info(data)["layers"] == 2 and 10 <= len(RGB.tobytes()) / len(data) < 10.5
    first = opened(data)
    first.layers = 1
    assert np.array_equal(first, undula.decode(data, layers=1))
    assert opened(saved(RGB, quality_layers=[40, 0])).tobytes() == RGB.tobytes()
    data = saved(RGB, quality_mode="dB", quality_layers=[35])
    assert 35 <= undula.compare(np.array(RGB), data, metrics="psnr")["psnr"] < 36
    assert not undula.info(saved(RGB, irreversible=True))["reversible"]
    for refused in [
        *[{"offset": (1, 1)}, {"tile_offset": (1, 1)}, {"cinema_mode": "cinema2k-24"}, {"signed": True}],
        *[{"comment": "text"}, {"irreversible": False, "quality_layers": [5]}, {"quality_layers": 5}],
        {"quality_mode": "dB", "quality_layers": [30, 40]},
    ]:
        with pytest.raises(ValueError):
            saved(RGB, **refused)
