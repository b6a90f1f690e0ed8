import copy
import csv
import hashlib
import io
import os
from pathlib import Path

import numpy as np
import pydicom
import pytest
from makers import noise, saved
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import convert_color_space, get_decoder, pixel_array

import undula

SYNTAXES = [uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K]
RGB, SIGNED = noise(40, 50, 3), noise(40, 50, dtype=np.int16, bits=12)
needs_data = pytest.mark.skipif("UNDULA_DATA" not in os.environ, reason="UNDULA_DATA is not set")


@pytest.fixture(autouse=True)
def registered():
    undula.pydicom.register()


def native(image, label="MONOCHROME2", bits=None, **elements):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(image, label, bits or 8 * image.itemsize)
    dataset.update(elements)
    return dataset


def holding(dataset, *frames, syntax=uid.JPEG2000, fragments=1, **elements):
    dataset.PixelData = encapsulate(list(frames), fragments, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update({"NumberOfFrames": len(frames)} | elements)
    return dataset


def ours(dataset, **options):
    return pixel_array(dataset, decoding_plugin="undula", **options)


def first_frame(dataset):
    return next(generate_frames(dataset.PixelData, number_of_frames=dataset.get("NumberOfFrames", 1)))


def test_it_comes_first_and_is_added_once():
    undula.pydicom.register()
    assert all(next(iter(get_decoder(syntax)._available)) == "undula" for syntax in SYNTAXES)


@needs_data
def test_real_files_have_their_published_samples():
    folder = Path(os.environ["UNDULA_DATA"]) / "dicom"
    with (folder / "expected.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["transfer_syntax"] in SYNTAXES]
    assert len(rows) >= 12
    for row in rows:
        array = ours(pydicom.dcmread(folder / row["file"]))
        np.testing.assert_array_equal(array, undula.decode(folder / row["file"]), row["file"], strict=True)
        if row["codestream_depth"][0] == "u":
            array = array.astype(np.int32) & (2 ** int(row["codestream_depth"][1:]) - 1)
        planes = np.moveaxis(array, -1, 0) if row["samples"] == "3" else array[None]
        assert row["sha256"] in ("-", hashlib.sha256(planes.astype("<i4").tobytes()).hexdigest()), row["file"]
        assert np.allclose([plane.mean() for plane in planes], np.array(row["means"].split(","), float), atol=0.1)


def test_the_codestream_governs_sign_and_precision():
    unsigned, small, full = SIGNED.view(np.uint16) & 0xFFF, noise(40, 50), noise(40, 50, dtype=np.uint16)
    for stored, coded, bits in [(SIGNED, unsigned, 12), (unsigned, SIGNED, 12), (small.astype(np.uint16), small, 8)]:
        dataset = holding(native(stored, bits=12), undula.encode(coded, bits=bits, format="jph"))
        np.testing.assert_array_equal(ours(dataset), stored, strict=True)
    assert np.array_equal(ours(holding(native(full, BitsStored=12), undula.encode(full))), full)


def test_frames_over_several_fragments_and_with_either_coder():
    frames = [undula.encode(SIGNED + index, coder=coder) for index, coder in enumerate(["classic", "ht"])]
    dataset = holding(native(SIGNED), *frames, syntax=uid.HTJ2KLossless, fragments=3)
    assert np.array_equal(ours(dataset), [SIGNED, SIGNED + 1]) and np.array_equal(ours(dataset, index=1), SIGNED + 1)
    dataset.decompress(decoding_plugin="undula")
    assert np.array_equal(dataset.pixel_array, [SIGNED, SIGNED + 1])


@pytest.mark.parametrize("label", ["RGB", "YBR_RCT"])
def test_a_colour_transform_is_inverted_once(label):
    frames = [undula.encode(RGB)] * 2
    dataset = holding(native(RGB, "RGB"), *frames, PhotometricInterpretation=label, PlanarConfiguration=1)
    assert np.array_equal(ours(dataset), [RGB, RGB])
    dataset.decompress(decoding_plugin="undula")
    assert (dataset.PhotometricInterpretation, dataset.PlanarConfiguration) == ("RGB", 0)


def test_ybr_without_a_transform_becomes_rgb():
    dataset = holding(native(RGB, "YBR_FULL"), undula.encode(RGB, colour_transform=False))
    assert np.array_equal(ours(dataset, raw=True), RGB)
    assert np.array_equal(ours(dataset), convert_color_space(RGB, "YBR_FULL", "RGB"))
    frame = undula.encode([RGB[:, :, 0], RGB[:, ::2, 1], RGB[:, ::2, 2]])
    with pytest.warns(undula.Warning, match="YBR_FULL_422"):
        array = ours(holding(native(RGB, "RGB"), frame, frame, PhotometricInterpretation="YBR_ICT"))
    repeated = np.dstack([RGB[:, :, 0], RGB[:, ::2, 1:].repeat(2, axis=1)])
    assert np.array_equal(array, [convert_color_space(repeated, "YBR_FULL", "RGB")] * 2)


def test_a_wrong_frame_is_an_error():
    for frame, cause in [(undula.encode(SIGNED.T), "the codestream is"), (undula.encode(SIGNED)[:900], "cut short")]:
        with pytest.raises(RuntimeError, match=cause):
            ours(holding(native(SIGNED), frame))


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_the_encoder_is_lossless_and_another_decoder_agrees(syntax):
    for image, label, bits in [(np.stack([SIGNED, ~SIGNED]), "MONOCHROME2", 12), (RGB, "RGB", 8)]:
        dataset = native(image, label, bits)
        dataset.compress(syntax, encoding_plugin="undula")
        facts = undula.info(first_frame(dataset))
        assert (facts["coder"] == "ht", facts["colour_transform"]) == ("High-Throughput" in syntax.name, False)
        assert np.array_equal(ours(dataset), image)
        assert np.array_equal(pixel_array(dataset, decoding_plugin="pylibjpeg"), image)


def test_the_encoder_loses_only_when_asked():
    dataset = native(noise(128, 128, 3), "RGB", PhotometricInterpretation="YBR_ICT")
    dataset.compress(uid.JPEG2000, encoding_plugin="undula", j2k_cr=[20, 8])
    facts = undula.info(first_frame(dataset))
    assert (facts["layers"], facts["colour_transform"]) == (2, True) and 7.99 < 128 * 128 * 3 / facts["file_size"] < 8.5
    overlay = native(noise(8, 8, dtype=np.uint16), BitsStored=8)
    for dataset, syntax, options, cause in [
        (native(RGB, "RGB"), uid.HTJ2KLossless, {"quality": 50}, "allows no loss"),
        (native(RGB[..., 0], "PALETTE COLOR"), uid.HTJ2K, {"quality": 50}, "never coded with loss"),
        (native(RGB, "RGB", PlanarConfiguration=1), uid.HTJ2K, {}, "Planar Configuration"),
        (native(SIGNED, BitsStored=10), uid.HTJ2K, {}, "10"),
        (overlay, uid.HTJ2K, {}, "above Bits Stored"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            dataset.compress(syntax, encoding_plugin="undula", **options)


@pytest.mark.parametrize("name", ["CT_small.dcm", "MR_small_implicit.dcm", "MR_small_bigendian.dcm", "SC_rgb_rle.dcm"])
def test_compress_keeps_the_pixels_and_the_elements(name):
    dataset = pydicom.dcmread(pydicom.data.get_testdata_file(name))
    original, pixels = copy.deepcopy(dataset), dataset.pixel_array
    assert undula.pydicom.compress(dataset) is dataset and np.array_equal(dataset.pixel_array, pixels)
    again = pydicom.dcmread(io.BytesIO(saved(dataset)))
    assert again.file_meta.TransferSyntaxUID == uid.HTJ2KLossless
    assert np.array_equal(pixel_array(again, decoding_plugin="pylibjpeg"), pixels)
    changed = {element.keyword for element in original if again[element.tag].value != element.value}
    assert changed <= {"PixelData", "PhotometricInterpretation"}


def test_compress_a_dataset_that_was_never_a_file():
    dataset = native(RGB, "RGB", PixelData=np.moveaxis(RGB, 2, 0).tobytes(), PlanarConfiguration=1)
    del dataset.file_meta
    assert np.array_equal(undula.pydicom.compress(dataset, uid.HTJ2KLosslessRPCL).pixel_array, RGB)
    instance = dataset.SOPInstanceUID
    undula.pydicom.compress(dataset, quality=50)
    assert (dataset.file_meta.TransferSyntaxUID, dataset.LossyImageCompression) == (uid.HTJ2K, "01")
    assert dataset.SOPInstanceUID != instance and not np.array_equal(dataset.pixel_array, RGB)
    overlay = native(noise(8, 8, dtype=np.uint16), BitsStored=12, HighBit=11)
    with pytest.raises(undula.Error, match="Bits Stored"):
        undula.pydicom.compress(overlay)
    assert overlay.PixelData == noise(8, 8, dtype=np.uint16).tobytes()
