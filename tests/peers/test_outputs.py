"""OpenJPEG and OpenJPH decode what undula writes, and jpylyzer calls it valid."""

import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from jpylyzer import jpylyzer
from PIL import Image, ImageCms

SHAPE = (150, 203, 3)
OPTIONS = [
    "",
    "--tile 64x48",
    "--tile 202x149 --tlm",
    "--precincts 64,32x16,16 --block 8x32 --plt",
    "--block 1024x4",
    "--block 4x4 --levels 0",
    "--levels 9",
    "--sop --eph --no-colour-transform",
    "--tile 100 --tile-parts R --tlm --plt",
    "--tile 100 --tile-parts C --progression CPRL --tlm",
    *(f"--progression {order} --precincts 32 --tile 128" for order in ["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"]),
]
LAYERS = ["--layers 6 --tile-parts L --plt --tlm", "--layer-rates 0.5,2 --progression RPCL --precincts 64 --sop --eph"]


def read_pgx(path):
    line, samples = Path(path).read_bytes().split(b"\n", 1)
    bits, width, height = map(int, re.findall(rb"\d+", line))
    kind = f">{'i' if b'-' in line else 'u'}{1 if bits <= 8 else 2 if bits <= 16 else 4}"
    return np.frombuffer(samples, kind).reshape(height, width)


def openjpeg(run, name):
    said = run(f"opj_decompress -i {name} -o opj.pgx")
    assert "WARNING" not in said.stdout + said.stderr
    return np.dstack([read_pgx(path) for path in sorted(Path().glob("opj_*.pgx"))])


def openjph(run, name, like):
    """It writes up to 16 unsigned bits in one or three components as PNM, and else only one component."""
    if like.ndim == 2:
        run(f"ojph_expand -i {name} -o ojph.raw")
        raw = np.fromfile("ojph.raw", "u1").reshape(like.size, -1)
        padded = np.pad(raw, [(0, 0), (4 - raw.shape[1], 0)]).view(f"<{like.dtype.kind}4")
        return (padded >> 8 * (4 - raw.shape[1])).reshape(*like.shape, 1)
    run(f"ojph_expand -i {name} -o ojph.ppm")
    return np.frombuffer(Path("ojph.ppm").read_bytes()[-like.nbytes :], like.dtype.newbyteorder(">")).reshape(
        like.shape
    )


def check_valid(name):
    kind = Path(name).suffix[1:].replace("j2k", "j2c")
    jpylyzer.config.VALIDATION_FORMAT = kind
    report = jpylyzer.checkOneFile(name, kind)
    assert report.findtext("isValid") == "True", [one.tag for one in report.find("tests").iter()]


def check(run, name, expected, most_error=0):
    check_valid(name)
    decoded = [openjpeg(run, name)] + ([openjph(run, name, expected)] if name.endswith(("jph", "jhc")) else [])
    for samples in decoded:
        assert np.abs(samples.astype(int) - np.atleast_3d(expected)).max() <= most_error


@pytest.mark.parametrize(
    ("name", "options"), [("out.jph", one) for one in OPTIONS] + [("out.jp2", one) for one in OPTIONS + LAYERS]
)
@pytest.mark.parametrize("loss", ["", "--quality 80", "--rate 6"])
def test_options(run, draw, name, options, loss):
    np.save("in.npy", draw(SHAPE))
    run(f"undula encode in.npy -o {name} {options} {loss}")
    check(run, name, run.samples(name) if loss else draw(SHAPE), most_error=bool(loss))


@pytest.mark.parametrize("name", ["out.jhc", "out.j2k"])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("bits", [1, 2, 7, 8, 12, 15, 16, 17, 20, 24])
def test_depths_of_noise_and_checkerboards(run, draw, name, signed, bits):
    image = draw((96, 70), bits, signed)
    least, most = int(image.min()), int(image.max())
    image[:32] = np.random.default_rng(1).integers(least, most, (32, 70), endpoint=True)
    image[64:] = np.where(np.indices((32, 70)).sum(0) % 2, least, most)
    np.save("in.npy", image)
    run(f"undula encode in.npy -o {name} --bits {bits}")
    check(run, name, image)


@pytest.mark.parametrize("name", ["out.jph", "out.jp2"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 77), (77, 1, 3), (2, 3, 3), (31, 17, 3)])
def test_tiny_pictures(run, draw, name, shape):
    np.save("in.npy", draw(shape, 12))
    run(f"undula encode in.npy -o {name} --bits 12")
    check(run, name, draw(shape, 12))


@pytest.mark.parametrize("name", ["out.jph", "out.jp2"])
@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_stays_exact_beside_lossy_colour(run, draw, name, channels):
    image = draw((*SHAPE[:2], channels))
    Image.fromarray(image).save("in.png")
    run(f"undula encode in.png -o {name} --quality 50")
    check_valid(name)
    decoded = openjpeg(run, name)
    assert np.array_equal(decoded[..., -1], image[..., -1]) and not np.array_equal(decoded, image)
    assert np.abs(decoded.astype(int) - run.samples(name)).max() <= 1


@pytest.mark.parametrize("name", ["out.jph", "out.jp2"])
def test_metadata_is_valid(run, draw, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags = [(33550, "d", 3, (1.0, 1.0, 0.0)), (700, "B", 6, b"<xmp/>")]
    tifffile.imwrite("in.tif", draw(SHAPE), iccprofile=profile, resolution=(300, 300), extratags=tags)
    run(f"undula encode in.tif -o {name}")
    check_valid(name)


@pytest.mark.parametrize("options", ["", "--rate 2", "--layers 3 --tile 64 --tlm --plt"])
def test_recoded_files(run, draw, options):
    np.save("in.npy", draw(SHAPE))
    run(f"undula encode in.npy -o first.jp2 {options}")
    run("undula transcode first.jp2 -o second.jph")
    run("undula transcode second.jph -o third.jp2")
    for name in ("second.jph", "third.jp2"):
        check(run, name, run.samples("first.jp2"), most_error="rate" in options)


@pytest.mark.parametrize(
    "source", ["kodim05.jp2", "kodim23.jp2", "landsat8_b4_16bit.jp2", "radiograph_ankle_14bit.jp2"]
)
def test_lossless_size_is_within_half_a_percent_of_the_peers(run, data, source):
    Path("source").symlink_to(data / "bench" / source)
    name = "in.ppm" if source.startswith("kodim") else "in.pgm"
    run(f"undula decode source -o {name} -q")
    run(f"opj_compress -i {name} -o peer.j2k")
    run(f"ojph_compress -i {name} -o peer.jhc -reversible true")
    for extension in ("j2k", "jhc"):
        run(f"undula encode {name} -o ours.{extension}")
        assert Path(f"ours.{extension}").stat().st_size <= 1.005 * Path(f"peer.{extension}").stat().st_size
