import io

import numpy as np
import pytest

import undula


@pytest.fixture
def volume():
    z, y, x = np.indices((21, 33, 47))
    return (900 * np.sin(x / 7 + z / 9) * np.cos(y / 5) + (x * y + z) % 3).astype(np.int16)


def test_a_volume_returns_exactly(volume, device):
    data = undula.encode_volume(volume, device=device)
    assert data == undula.encode_volume(np.asfortranarray(volume)) == undula.encode_volume(list(volume))
    decoded = undula.decode(data, device=device)
    assert decoded.dtype == volume.dtype and np.array_equal(decoded, volume) and undula.verify(data) == []


def test_slices_region_reduce_and_out(volume, device):
    data = undula.encode_volume(volume)
    for slices in [(14, 19), range(14, 19), slice(-7, -2)]:
        part = undula.decode(io.BytesIO(data), slices=slices, region=(3, 5, 20, 9), device=device)
        assert np.array_equal(part, volume[14:19, 5:14, 3:23])
    out = np.empty((21, 17, 24), np.int16)
    assert undula.decode(data, reduce=1, out=out, device=device) is out
    assert np.array_equal(out, undula.decode_batch(undula.encode_batch(volume), reduce=1, stack=True))


def test_info_gives_the_geometry(volume):
    positions = [[1.0, 2.0, 3.0 * z] for z in range(21)]
    orientation = [[1, 0, 0], [0, 1, 0]]
    data = undula.encode_volume(
        volume, bits=12, spacing=(0.5, 0.5, 3), orientation=orientation, positions=positions, rescale=(1, -1024)
    )
    info = undula.info(data)
    assert (info["shape"], info["dtype"], info["bits"], info["slabs"]) == (volume.shape, np.int16, 12, 2)
    assert (info["spacing"], info["orientation"], info["positions"]) == ([0.5, 0.5, 3], orientation, positions)
    assert info["rescale"] == [[1, -1024]] * 21 and info["reversible"]


def test_loss_is_only_what_was_asked_for(volume):
    data = undula.encode_volume(volume, rate=1.5)
    assert len(data) <= 1.5 * volume.size / 8 and not undula.info(data)["reversible"]
    assert 0 < np.abs(undula.decode(data) - volume).max() < 40


def test_bad_input(volume):
    data = undula.encode_volume(volume)
    with pytest.raises(TypeError, match="integers"):
        undula.encode_volume(volume / 2)
    with pytest.raises(ValueError, match="slices, height, width"):
        undula.encode_volume(volume[0])
    with pytest.raises(undula.Error, match="differ"):
        undula.encode_volume([volume[0], volume[1, 1:]])
    with pytest.raises(ValueError, match="step"):
        undula.decode(data, slices=range(0, 4, 2))
    with pytest.raises(undula.Error, match=r"0\.\.21"):
        undula.decode(data, slices=(20, 22))
    with pytest.raises(undula.Error, match="slab 1"):
        undula.decode(data[:-1])
    with pytest.warns(undula.Warning, match="slab 1"):
        assert np.array_equal(undula.decode(data[:-1], partial=True)[:16], volume[:16])
