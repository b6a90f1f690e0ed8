import json
import subprocess
import sys
import tomllib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import zarr
from makers import noise

import undula

ROOT = Path(__file__).resolve().parents[2]


def stored(data, chunks=None, quality=None, **options):
    store, codec = {}, undula.zarr.Codec(quality)
    zarr.create_array(store, data=data, chunks=chunks or data.shape, serializer=codec, compressors=None, **options)
    return store


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">i2", "u4", "i4", "u8", ">i8"])
@pytest.mark.parametrize("bits", [7, None])
def test_every_integer_comes_back(dtype, bits):
    data = noise(5, 21, 18, dtype=dtype, bits=bits).astype(dtype)
    assert np.array_equal(zarr.open_array(stored(data, (2, 16, 16), fill_value=1))[...], data)


@pytest.mark.parametrize("shape", [(), (3000,), (9, 1), (9, 8, 3), (9, 8, 2), (3, 70, 65), (2, 1, 3, 9, 8, 4)])
def test_any_number_of_dimensions(shape):
    for data in (noise(*shape) | 1, noise(*shape) > 9, np.asarray(noise(*shape, dtype=np.int64), order="F")):
        assert np.array_equal(zarr.open_array(stored(np.asarray(data)))[...], data)


def test_shards_and_loss():
    data = noise(64, 64, 3)
    assert np.array_equal(zarr.open_array(stored(data, (16, 16, 3), shards=(32, 64, 3)))[5:50], data[5:50])
    array = zarr.open_array(stored(data, quality=90))
    assert array.serializer == undula.zarr.Codec(90) and 0 < np.abs(array[...].astype(int) - data).mean() < 10
    with pytest.raises(TypeError, match="integers"):
        stored(data / 2)


def pinned():
    """What tests/zarr holds."""
    ramp = np.arange(2 * 6 * 5).reshape(2, 6, 5)
    return {
        "planes": (ramp * 60 - 2000).astype("i2"),
        "colour": ramp.reshape(4, 5, 3).astype("u1"),
        "narrow": ramp.ravel().astype("u4") * 1000,
        "words": (ramp[0] - 9) * 3**30,
        "mask": ramp % 3 == 0,
    }


@pytest.mark.parametrize(("name", "data"), pinned().items())
def test_the_format_stays(name, data):
    np.testing.assert_array_equal(zarr.open_array(ROOT / "tests/zarr" / name, mode="r")[...], data, strict=True)
    store = stored(data)
    assert json.loads(store.pop("zarr.json").to_bytes())["codecs"] == [{"name": "undula.jpeg2000", "configuration": {}}]
    # Another decoder reads both the old chunk and a new one by the documented rule.
    ((key, chunk),) = store.items()
    for codestream in (chunk.to_bytes(), (ROOT / "tests/zarr" / name / key).read_bytes()):
        samples = imagecodecs.jpeg2k_decode(codestream, planar=False).ravel()
        assert np.array_equal(samples.view(data.dtype) if name == "words" else samples, data.ravel())


def test_a_foreign_chunk_or_configuration_is_an_error():
    store = stored(noise(8, 8))
    for other in (noise(8, 9), noise(8, 8, dtype=np.int16)):
        store["c/0/0"] = stored(other)["c/0/0"]
        with pytest.raises(ValueError, match="not a codestream of uint8"):
            zarr.open_array(store)[...]
    with pytest.raises(ValueError, match="does not know"):
        undula.zarr.Codec.from_dict({"name": "undula.jpeg2000", "configuration": {"newer": 1}})


def test_the_entry_point_opens_a_store_without_an_import(tmp_path):
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    ((name, value),) = points.pop("zarr.codecs").items()
    # As installing the wheel would record it.
    (tmp_path / "undula-0.dist-info").mkdir()
    (tmp_path / "undula-0.dist-info/METADATA").write_text("Name: undula\nVersion: 0\n")
    (tmp_path / "undula-0.dist-info/entry_points.txt").write_text(f"[zarr.codecs]\n{name} = {value}\n")
    code = "import sys, zarr; print(zarr.open_array(sys.argv[1], mode='r')[1, 5, 4])"
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, sys.argv[2]); {code}"]
    assert subprocess.check_output([*command, ROOT / "tests/zarr/planes", tmp_path]).strip() == b"1540"
    assert not points
