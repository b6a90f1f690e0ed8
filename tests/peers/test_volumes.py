"""Volumes through the command, beside nibabel, tifffile and NumPy."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

# Oblique, and left-handed.
AFFINE = np.array([[-0.3, 0.6, 0, 90], [-0.4, -0.45, 0, 120.5], [0, 0, -2.5, -30], [0, 0, 0, 1]])


@pytest.fixture
def volume(draw):
    return np.stack([np.roll(draw((37, 41), 12, signed=True), z, axis=1) for z in range(19)])


def save_nifti(name, volume, form="sform", order="<"):
    image = nibabel.Nifti1Image(volume.T, None, nibabel.Nifti1Header(endianness=order), dtype=volume.dtype)
    getattr(image, f"set_{form}")(AFFINE, code=1)
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, name)


@pytest.mark.parametrize(("name", "form", "order"), [("a.nii", "sform", "<"), ("a.nii.gz", "qform", ">")])
@pytest.mark.parametrize("middle", ["b.jpvol", "b.tif"])
def test_nifti_keeps_its_place_and_its_values(run, volume, name, form, order, middle):
    save_nifti(name, volume, form, order)
    run(f"undula encode {name} -o {middle}")
    run(f"undula decode {middle} -o c.nii.gz")
    after = nibabel.load("c.nii.gz")
    assert np.allclose(after.affine, AFFINE, atol=1e-4) and after.get_data_dtype() == np.int16
    assert np.array_equal(after.get_fdata().T, volume * 0.5 - 1024)
    # DICOM's axes point the other way along x and y.
    assert np.allclose(json.loads(run(f"undula info {middle} --json").stdout)["positions"][0], [-90, -120.5, -30])

    run(f"undula decode {middle} -o d.nii --slices 3..18 --region 5,7,20,10")
    part, expected = nibabel.load("d.nii"), after.slicer[5:25, 7:17, 3:18]
    assert np.allclose(part.affine, expected.affine, atol=1e-4)
    assert np.array_equal(part.get_fdata(), expected.get_fdata())


def test_a_rescale_for_each_slice_reaches_nifti_as_floats(run, volume):
    slopes = 1 + np.arange(19) / 8
    text = "undula_rescale=" + " ".join(f"{slope} 2" for slope in slopes)
    tifffile.imwrite("a.tif", volume, description=text, metadata=None)
    run("undula transcode a.tif -o b.jpvol")
    run("undula decode b.jpvol -o c.nii")
    assert np.array_equal(nibabel.load("c.nii").get_fdata().T, volume * slopes[:, None, None] + 2)
    assert "rescale" in run("undula decode b.jpvol -o c.npy").stderr


@pytest.mark.parametrize("options", [{}, {"compression": "lzw", "predictor": True}, {"byteorder": ">"}])
def test_imagej_stacks_keep_their_spacing(run, volume, options):
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 3.0}
    tifffile.imwrite("a.tif", volume, imagej=True, resolution=(2, 4), metadata=metadata, **options)
    run("undula encode a.tif -o b.jpvol")
    assert np.allclose(json.loads(run("undula info b.jpvol --json").stdout)["spacing"], [0.0005, 0.00025, 0.003])
    for line in ["decode b.jpvol", "transcode b.jpvol", "encode a.tif --coder classic"]:
        run(f"undula {line} -o c.tif --force")
        with tifffile.TiffFile("c.tif") as tiff:
            assert np.array_equal(tiff.asarray(), volume) and tiff.imagej_metadata["spacing"] == pytest.approx(0.003)
            assert tiff.pages[0].resolution == pytest.approx((2000, 4000))


@pytest.mark.parametrize("change", [np.asarray, np.asfortranarray, lambda a: a.astype(">i2"), lambda a: a.astype("i8")])
@pytest.mark.parametrize("channels", [False, True])
def test_arrays_of_any_order(run, volume, change, channels):
    array = np.stack([volume, -volume // 2, volume // 3], axis=-1) if channels else volume
    np.save("a.npy", change(array))
    run("undula encode a.npy -o b.jpvol")
    assert np.array_equal(run.samples("b.jpvol"), array)


def test_refusals_name_the_way_out(run, volume):
    np.save("floats.npy", volume / 2)
    nibabel.save(nibabel.Nifti1Image(volume.astype("f4"), AFFINE), "floats.nii")
    nibabel.save(nibabel.Nifti1Image(np.stack([volume] * 2, axis=-1), AFFINE), "series.nii")
    save_nifti("a.nii", volume)
    run("undula encode a.nii -o a.jpvol")
    run.refuses("undula encode floats.npy -o b.jpvol", "integers")
    run.refuses("undula encode floats.nii -o b.jpvol", "integers")
    run.refuses("undula encode series.nii -o b.jpvol", "series of volumes")
    run.refuses("undula encode a.nii -o b.jpvol --coder classic", "HT")
    run.refuses("undula encode a.nii -o b.jpvol --bits 8", "8 bits")
    run.refuses("undula encode a.nii -o a.jpvol", "--force")
    run.refuses("undula encode a.nii -o b.jph", "a volume", ".jpvol")
    run.refuses("undula transcode a.jpvol -o b.jph", "a volume")
    run.refuses("undula decode a.jpvol -o b.png", "19 slices", "--slices")
    run.refuses("undula decode a.jpvol -o b.png --slices 2..3", "signed")
    run.refuses("undula decode a.jpvol -o b.npy --slices 2..20", "0..19")
    assert run.run("undula decode a.jpvol -o b.npy --slices 3..3").returncode == 2


def test_slices_and_pictures_turn_into_each_other(run, draw):
    stack = np.stack([draw((20, 30, 3))[::step] for step in (1, -1)])
    tifffile.imwrite("a.tif", stack, photometric="rgb")
    run("undula encode a.tif -o b.jpvol")
    run("undula decode b.jpvol -o c.png --slices 1..2")
    assert np.array_equal(Image.open("c.png"), stack[1])
    np.save("d.npy", stack[0, ..., 0])
    run("undula encode d.npy -o d.jph")
    run("undula decode d.jph -o d.nii")
    assert np.array_equal(nibabel.load("d.nii").get_fdata().T, stack[:1, ..., 0])


def test_folders_and_damage(run, volume):
    Path("in").mkdir()
    save_nifti("in/a.nii.gz", volume)
    np.save("in/b.npy", volume)
    run("undula encode in -o out --format jpvol")
    Path("out/b.jpvol").write_bytes(Path("out/b.jpvol").read_bytes()[:-1] + b"\0")
    result = run.run("undula verify out")
    assert (result.returncode, result.stdout) == (1, "out/a.jpvol: ok\n") and "slab 1 (slices 16..19)" in result.stderr
    assert "slab 1" in run("undula decode out/b.jpvol -o b.npy --partial").stderr
    assert np.array_equal(np.load("b.npy")[:16], volume[:16]) and not np.load("b.npy")[16:].any()


def test_no_jpeg_2000_reader_takes_it_for_a_picture(run, volume):
    np.save("a.npy", volume)
    run("undula encode a.npy -o a.jpvol")
    Path("a.jpvol").rename("a.jp2")
    assert run.run("opj_decompress -i a.jp2 -o b.pgx").returncode != 0
    assert run.run("ojph_expand -i a.jp2 -o b.pgm").returncode != 0
    with pytest.raises((OSError, SyntaxError)):
        Image.open("a.jp2").load()


@pytest.mark.parametrize("name", ["ct_body_20.tif", "mr_head_t1_48.tif"])
def test_real_stacks(run, data, name):
    expected = tifffile.imread(data / "bench" / name)
    run(f"undula transcode {data / 'bench' / name} -o fast.tif")
    assert np.array_equal(tifffile.imread("fast.tif"), expected) and np.array_equal(run.samples("fast.tif"), expected)
