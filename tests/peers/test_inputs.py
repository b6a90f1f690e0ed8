"""`undula encode` reads what NumPy, Pillow, tifffile and libtiff write."""

import json
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

SIZE = (45, 70)
RGB = (*SIZE, 3)


def check(run, name, expected, options="", warning=""):
    """Returns the info of the encoded file."""
    said = run(f"undula encode {name} -o out.jph --force {options}").stderr
    assert warning in said if warning else not said, said
    assert np.array_equal(run.samples("out.jph"), expected)
    return json.loads(run("undula info out.jph --json").stdout)


def roles(info):
    return [channel["role"] for channel in info["channels"]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">u2", ">i2", "<u4", ">i4", "<i8", ">u8"])
@pytest.mark.parametrize("shape", [SIZE, RGB])
def test_npy_of_any_order_and_type(run, draw, shape, dtype, order):
    image = draw(shape, min(8 * np.dtype(dtype).itemsize, 24), "i" in dtype)
    np.save("in.npy", np.array(image, dtype, order=order))
    np.save("plain.npy", image)
    check(run, "in.npy", image)
    run("undula encode plain.npy -o plain.jph")
    assert Path("out.jph").read_bytes() == Path("plain.jph").read_bytes()


def test_npy_that_needs_a_word(run, draw):
    np.save("mask.npy", draw(SIZE) > 128)
    assert check(run, "mask.npy", draw(SIZE) > 128)["channels"][0]["bits"] == 1
    np.save("planar.npy", draw((3, 20, 30)))
    check(run, "planar.npy", draw((3, 20, 30)), warning="30 channels")
    np.save("deep.npy", draw(SIZE, 26))
    check(run, "deep.npy", draw(SIZE, 26), "--bits 26")
    for array, words in [
        (np.ones(SIZE, "f4"), ["integers", "f4"]),
        (np.ones((2, 3, 4, 5), "u1"), ["shape"]),
        (np.ones((0, 4), "u1"), ["4 × 0"]),
        (np.full(SIZE, 1 << 25, "u4"), [str(1 << 25), "24 bits"]),
        (np.full(SIZE, -(1 << 40)), [str(-(1 << 40))]),
    ]:
        np.save("bad.npy", array)
        run.refuses("undula encode bad.npy -o bad.jph", "bad.npy", *words)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png(run, draw, channels, bits):
    image = draw((*SIZE, channels), bits).squeeze()
    Path("in.png").write_bytes(imagecodecs.png_encode(image))
    assert (roles(check(run, "in.png", image))[-1] == "alpha") == (channels % 2 == 0)


@pytest.mark.parametrize("name", ["in.png", "in.tif", "in.pbm"])
def test_black_and_white(run, draw, name):
    Image.fromarray(draw(SIZE) > 128).save(name)
    assert check(run, name, draw(SIZE) > 128)["channels"][0]["bits"] == 1


@pytest.mark.parametrize(("name", "options"), [("in.png", {}), ("in.png", {"transparency": 2}), ("in.tif", {})])
@pytest.mark.parametrize("colours", [4, 200])
def test_a_palette_is_kept_where_the_output_can_hold_it(run, draw, name, options, colours):
    image = Image.fromarray(draw(RGB)).quantize(colours)
    image.save(name, **options)
    shown = Image.open(name).convert("RGBA" if options else "RGB")
    assert check(run, name, shown)["palette"] and np.array_equal(run.samples("out.jph --raw"), image)
    assert "--raw" in run(f"undula encode {name} -o bare.j2c").stderr and np.array_equal(run.samples("bare.j2c"), shown)
    check(run, name, image, "--raw")


def test_a_transparent_colour_becomes_alpha(run, draw):
    Image.fromarray(draw(SIZE)).save("in.png", transparency=128)
    check(run, "in.png", Image.open("in.png").convert("LA"))


def test_png_metadata(run, draw):
    profile, exif, texts = (
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")),
        Image.Exif(),
        PngImagePlugin.PngInfo(),
    )
    exif[274] = 6
    texts.add_itxt("XML:com.adobe.xmp", "<é/>", zip=True)
    texts.add_text("Title", "Waves")
    Image.fromarray(draw(RGB)).save("in.png", icc_profile=profile.tobytes(), exif=exif, pnginfo=texts, dpi=(254, 127))
    info = check(run, "in.png", draw(RGB))
    assert (info["xmp"], info["capture_resolution"]) == ("<é/>", [10000, 5000]) and "Title: Waves" in info["comments"]
    run("undula decode out.jph -o back.png")
    back = Image.open("back.png")
    assert back.info["icc_profile"] == profile.tobytes() and back.getexif()[274] == 6
    run.refuses("undula encode in.png -o out.j2c", "bare codestream")


def test_png_that_needs_a_word(run, draw):
    image, linear = Image.fromarray(draw(RGB)), PngImagePlugin.PngInfo()
    linear.add(b"gAMA", (100_000).to_bytes(4))
    image.save("linear.png", pnginfo=linear)
    check(run, "linear.png", image, warning="gamma")
    image.save("moving.png", save_all=True, append_images=[image.rotate(9)])
    run.refuses("undula encode moving.png -o moving.jph", "2 frames")


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd"])
@pytest.mark.parametrize("layout", [{}, {"rowsperstrip": 7}, {"tile": (16, 32)}, {"bigtiff": True, "byteorder": ">"}])
@pytest.mark.parametrize("planar", [False, True])
def test_tiff_layouts(run, draw, compression, layout, planar):
    image, predictor = draw(RGB, 16), compression in ("lzw", "zlib")
    stored = np.moveaxis(image, 2, 0) if planar else image
    options = dict(layout, planarconfig=1 + planar, compression=compression, predictor=predictor)
    tifffile.imwrite("in.tif", stored, photometric="rgb", **options)
    check(run, "in.tif", image)


@pytest.mark.parametrize("bits", [1, 2, 4, 7, 10, 12, 14])
@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_tiff_of_packed_samples(run, draw, bits, tile):
    tifffile.imwrite("in.tif", draw(SIZE, bits), bitspersample=bits, tile=tile, photometric="minisblack")
    assert check(run, "in.tif", draw(SIZE, bits))["channels"][0]["bits"] == bits


@pytest.mark.parametrize(("bits", "signed"), [(8, True), (16, True), (24, True), (24, False)])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_tiff_of_signed_and_wide_samples(run, draw, bits, signed, compression):
    tifffile.imwrite("in.tif", draw(SIZE, bits, signed), compression=compression)
    assert check(run, "in.tif", draw(SIZE, bits, signed))["channels"][0]["signed"] == signed


@pytest.mark.parametrize("options", ["-c g4", "-c g4 -r 8 -f lsb2msb", "-c none -f lsb2msb", "-c lzw -t"])
@pytest.mark.parametrize("photometric", ["miniswhite", "minisblack"])
def test_tiff_scans(run, draw, options, photometric):
    tifffile.imwrite("plain.tif", draw(SIZE) > 128, photometric=photometric)
    run(f"tiffcp {options} plain.tif in.tif")
    check(run, "in.tif", (draw(SIZE) > 128) ^ (photometric == "miniswhite"))


def test_tiff_with_jpeg_inside(run, draw):
    tifffile.imwrite("in.tif", draw(RGB), compression="jpeg", tile=(32, 32), subsampling=(1, 1))
    run("undula encode in.tif -o out.jph")
    assert np.abs(run.samples("out.jph").astype(int) - tifffile.imread("in.tif")).max() <= 3


@pytest.mark.parametrize("wrapping", [None, "deflate", "zstd"])
def test_tiff_with_lerc_inside(run, draw, wrapping):
    options = {"compression": "lerc", "compressionargs": {"compression": wrapping}, "tile": (32, 32)}
    tifffile.imwrite("in.tif", draw(SIZE, 16), **options)
    check(run, "in.tif", draw(SIZE, 16))


def test_tiff_with_tiles_left_out(run, draw):
    image = np.zeros((1024, 2048), "u1")
    image[: SIZE[0], : SIZE[1]] = draw(SIZE)
    tiles = iter([image[:, :1024], None])
    tifffile.imwrite("in.tif", tiles, shape=image.shape, dtype="u1", tile=(1024, 1024), compression="zlib")
    check(run, "in.tif", image)


def test_tiff_colours(run, draw):
    tifffile.imwrite("white.tif", draw(SIZE, 16), photometric="miniswhite")
    check(run, "white.tif", ~draw(SIZE, 16), warning="inverted")
    check(run, "white.tif", draw(SIZE, 16), "--raw")
    five = draw((*SIZE, 5))
    tifffile.imwrite("cmyk.tif", five, photometric="separated", planarconfig="contig", extrasamples=["unassalpha"])
    info = check(run, "cmyk.tif", five)
    assert info["colour_space"] == "CMYK" and roles(info)[4] == "alpha"
    run.refuses("undula encode cmyk.tif -o out.j2c", "CMYK")
    tifffile.imwrite("bands.tif", five, photometric="rgb", extrasamples=["assocalpha", "unspecified"])
    assert roles(check(run, "bands.tif", five))[3:] == ["premultiplied alpha", "other"]
    tifffile.imwrite("ycc.tif", draw(RGB), photometric="ycbcr", subsampling=(1, 1))
    run("undula encode ycc.tif -o ycc.jph")
    rgb = np.asarray(Image.frombytes("YCbCr", SIZE[::-1], draw(RGB).tobytes()).convert("RGB"))
    assert np.abs(run.samples("ycc.jph").astype(int) - rgb).max() <= 1


def test_tiff_in_cielab(run, draw):
    tifffile.imwrite("in.tif", draw(RGB), photometric="cielab")
    offset = draw(RGB) ^ np.array([0, 128, 128], "u1")
    assert check(run, "in.tif", offset)["colour_space"] == "CIELab"
    run("undula decode out.jph -o back.tif")
    with tifffile.TiffFile("back.tif") as back:
        assert back.pages[0].photometric == tifffile.PHOTOMETRIC.ICCLAB
    check(run, "back.tif", offset)


def test_tiff_pages(run, draw):
    tifffile.imwrite("stack.tif", np.stack([draw(SIZE), ~draw(SIZE)]), photometric="minisblack")
    run.refuses("undula encode stack.tif -o out.jph", "2 pages", "--page")
    run.refuses("undula encode stack.tif -o out.jph --page 2", "no page 2")
    check(run, "stack.tif", ~draw(SIZE), "--page 1")
    with tifffile.TiffWriter("pyramid.tif") as file:
        file.write(draw(SIZE))
        file.write(draw(SIZE)[::2, ::2], subfiletype=1)
    check(run, "pyramid.tif", draw(SIZE))
    tifffile.imwrite("imagej.tif", np.stack([draw(SIZE)] * 5), imagej=True, truncate=True)
    run.refuses("undula encode imagej.tif -o other.jph", "5 pictures")


def test_tiff_that_cannot_be_read(run, draw):
    tifffile.imwrite("float.tif", np.ones(SIZE, "f4"))
    run.refuses("undula encode float.tif -o out.jph", "floats")
    tifffile.imwrite("lzma.tif", draw(SIZE), compression="lzma")
    run.refuses("undula encode lzma.tif -o out.jph", "compression 34925", "tiffcp")


@pytest.mark.parametrize("bigtiff", [False, True])
def test_geotiff_survives_the_way_there_and_back(run, draw, bigtiff):
    tags = {
        33550: ("d", (10.0, 20.0, 0.0)),
        33922: ("d", (0.0, 0.0, 0.0, 500_000.0, 4_000_000.0, 0.0)),
        34735: ("H", (1, 1, 0, 1, 3072, 0, 1, 32633)),
        42113: ("s", "-9999"),
        315: ("s", "Survey"),
        700: ("B", b"<xmp/>"),
    }
    extra = [(code, kind, len(value), value) for code, (kind, value) in tags.items()]
    tifffile.imwrite("in.tif", draw(SIZE, 16), extratags=extra, resolution=(300, 600), bigtiff=bigtiff)
    assert check(run, "in.tif", draw(SIZE, 16))["capture_resolution"] == pytest.approx([300 / 0.0254, 600 / 0.0254])
    run("undula decode out.jph -o back.tif")
    with tifffile.TiffFile("back.tif") as back:
        assert {code: back.pages[0].tags[code].value for code in tags} == {code: tag[1] for code, tag in tags.items()}
    assert "metadata" in run("undula encode in.tif -o bare.j2c").stderr


def test_a_turned_picture_needs_a_file(run, draw):
    tifffile.imwrite("in.tif", draw(SIZE), extratags=[(274, "H", 1, 6)])
    run.refuses("undula encode in.tif -o out.j2c", "orientation")


def test_a_damaged_size_is_found_before_any_work(run, draw):
    tifffile.imwrite("in.tif", draw(SIZE), compression="lzw")
    run("tiffset -s 256 50000000 in.tif")
    run.refuses("undula encode in.tif -o out.jph", "damaged TIFF")


def test_tiff_exif_and_profile(run, draw):
    profile, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    exif[274] = 3
    exif.get_ifd(0x8769)[0x8827] = 200
    exif.get_ifd(0x8825)[1] = "N"
    Image.fromarray(draw(RGB)).save("in.tif", icc_profile=profile, exif=exif.tobytes())
    check(run, "in.tif", draw(RGB))
    run("undula decode out.jph -o back.png")
    back = Image.open("back.png")
    tags = back.getexif()
    assert (tags[274], tags.get_ifd(0x8769)[0x8827], tags.get_ifd(0x8825)[1]) == (3, 200, "N")
    assert back.info["icc_profile"] == profile


@pytest.mark.parametrize("name", ["in.npy", "in.png", "in.ppm", "in.tif", "lzw.tif"])
def test_a_cut_file_is_refused(run, draw, name):
    if name == "in.npy":
        np.save(name, draw(RGB))
    else:
        Image.fromarray(draw(RGB)).save(name, compression="tiff_lzw" if name == "lzw.tif" else None)
    whole = Path(name).read_bytes()
    for length in (0, 5, 20, len(whole) // 2, len(whole) - 30):
        Path(name).write_bytes(whole[:length])
        run.refuses(f"undula encode {name} -o out.jph", name)


def test_an_interlaced_png(run, draw):
    def chunk(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    image, passes = draw(RGB, 16), [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, down, across in [*passes, (1, 0, 2, 1)] for row in image[y::down, x::across].astype(">u2")]
    header = chunk(b"IHDR", SIZE[1].to_bytes(4) + SIZE[0].to_bytes(4) + bytes([16, 2, 0, 0, 1]))
    samples = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    late_text = chunk(b"tEXt", b"Title\0Waves")
    Path("in.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + samples + late_text + chunk(b"IEND", b""))
    assert "Title: Waves" in check(run, "in.png", image)["comments"]


@pytest.mark.parametrize("name", ["planar.tif", "tiled.tif", "fortran.npy", "in.png"])
def test_a_large_picture_is_read_in_strips_and_again(run, draw, name):
    image = np.tile(draw((211, 205, 3), 16) & 0xFF00, (20, 20, 1))
    assert image.nbytes > 96 << 20
    match name:
        case "planar.tif":
            tifffile.imwrite(name, np.moveaxis(image, 2, 0), photometric="rgb", planarconfig="separate")
        case "tiled.tif":
            tifffile.imwrite(name, image, tile=(240, 256), compression="zstd")
        case "fortran.npy":
            np.save(name, np.asfortranarray(image))
        case "in.png":
            Path(name).write_bytes(imagecodecs.png_encode(image, level=0))
    # A quality reads deep samples twice, to find their range.
    run(f"undula encode {name} -o out.jph --tile 512 --quality 100")
    assert np.abs(run.samples("out.jph").astype("i4") - image).max() < 1024
