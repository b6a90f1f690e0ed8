"""Slides beside OpenSlide, tifffile and pydicom."""

import json
import os
import shutil
import subprocess
import time

import imagecodecs
import numpy as np
import openslide
import pydicom
import pytest
import tifffile
from conftest import COMMAND
from PIL import Image

TILE = 64


def seen_by_openslide(name):
    """The RGBA of each level."""
    with openslide.OpenSlide(name) as slide:
        return [np.asarray(slide.read_region((0, 0), at, size)) for at, size in enumerate(slide.level_dimensions)]


def seen_by_tifffile(name):
    with tifffile.TiffFile(name) as file:
        return [page.asarray() for page in file.pages]


def tags(name):
    about_coding = {259, 273, 279, 324, 325, 347, 530}
    with tifffile.TiffFile(name) as file:
        return [{tag.code: tag.value for tag in page.tags if tag.code not in about_coding} for page in file.pages]


def same(first, second):
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def tiles_of(pixels):
    padded = np.pad(pixels, [(0, -side % TILE) for side in pixels.shape[:2]] + [(0, 0)], mode="edge")
    corners = [(y, x) for y in range(0, len(padded), TILE) for x in range(0, padded.shape[1], TILE)]
    return [np.ascontiguousarray(padded[y : y + TILE, x : x + TILE]) for y, x in corners]


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "TCGA-CR-7395-crop-33005.svs"])
def test_a_real_slide_keeps_its_pixels_pictures_and_tags(run, data, name):
    shutil.copy(data / "bench" / name, "old.svs")
    run("undula transcode old.svs -o new.svs")
    with tifffile.TiffFile("new.svs") as file:
        assert file.is_svs and all(page.compression == 33005 for page in file.pages if page.is_tiled)
    levels = seen_by_openslide("old.svs")
    assert same(seen_by_openslide("new.svs"), levels)
    old, new = seen_by_tifffile("old.svs"), seen_by_tifffile("new.svs")
    old_tags, new_tags = tags("old.svs"), tags("new.svs")
    if len(new) > len(old):
        # It had no thumbnail.
        del new[1], new_tags[1]
    assert same(new, old) and new_tags == old_tags
    with openslide.OpenSlide("old.svs") as before, openslide.OpenSlide("new.svs") as after:
        for key, picture in before.associated_images.items():
            assert np.array_equal(picture, after.associated_images[key])
        assert all(after.properties[key] == text for key, text in before.properties.items() if "aperio." in key)
    ours = run.samples("old.svs")
    assert np.array_equal(run.samples("new.svs"), ours)
    # Lossy JPEG 2000 is decoded in floating point, and JPEG exactly.
    assert np.abs(ours.astype(int) - levels[0][..., :3]).max() <= ("33005" in name)
    for line in ["--reduce 1", "--reduce 3 --region 250,470,801,555"]:
        assert np.array_equal(run.samples(f"old.svs {line}"), run.samples(f"new.svs {line}"))
    assert np.array_equal(run.samples("old.svs --region 239,481,700,9"), ours[481:490, 239:939])
    assert run("undula verify old.svs new.svs").stdout == "old.svs: ok\nnew.svs: ok\n"
    assert "HTJ2K tiles" in run("undula info new.svs").stdout


@pytest.mark.parametrize("compression", ["jpeg", "jpeg2000"])
@pytest.mark.parametrize("below", [0, 2])
def test_a_plain_pyramid_becomes_one_that_openslide_opens(run, draw, compression, below):
    pixels, profile = draw((300, 420, 3)), imagecodecs.cms_profile("srgb")
    options = {"tile": (TILE, TILE), "compression": compression, "metadata": None}
    with tifffile.TiffWriter("old.tif", byteorder=">", bigtiff=bool(below)) as file:
        scale = {"resolution": (40000, 40000), "resolutionunit": "centimeter"}
        file.write(pixels, subifds=below or None, description="a|b", iccprofile=profile, **scale, **options)
        for step in (2, 4):
            file.write(pixels[::step, ::step], subfiletype=1, **options)
    with tifffile.TiffFile("old.tif") as file:
        levels = [page.asarray() for page in ([file.pages[0], *file.pages[0].pages] if below else file.pages)]
    assert same([run.samples(f"old.tif --reduce {times}") for times in range(3)], levels)
    assert "tag 65000" in run("undula transcode old.tif -o new.svs").stderr
    assert same([level[..., :3] for level in seen_by_openslide("new.svs")], levels)
    with tifffile.TiffFile("new.svs") as file:
        assert same([level.asarray() for level in file.series[0].levels], levels)
        assert file.pages[0].tags[65000].value == "a|b" and file.pages[0].iccprofile == profile
    with openslide.OpenSlide("new.svs") as slide:
        assert float(slide.properties["openslide.mpp-x"]) == 0.25
    run("undula decode new.svs -o part.png --reduce 1")
    with Image.open("part.png") as part:
        assert part.info["icc_profile"] == profile and round(part.info["dpi"][0]) == 50800


@pytest.mark.parametrize(("channels", "bits", "alpha"), [(1, 8, 0), (1, 16, 0), (3, 16, 0), (4, 8, 1), (4, 8, 2)])
def test_grey_deep_and_alpha_slides_keep_their_samples(run, channels, bits, alpha):
    pixels = np.random.default_rng(0).integers(0, 2**bits, (70, 90, channels), f"u{bits // 8}").squeeze()
    extra = (alpha,) if alpha else ()
    colours = {"photometric": "rgb" if channels > 1 else "minisblack", "extrasamples": extra}
    tifffile.imwrite("old.tif", pixels, tile=(TILE, TILE), compression="jpeg2000", **colours)
    assert "OpenSlide" in run("undula transcode old.tif -o new.svs").stderr
    run("undula decode new.svs -o plain.tif")
    for name in ["new.svs", "plain.tif"]:
        with tifffile.TiffFile(name) as file:
            assert np.array_equal(file.pages[0].asarray(), pixels) and file.pages[0].extrasamples == extra


def write_svs(name, tiles, shape, compression):
    options = {"shape": shape, "dtype": "u1", "tile": (TILE, TILE), "photometric": "rgb", "metadata": None}
    tifffile.imwrite(name, iter(tiles), compression=compression, description="Aperio Image Library\n", **options)


def test_aperio_ycbcr_with_missing_tiles(run, draw):
    pixels, tiles = draw((128, 192, 3)), []
    for tile in tiles_of(pixels):
        planes = np.asarray(Image.fromarray(tile).convert("YCbCr"))
        with open("tile.raw", "wb") as file:
            file.write(b"".join(plane.tobytes() for plane in [planes[..., 0], planes[:, ::2, 1], planes[:, ::2, 2]]))
        run(f"opj_compress -i tile.raw -o tile.j2k -F {TILE},{TILE},3,8,u@1x1:2x1:2x1 -mct 0")
        with open("tile.j2k", "rb") as file:
            tiles.append(file.read())
    tiles[4] = b""
    write_svs("old.svs", tiles, pixels.shape, 33003)
    run("undula transcode old.svs -o rgb.svs")
    run("undula transcode old.svs -o kept.svs --keep-chroma")
    (old,), (rgb,), ours = seen_by_openslide("old.svs"), seen_by_openslide("rgb.svs"), run.samples("old.svs")
    assert same(seen_by_openslide("kept.svs"), [old])
    stored = np.ones(pixels.shape[:2], bool)
    stored[TILE:, TILE : 2 * TILE] = False
    assert np.array_equal(rgb[..., 3], old[..., 3]) and (ours[~stored] == 255).all()
    assert np.array_equal(rgb[stored][:, :3], ours[stored])
    # Each reader rounds the conversion to RGB in its own way.
    assert np.abs(ours[stored].astype(int) - old[stored][:, :3]).max() <= 1
    assert json.loads(run("undula info rgb.svs --json").stdout)["levels"][0]["missing_tiles"] == 1


def write_dicom(path, template, pixels, kind, syntax, kept=None):
    """`kept` lists the tiles of a sparse level."""
    file, tiles = pydicom.dcmread(template), tiles_of(pixels)
    file.SOPInstanceUID = file.file_meta.MediaStorageSOPInstanceUID = pydicom.uid.generate_uid()
    file.ImageType = ["ORIGINAL", "PRIMARY", kind, "NONE"]
    file.TotalPixelMatrixRows, file.TotalPixelMatrixColumns, file.Rows, file.Columns = *pixels.shape[:2], TILE, TILE
    file.DimensionOrganizationType = "TILED_SPARSE" if kept else "TILED_FULL"
    file.pop("PerFrameFunctionalGroupsSequence", None)
    if kept:
        file.PerFrameFunctionalGroupsSequence, tiles = [], [tiles[index] for index in kept]
        for row, column in (divmod(index, -(-pixels.shape[1] // TILE)) for index in kept):
            place, groups = pydicom.Dataset(), pydicom.Dataset()
            place.RowPositionInTotalImagePixelMatrix = 1 + row * TILE
            place.ColumnPositionInTotalImagePixelMatrix = 1 + column * TILE
            groups.PlanePositionSlideSequence = [place]
            file.PerFrameFunctionalGroupsSequence.append(groups)
    encode, file.PhotometricInterpretation, file.file_meta.TransferSyntaxUID = {
        "jpeg": (imagecodecs.jpeg8_encode, "YBR_FULL_422", pydicom.uid.JPEGBaseline8Bit),
        "j2k": (
            lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k"),
            "YBR_RCT",
            pydicom.uid.JPEG2000Lossless,
        ),
    }[syntax]
    file.NumberOfFrames, file.PixelData = len(tiles), pydicom.encaps.encapsulate([bytes(encode(one)) for one in tiles])
    file["PixelData"].is_undefined_length = True
    file.save_as(path)


@pytest.mark.parametrize("syntax", ["jpeg", "j2k"])
def test_a_dicom_slide_is_a_folder_of_levels(run, data, draw, syntax):
    pixels, template = draw((150, 200, 3)), data / "dicom/sm_image.dcm"
    os.mkdir("slide")
    write_dicom("slide/b.dcm", template, pixels, "VOLUME", syntax, kept=[11, 0, 5, 2])
    write_dicom("slide/a.dcm", template, pixels[::2, ::2], "VOLUME", syntax)
    write_dicom("slide/c.dcm", template, pixels[:TILE, :TILE], "LABEL", syntax)
    levels = [np.where(level[..., 3:] > 0, level[..., :3], 255) for level in seen_by_openslide("slide/a.dcm")]
    assert same([run.samples(f"slide --reduce {times}") for times in range(2)], levels)
    assert np.array_equal(run.samples("slide/a.dcm"), levels[1])
    info = json.loads(run("undula info slide --json").stdout)
    assert [level["missing_tiles"] for level in info["levels"]] == [8, 0] and info["associated"][0]["name"] == "label"
    assert info["microns_per_pixel"] == pytest.approx([0.499, 0.499])
    run("undula verify slide")
    run("undula transcode slide -o converted/")
    run("undula transcode converted -o classic/ --syntax j2k-lossless")
    assert same(seen_by_openslide("classic/a.dcm"), seen_by_openslide("slide/a.dcm"))
    assert json.loads(run("undula compare slide converted --json").stdout)["peak_error"] == 0
    run.refuses("undula transcode slide -o new.svs", "DICOM")


def test_an_uncompressed_dicom_slide(run, data):
    path = data / "dicom/sm_image.dcm"
    frames = pydicom.dcmread(path).pixel_array
    assert np.array_equal(run.samples(path), frames.reshape(5, 5, 10, 10, 3).swapaxes(1, 2).reshape(50, 50, 3))


def test_slides_compare_as_their_first_levels(run, data):
    shutil.copy(data / "bench/CMU-1-Small-Region.svs", "old.svs")
    run("undula transcode old.svs -o new.svs --quality 40")
    np.save("old.npy", run.samples("old.svs"))
    np.save("new.npy", run.samples("new.svs"))

    def scores(line):
        found = json.loads(run(f"undula compare --json {line}").stdout)
        return {
            name: value
            for name, value in (found | found.pop("moments", {})).items()
            if name not in ("frames", "moments")
        }

    in_windows = "--metric psnr,ciede2000,moments"
    assert scores(f"old.svs new.svs {in_windows}") == pytest.approx(scores(f"old.npy new.npy {in_windows}"), rel=1e-6)
    assert scores("old.svs new.svs") == scores("old.svs new.npy") == scores("old.npy new.npy")
    write_svs("huge.svs", [b""] * 300**2, (300 * TILE, 300 * TILE, 3), 33005)
    run.refuses("undula compare huge.svs huge.svs --metric ssim", "by psnr")
    run.refuses("undula compare old.svs huge.svs", "shapes differ")


def test_what_a_slide_cannot_become_is_refused(run, data):
    shutil.copy(data / "bench/CMU-1-Small-Region.svs", "old.svs")
    run.refuses("undula transcode old.svs -o new.jph", ".svs")
    run.refuses("undula decode old.svs -o new.png --raw", "only a reduction and a region")
    run.refuses("undula decode old.svs -o new.png --reduce 5", "halved only 4 times")
    with open("old.svs", "rb") as file:
        damaged = bytearray(file.read())
    with open("cut.svs", "wb") as file:
        file.write(damaged[:1000000])
    run.refuses("undula verify cut.svs", "cut short")
    damaged[600000:640000] = bytes(40000)
    with open("bad.svs", "wb") as file:
        file.write(damaged)
    for line in ["verify bad.svs", "transcode bad.svs -o new.svs", "decode bad.svs -o new.tif"]:
        run.refuses(f"undula {line}", "level 0, tile")


def test_a_killed_transcode_leaves_nothing(run, draw):
    tile = bytes(imagecodecs.jpeg2k_encode(draw((TILE, TILE, 3)), codecformat="j2k"))
    write_svs("old.svs", [tile] * 6400, (80 * TILE, 80 * TILE, 3), 33005)
    line = "transcode old.svs -o new.svs --threads 1 --device cpu"
    with subprocess.Popen([COMMAND, *line.split()]) as process:

        def written():
            with open(f"/proc/{process.pid}/io") as counts:
                return int(counts.readlines()[1].split()[1])

        while written() == 0:
            time.sleep(0.002)
        process.kill()
    assert process.returncode < 0 and os.listdir() == ["old.svs"]
