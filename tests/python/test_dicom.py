import io

import numpy as np
import pytest

import undula

pydicom = pytest.importorskip("pydicom")


@pytest.fixture
def ct():
    return pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm"))


def saved(data):
    file = io.BytesIO()
    data.save_as(file)
    return file.getvalue()


def test_a_file_of_one_frame_is_a_picture_in_every_syntax(ct, device):
    for syntax in (None, "htj2k-rpcl", "j2k", "uncompressed"):
        file = undula.transcode(saved(ct), syntax=syntax, device=device)
        assert np.array_equal(undula.decode(io.BytesIO(file), device=device), ct.pixel_array)
        assert undula.verify(file) == []
    facts = undula.info(file)
    assert (facts["shape"], facts["dtype"], facts["rescale"]) == ((128, 128), np.int16, [[1, -1024]])
    assert (facts["dicom"]["transfer_syntax"], facts["dicom"]["modality"]) == ("1.2.840.10008.1.2.1", "CT")


def test_a_folder_is_a_volume(ct, tmp_path, device):
    volume = np.stack([ct.pixel_array + index for index in range(4)])
    for index, image in enumerate(volume):
        ct.PixelData, ct.ImagePositionPatient = image.tobytes(), [0, 0, 2 * index]
        (tmp_path / str(index * 7 % 10)).write_bytes(undula.transcode(saved(ct)))
    assert np.array_equal(undula.decode(tmp_path, device=device), volume)
    assert np.array_equal(undula.decode(tmp_path, slices=(1, 3), region=(8, 4, 16, 32)), volume[1:3, 4:36, 8:24])
    assert undula.decode(tmp_path, reduce=1).shape == (4, 64, 64)
    ct.SeriesInstanceUID, ct.SeriesNumber = "2.25.9", 9
    ct.save_as(tmp_path / "other")
    with pytest.raises(undula.Error, match="2 series"):
        undula.decode(tmp_path)
    assert undula.decode(tmp_path, series="9").shape == undula.info(tmp_path, series="2.25.9")["shape"] == (1, 128, 128)


def test_a_batch_may_mix_dicom_with_pictures(ct, read):
    first, picture, bad, last = undula.transcode_batch(
        [saved(ct), read("rgb.jhc"), saved(ct)[:5000], saved(ct)], errors="return"
    )
    assert (first[128:132], picture[4:8], bad.kind, last) == (b"DICM", b"jP  ", "truncated", first)
    with pytest.raises(ValueError, match="allow loss"):
        undula.transcode(saved(ct), syntax="htj2k-lossless", quality=80)


def test_decode_batch_takes_dicom_as_decode_does(ct, read, tmp_path, device):
    image, plain = ct.pixel_array, saved(ct)
    (tmp_path / "ht").write_bytes(undula.transcode(plain))
    ct.compress(pydicom.uid.RLELossless)
    sources = [plain, tmp_path / "ht", undula.encode(image), io.BytesIO(saved(ct))]
    assert np.array_equal(undula.decode_batch(sources, stack=True, device=device), [image] * 4)
    out, regions = np.zeros((4, 8, 16), np.int16), [(x, 5, 16, 8) for x in range(4)]
    assert undula.decode_batch(sources, region=regions, out=out, device=device) is out
    assert np.array_equal(out, [image[5:13, x : x + 16] for x in range(4)])
    frames = pydicom.data.get_testdata_file("SC_rgb_rle_2frame.dcm")
    mixed = [frames, plain[:5000], read("rgb.jhc"), tmp_path, b"nothing"]
    results = undula.decode_batch(mixed, errors="return", device=device)
    assert all(np.array_equal(results[index], undula.decode(mixed[index])) for index in (0, 2, 3))
    assert (results[1].kind, results[4].kind) == ("truncated", "not_jpeg2000") and "item 1" in str(results[1])
    with pytest.raises(undula.Error, match=r"item 0: .*only JPEG 2000 can be reduced"):
        undula.decode_batch(sources, reduce=1)
