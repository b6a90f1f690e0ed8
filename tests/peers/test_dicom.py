"""pydicom, with pylibjpeg and CharLS, reads what the command makes of DICOM files."""

import json
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import imagecodecs
import jpeg_ls
import nibabel
import numpy as np
import pydicom
import pytest
from conftest import COMMAND, ROOT
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet
from pydicom.pixels import apply_color_lut, pixel_array

DATA = Path(os.environ.get("UNDULA_DATA", ROOT.parent / "shared/data")) / "dicom"
BUNDLED = Path(pydicom.__file__).parent / "data/test_files"
SYNTAXES = {
    "htj2k-lossless": "1.2.840.10008.1.2.4.201",
    "htj2k-rpcl": "1.2.840.10008.1.2.4.202",
    "htj2k": "1.2.840.10008.1.2.4.203",
    "j2k-lossless": "1.2.840.10008.1.2.4.90",
    "j2k": "1.2.840.10008.1.2.4.91",
    "uncompressed": "1.2.840.10008.1.2.1",
}
# Big-endian, deflated, RLE, lossless JPEG, JPEG-LS, planar, 4:2:2, a palette, an overlay and odd sizes.
OTHERS = """ExplVR_BigEnd MR_small_bigendian MR_small_expb SC_rgb_small_odd_big_endian liver_expb_1frame image_dfl
    MR_small_RLE SC_rgb_rle_2frame SC_rgb_rle_16bit_2frame SC_rgb_jpeg_gdcm MR_small_jpeg_ls_lossless
    JPEGLSNearLossless_08 JPEGLSNearLossless_16 SC_ybr_full_422_uncompressed examples_palette examples_overlay
    examples_rgb_color SC_rgb_small_odd SC_rgb_small_odd_jpeg liver_1frame 693_J2KI JPEG2000 examples_jpeg2k
    SC_rgb_gdcm_KY SC_rgb_jls_lossy_line SC_rgb_jls_lossy_sample""".split()  # noqa: SIM905
MAY_CHANGE = {
    "PixelData",
    "PhotometricInterpretation",
    "PlanarConfiguration",
    "LossyImageCompression",
    "LossyImageCompressionRatio",
    "LossyImageCompressionMethod",
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def undula(*arguments, status=0):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def pixels(path):
    data = pydicom.dcmread(path)
    # Pillow has libjpeg-turbo, whose way of upsampling chroma is undula's.
    is_baseline = data.file_meta.TransferSyntaxUID == pydicom.uid.JPEGBaseline8Bit
    return pixel_array(data, decoding_plugin="pillow" if is_baseline else "")


def tolerance(data):
    """Decoders may round a DCT or a 9/7 wavelet differently."""
    return int(data.file_meta.TransferSyntaxUID.removeprefix("1.2.840.10008.1.2.4.") in ("50", "51", "91", "203"))


def assert_near(ours, theirs, most, name):
    assert ours.shape == theirs.shape, name
    assert np.abs(ours.astype(np.int64) - theirs).max() <= most, name


def elements(data):
    is_big = data.original_encoding[1] is False

    def value(element):
        if element.VR == "SQ":
            return [elements(item) for item in element.value]
        if is_big and element.VR == "OW":
            return np.frombuffer(element.value, ">u2").astype("<u2").tobytes()
        return element.value

    return {one.tag: (one.VR, value(one)) for one in data if one.tag.element and one.keyword not in MAY_CHANGE}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    paths = [*DATA.glob("*.dcm"), *(BUNDLED / f"{name}.dcm" for name in OTHERS)]
    assert len(paths) > len(OTHERS), "the data folder is missing"
    for path in paths:
        shutil.copy(path, folder)
    return {path: pixels(path) for path in sorted(folder.iterdir())}


@pytest.mark.parametrize("syntax", [None, *SYNTAXES])
def test_pydicom_reads_the_same_pixels_and_elements(originals, syntax, tmp_path):
    undula("transcode", next(iter(originals)).parent, "-o", tmp_path, *(["--syntax", syntax] if syntax else []))
    for path, before in originals.items():
        old, new = pydicom.dcmread(path), pydicom.dcmread(tmp_path / path.name)
        uid = new.file_meta.TransferSyntaxUID
        assert elements(new) == elements(old), path.name
        if syntax is None:
            was_lossy = old.file_meta.TransferSyntaxUID in (SYNTAXES["j2k"], SYNTAXES["htj2k"])
            assert uid == SYNTAXES["htj2k" if was_lossy else "htj2k-lossless"], path.name
        elif old.PhotometricInterpretation != "PALETTE COLOR":
            assert uid == SYNTAXES[syntax]
        # Recoding leaves the coefficients, and so even a 9/7 wavelet gives the same pixels.
        is_recoded = tolerance(new) and old.file_meta.TransferSyntaxUID in SYNTAXES.values()
        assert_near(pixels(tmp_path / path.name), before, 0 if is_recoded else tolerance(old), path.name)


def test_decoding_gives_the_pixels_of_pydicom(originals, tmp_path):
    for path, theirs in originals.items():
        undula("decode", path, "-o", tmp_path / "out.npy", "--force")
        data = pydicom.dcmread(path)
        if data.PhotometricInterpretation == "PALETTE COLOR":
            theirs = apply_color_lut(theirs, data)
        if "TotalPixelMatrixRows" in data:  # a slide, whose frames are its tiles
            rows = np.split(theirs, data.TotalPixelMatrixRows // data.Rows)
            theirs = np.vstack([np.hstack(list(row)) for row in rows])
        most = tolerance(data) or int(data.PhotometricInterpretation.startswith("YBR_FULL"))
        assert_near(np.load(tmp_path / "out.npy"), theirs, most, path.name)


@pytest.mark.parametrize("predictor", range(1, 8))
@pytest.mark.parametrize("name", ["CT_small", "examples_rgb_color"])
def test_lossless_jpeg_with_every_predictor(name, predictor, tmp_path):
    data = pydicom.dcmread(BUNDLED / f"{name}.dcm")
    image = data.pixel_array
    cells = image.view(f"u{image.itemsize}")
    space = {"colorspace": "RGB", "outcolorspace": "RGB"} if image.ndim == 3 else {}
    stream = imagecodecs.jpeg8_encode(cells, lossless=True, predictor=predictor, bitspersample=data.BitsStored, **space)
    data.PixelData, data.file_meta.TransferSyntaxUID = encapsulate([bytes(stream)]), pydicom.uid.JPEGLossless
    data.save_as(tmp_path / "in.dcm")
    undula("transcode", tmp_path / "in.dcm", "-o", tmp_path / "out.dcm")
    assert np.array_equal(pixels(tmp_path / "out.dcm"), image)


@pytest.mark.parametrize("near", [0, 3])
@pytest.mark.parametrize("name", ["CT_small", "examples_overlay", "examples_rgb_color"])
def test_jpeg_ls_of_charls(name, near, tmp_path):
    data = pydicom.dcmread(BUNDLED / f"{name}.dcm")
    if data.SamplesPerPixel == 3:
        data.PixelData, data.PlanarConfiguration = data.pixel_array.transpose(2, 0, 1).tobytes(), 1
    syntax = pydicom.uid.JPEGLSNearLossless if near else pydicom.uid.JPEGLSLossless
    data.compress(syntax, encoding_plugin="pyjpegls", **({"jls_error": near} if near else {}))
    data.save_as(tmp_path / "in.dcm")
    undula("transcode", tmp_path / "in.dcm", "-o", tmp_path / "out.dcm")
    assert np.array_equal(pixels(tmp_path / "out.dcm"), pixels(tmp_path / "in.dcm"))
    assert pydicom.dcmread(tmp_path / "out.dcm").get("LossyImageCompression", "00") == ("01" if near else "00")


def charls(image, bits, near, mode):
    """`mode` is how the components are interleaved: not at all, by lines or by samples."""
    (rows, columns, count), cells = image.shape, image.transpose(2, 0, 1) if mode == 0 else image
    return bytes(jpeg_ls.encode_buffer(cells.tobytes(), rows, columns, count, bits, near, mode))


def with_restarts(image, bits, near, mode, rows):
    """Each interval is coded as an image of its own would be. It has one scan."""
    parts = [charls(image[top : top + rows], bits, near, mode) for top in range(0, len(image), rows)]
    whole = charls(image, bits, near, mode)
    scan = whole.index(b"\xff\xda")
    start = scan + 2 + whole[scan + 3]
    data = b"".join(part[start:-2] + bytes([0xFF, 0xD0 + index % 8]) for index, part in enumerate(parts))
    return whole[:scan] + bytes([0xFF, 0xDD, 0, 4, 0, rows]) + whole[scan:start] + data[:-1] + b"\xd9"


@pytest.mark.parametrize(("count", "mode"), [(1, 0), (3, 0), (3, 1), (3, 2)])
def test_jpeg_ls_at_every_depth_in_every_mode(count, mode, draw, tmp_path):
    data, expected = pydicom.dcmread(BUNDLED / "SC_rgb_jls_lossy_line.dcm"), {}
    data.SamplesPerPixel, data.PhotometricInterpretation = count, "RGB" if count == 3 else "MONOCHROME2"
    (tmp_path / "in").mkdir()
    for bits, near, width in [(bits, near, width) for bits in range(2, 17) for near in (0, 1, 9) for width in (1, 97)]:
        if near > (2**bits - 1) // 2:
            continue
        image = draw((60, width, count), bits)
        # Runs of every length, and the largest errors.
        image[20:40] = np.where(np.arange(width)[:, None] > 5 * np.arange(20)[:, None, None], 2**bits - 1, 0)
        image[40:44] = np.random.default_rng(bits).integers(0, 2**bits, (4, width, count))
        streams = [charls(image, bits, near, mode)]
        if (count, mode) != (3, 0) and width > 1:
            streams.append(with_restarts(image, bits, near, mode, 5))
        data.Rows, data.Columns, data.NumberOfFrames = 60, width, len(streams)
        data.BitsAllocated, data.BitsStored, data.HighBit = 8 * image.itemsize, bits, bits - 1
        data.PixelData = encapsulate(streams)
        data.save_as(tmp_path / f"in/{bits}-{near}-{width}.dcm")
        theirs = [imagecodecs.jpegls_decode(stream) for stream in streams]
        expected[f"{bits}-{near}-{width}.dcm"] = np.stack(theirs).squeeze()
        assert_near(np.stack(theirs[:1]).squeeze(), image.squeeze(), near, (bits, near, width))
    undula("transcode", tmp_path / "in", "-o", tmp_path / "out", "--syntax", "uncompressed")
    for name, theirs in expected.items():
        assert np.array_equal(pixels(tmp_path / "out" / name).squeeze(), theirs), name


def test_jpeg_ls_with_preset_parameters(draw, tmp_path):
    """Under a frame of 12 bits, the parameters of 8 bits give the samples that they coded."""
    data, image = pydicom.dcmread(BUNDLED / "SC_rgb_jls_lossy_line.dcm"), draw((100, 100, 3))
    stream = bytearray(charls(image, 8, 0, 1))
    stream[stream.index(b"\xff\xf7") + 4] = 12
    stream[(scan := stream.index(b"\xff\xda")) : scan] = bytes.fromhex("fff8 000d 01 00ff 0003 0007 0015 0040")
    data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelData = 16, 12, 11, encapsulate([bytes(stream)])
    data.save_as(tmp_path / "in.dcm")
    undula("decode", tmp_path / "in.dcm", "-o", tmp_path / "out.npy")
    assert np.array_equal(np.load(tmp_path / "out.npy"), image)


@pytest.mark.parametrize("options", [[], ["--quality", "50"]])
def test_a_dicomdir_describes_the_converted_files(options, tmp_path):
    def check(path):
        instances = list(FileSet(pydicom.dcmread(path)))
        for instance in instances:
            data = instance.load()
            assert instance.ReferencedTransferSyntaxUIDInFile == data.file_meta.TransferSyntaxUID
            assert instance.ReferencedSOPInstanceUIDInFile == data.SOPInstanceUID
            assert (instance.ImageType, instance.SeriesInstanceUID) == (data.ImageType, data.SeriesInstanceUID)
        return [(list(instance.ReferencedFileID), instance.PatientID) for instance in instances]

    source, out = tmp_path / "in", tmp_path / "out"
    # In that one, an item has a wrong length.
    shutil.copytree(BUNDLED / "dicomdirtests", source, ignore=shutil.ignore_patterns("*-nooffset"))
    undula("transcode", source, "-o", out, *options)
    for name in ("DICOMDIR", "DICOMDIR-reordered", "DICOMDIR-implicit", "DICOMDIR-bigEnd"):
        assert sorted(check(out / name)) == sorted(check(source / "DICOMDIR")) != []
    assert next(iter(FileSet(out / "DICOMDIR"))).TransferSyntaxUID == SYNTAXES["htj2k" if options else "htj2k-lossless"]
    assert "0 converted, 0 copied" in undula("transcode", source, "-o", out, *options).stderr


def test_a_conversion_that_is_killed_loses_nothing_and_goes_on(tmp_path):
    def contents(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    tree, out = tmp_path / "tree", tmp_path / "out"
    for index in range(400):
        (tree / str(index % 7)).mkdir(parents=True, exist_ok=True)
        shutil.copy(BUNDLED / ("reportsi.dcm" if index % 50 == 0 else "CT_small.dcm"), tree / f"{index % 7}/{index}")
    before, start = contents(tree), time.monotonic()
    undula("transcode", tree, "-o", tmp_path / "whole")
    duration, whole = time.monotonic() - start, contents(tmp_path / "whole")
    for _ in range(5):
        shutil.rmtree(out, ignore_errors=True)
        with subprocess.Popen([COMMAND, "transcode", tree, "-o", out, "--quiet"]) as process:
            time.sleep(random.uniform(0, duration))
            process.kill()
        done = contents(out)
        assert done.items() <= whole.items()
        assert f" {len(done)} done before, 0 failed" in undula("transcode", tree, "-o", out).stderr
        assert (contents(out), contents(tree)) == (whole, before)


def test_a_run_ends_with_what_failed(tmp_path):
    sources = [BUNDLED / f"{name}.dcm" for name in ("MR_truncated", "MR_small", "rtplan", "badVR")]
    lines = undula("transcode", *sources, "-o", tmp_path, status=1).stderr.splitlines()
    assert "cut short" in lines[0] and "Number of Frames" in lines[1]
    assert "1 converted, 1 copied, 0 done before, 2 failed" in lines[2]
    assert lines[3] == f"undula: 2 of 4 files failed: {sources[0]}, {sources[3]}"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["MR_small.dcm", "rtplan.dcm"]


def write_series(folder, slopes):
    """Sagittal slices from the patient's left to the right, named against their order. Gives the rescaled values."""
    folder.mkdir()
    data, values = pydicom.dcmread(BUNDLED / "CT_small.dcm"), []
    image = data.pixel_array[:100]
    for index, slope in enumerate(slopes):
        data.set_pixel_data(image + index, "MONOCHROME2", 16)
        data.ImageOrientationPatient, data.ImagePositionPatient = [0, 1, 0, 0, 0, -1], [40 - 3 * index, -20, 50]
        data.PixelSpacing, data.RescaleSlope = [0.5, 0.75], slope
        data.save_as(folder / f"{9 - index}")
        values.append((image + index) * slope + data.RescaleIntercept)
    return np.stack(values)


@pytest.mark.parametrize("slopes", [(2, 2, 2), (0.5, 1.25, 3)])
def test_nifti_has_the_rescaled_values_and_left_stays_left(slopes, tmp_path):
    values = write_series(tmp_path / "series", slopes)
    undula("decode", tmp_path / "series", "-o", tmp_path / "out.nii")
    image = nibabel.load(tmp_path / "out.nii")
    assert np.array_equal(image.get_fdata().T, values)
    # Column 4 of row 2 of slice 1 is 37 mm to the left, 17 to the front and 49 up.
    assert np.allclose(image.affine @ [4, 2, 1, 1], [-37, 17, 49, 1])


def test_a_series_goes_through_a_volume_file_to_a_new_series(tmp_path):
    values = write_series(tmp_path / "series", (0.5, 1.25, 3))
    undula("encode", tmp_path / "series", "-o", tmp_path / "volume.jpvol")
    undula("encode", tmp_path / "volume.jpvol", "-o", tmp_path / "new", "--format", "dcm")
    for index, path in enumerate(sorted((tmp_path / "new").iterdir())):
        data = pydicom.dcmread(path)
        assert np.array_equal(data.pixel_array * data.RescaleSlope + data.RescaleIntercept, values[index])
        assert (data.ImagePositionPatient, data.PixelSpacing) == ([40 - 3 * index, -20, 50], [0.5, 0.75])
    assert index == 2
    assert undula("verify", tmp_path / "new").stdout.count(": ok") == 3
    facts = json.loads(undula("info", tmp_path / "new", "--json").stdout)
    assert (facts["spacing"], facts["dicom"]["transfer_syntax"]) == ([0.75, 0.5, 3], SYNTAXES["htj2k-lossless"])
    assert (
        "transcode keeps"
        in undula("encode", tmp_path / "new", "-o", tmp_path / "x", "--format", "dcm", status=2).stderr
    )


def test_a_file_of_one_frame_is_a_picture(tmp_path):
    source = BUNDLED / "examples_rgb_color.dcm"
    undula("decode", source, "-o", tmp_path / "a.png")
    undula("encode", source, "-o", tmp_path / "a.jph")
    for name in ("a.png", "a.jph"):
        codec = imagecodecs.png_decode if name == "a.png" else imagecodecs.jpeg2k_decode
        assert np.array_equal(codec((tmp_path / name).read_bytes()), pixels(source))
    assert "undula encode" in undula("transcode", source, "-o", tmp_path / "b.jph", status=1).stderr
    line = [COMMAND, "transcode", "-", "-o", "-", "--syntax", "j2k-lossless"]
    (tmp_path / "piped").write_bytes(subprocess.check_output(line, input=source.read_bytes()))
    assert np.array_equal(pixels(tmp_path / "piped"), pixels(source))
