import math

import numpy as np
import pytest

import undula


def picture(*shape, bits=8):
    rows, columns = np.indices(shape[:2])
    waves = (0.5 + 0.3 * np.sin(rows / 5) * np.cos(columns / 7)).reshape(shape[:2] + (1,) * (len(shape) - 2))
    values = (waves + 0.1 * np.random.default_rng(1).random(shape)) * 2**bits
    return values.astype(np.uint8 if bits == 8 else np.uint16)


def psnr(a, b, peak=255):
    return 10 * math.log10(peak**2 / np.mean((a.astype(float) - b) ** 2))


def test_arrays_and_files_in_any_layout():
    a = picture(60, 70, 3)
    file = undula.encode(a, quality=60)
    b = undula.decode(file)
    found = undula.compare(a, file, map=True)
    errors = abs(a.astype(int) - b).max(axis=2)
    assert np.array_equal(found.pop("map"), errors)
    assert found["psnr"] == pytest.approx(psnr(a, b)) and found["peak_error"] == errors.max()
    assert found["frames"] == [{name: found[name] for name in ("psnr", "peak_error", "ssim")}]
    assert undula.compare(np.asfortranarray(a), b[::-1].copy()[::-1]) == found
    assert undula.compare(a.transpose(2, 0, 1), b.transpose(2, 0, 1), planar=True) == found
    same = undula.compare(a, a, metrics="ciede2000,moments")
    assert same["ciede2000"] == math.inf and same["moments"]["ref2nd"] == same["moments"]["dis2nd"]


def test_volumes_have_motion_and_lists_have_none(device):
    a = picture(40, 50, 3, bits=12).transpose(2, 0, 1)
    files = undula.encode_batch(a, bits=12, quality=70)
    b = undula.decode_batch(files, stack=True)
    volume = undula.compare(a, b, metrics=["psnr", "motion"], bits=12, device=device)
    assert [frame["psnr"] for frame in volume["frames"]] == pytest.approx(
        [psnr(x, y, 4095) for x, y in zip(a, b, strict=True)]
    )
    batch = undula.compare(a, files, metrics=["psnr", "motion"], device=device)
    assert batch["psnr"] == pytest.approx(volume["psnr"], abs=0.01) and batch["motion"] == 0 < volume["motion"]
    assert len(undula.compare(a, b, metrics=["psnr"], stack=False)["frames"]) == 1


def test_clips(tmp_path):
    frames = picture(2, 24 * 16 * 3 // 2)
    a, b = (
        b"YUV4MPEG2 W24 H16\n" + b"".join(b"FRAME\n" + frame.tobytes() for frame in all) for all in (frames, frames ^ 2)
    )
    (tmp_path / "a.y4m").write_bytes(a)
    found = undula.compare(tmp_path / "a.y4m", b)
    assert len(found["frames"]) == 2 and found["psnr_y"] == pytest.approx(10 * math.log10(255**2 / 4))


def test_errors_say_what_is_wrong():
    a = picture(30, 40)
    for other, options, words in [
        (a.T, {}, "40x30 grey .* 30x40 grey"),
        (a.astype(np.uint16), {}, "u8.*u16"),
        (a, {"metrics": ["ms_ssim"]}, "176x176"),
        (a, {"metrics": ["vmaf"], "model": "missing.json"}, "missing.json"),
        (b"junk", {}, "not a JPEG 2000"),
    ]:
        with pytest.raises(undula.Error, match=words):
            undula.compare(a, other, **options)
    with pytest.raises(ValueError, match="unknown metric"):
        undula.compare(a, a, metrics=["sharpness"])
    with pytest.raises(undula.Error, match="item 1"):
        undula.compare([a, a], [a, a.T])
    found = undula.compare([a, a], [a.T, a], errors="return")
    assert isinstance(found["frames"][0], undula.Error) and found["psnr"] == 60


def test_a_target_is_met():
    a = picture(64, 64, 3)
    for file in undula.encode(a, target="psnr=36"), undula.transcode(undula.encode(a), target=("psnr", 36)):
        assert 36 <= undula.compare(a, file)["psnr"] < 36.1
    with pytest.raises(undula.Error, match="cannot be reached"):
        undula.encode(a, target="psnr=70")
    with pytest.raises(ValueError, match="one kind of loss"):
        undula.encode(a, target="psnr=36", quality=80)


@pytest.mark.skipif("cuda:0" not in undula.devices(), reason="needs a CUDA device")
def test_arrays_on_a_gpu_are_measured_and_encoded_there():
    torch = pytest.importorskip("torch")
    a = np.stack([picture(181, 203, 3), picture(181, 203, 3)[::-1]])
    resident = torch.from_numpy(a).cuda()
    files = undula.encode_batch(resident, target="ms_ssim=0.99", device="cuda")
    decoded = undula.decode_batch(files, stack=True, device="cuda")
    metrics = "psnr,ssim,ms_ssim,psnr_hvs,ciede2000,vif,adm,motion"
    found = undula.compare(resident, decoded, metrics=metrics, map=True)
    expected = undula.compare(a, torch.from_dlpack(decoded).cpu().numpy(), metrics=metrics, map=True)
    assert np.array_equal(found["map"], expected["map"])
    for ours, theirs in zip(found["frames"], expected["frames"], strict=True):
        assert ours == pytest.approx(theirs, rel=5e-5, abs=5e-5) and 0.99 <= ours["ms_ssim"] < 0.9905
    assert undula.compare(resident[1, 5:, 3::2], a[1, 5:, 3::2])["peak_error"] == 0
    assert undula.compare(resident, files)["psnr"] == found["psnr"]
