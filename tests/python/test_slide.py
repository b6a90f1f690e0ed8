import io
import pickle
import struct

import numpy as np
import pytest

import undula

TILE = 32
PIXELS = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def svs(change=lambda tiles: tiles):
    """Two levels with classic tiles."""
    file, link = bytearray(b"II*\0\0\0\0\0"), 4
    for pixels in (PIXELS, PIXELS[::2, ::2]):
        height, width, _ = pixels.shape
        padded = np.pad(pixels, [(0, 0), (0, -width % TILE), (0, 0)])
        corners = [(y, x) for y in range(0, height, TILE) for x in range(0, width, TILE)]
        tiles = undula.encode_batch([padded[y : y + TILE, x : x + TILE] for y, x in corners], coder="classic")
        tiles = change(tiles) if pixels is PIXELS else tiles
        lengths = [len(tile) for tile in tiles]
        offsets = len(file) + np.cumsum([0, *lengths[:-1]])
        file += b"".join(tiles)
        start, count = len(file), len(tiles)
        file += struct.pack(f"<{2 * count}I", *offsets, *lengths)
        numbers = {256: width, 257: height, 258: 8, 259: 33005, 262: 2, 277: 3, 322: TILE, 323: TILE}
        entries = [(tag, 1, value) for tag, value in numbers.items()]
        entries += [(324, count, start), (325, count, start + 4 * count)]
        struct.pack_into("<I", file, link, len(file))
        file += struct.pack("<H", len(entries)) + b"".join(
            struct.pack("<HHII", tag, 4, *rest) for tag, *rest in entries
        )
        link = len(file)
        file += bytes(4)
    return bytes(file)


def test_decode_info_and_verify_take_a_slide(device):
    info = undula.info(svs())
    assert (info["container"], info["shape"], info["dtype"]) == ("TIFF", (64, 96, 3), np.uint8)
    assert np.array_equal(undula.decode(svs(), region=(20, 30, 50, 10), device=device), PIXELS[30:40, 20:70])
    assert np.array_equal(undula.decode(io.BytesIO(svs()), reduce=1, device=device), PIXELS[::2, ::2])
    assert undula.verify(svs(), device=device) == []
    with pytest.raises(undula.Error, match="only a reduction and a region"):
        undula.decode(svs(), raw=True)


def test_a_batch_of_patches(device):
    slide = pickle.loads(pickle.dumps(undula.Slide(svs())))
    assert slide.levels == [(64, 96, 3), (32, 48, 3)]
    assert np.array_equal(slide.read(level=1, device=device), PIXELS[::2, ::2])
    corners, levels = np.array([[0, 0], [25, 28], [90, 60], [30, 3]]), [0, 0, 0, 1]
    out = np.zeros((4, 10, 20, 3), np.uint8)
    assert slide.read_patches(corners, (20, 10), level=levels, device=device, out=out) is out
    for patch, (x, y), level in zip(out, corners, levels, strict=True):
        whole = np.pad(PIXELS[:: 2**level, :: 2**level], [(0, 20), (0, 20), (0, 0)], constant_values=255)
        assert np.array_equal(patch, whole[y : y + 10, x : x + 20])


def test_a_bad_patch_fails_alone():
    slide, corners = undula.Slide(svs(lambda tiles: [tiles[0][:200], *tiles[1:]])), [(40, 0), (0, 0), (96, 0)]
    good, damaged, outside = slide.read_patches(corners, 8, errors="return")
    assert np.array_equal(good, PIXELS[:8, 40:48]) and (damaged.kind, outside.kind) == ("truncated", "request")
    with pytest.raises(undula.Error, match="item 1: level 0, tile 0,0"):
        slide.read_patches(corners, 8)
    with pytest.raises(ValueError, match="cannot be -1"):
        slide.read_patches([(-1, 0)], 8)


def test_a_panic_fails_only_its_patch():
    class Panicking(io.BytesIO):
        at = None

        def read(self, size):
            if self.tell() == self.at:
                # PyO3 turns this back into a real panic.
                [panic] = [kind for kind in BaseException.__subclasses__() if kind.__name__ == "PanicException"]
                raise panic("on purpose")
            return super().read(size)

    slide, Panicking.at = undula.Slide(Panicking(svs())), 8  # Where the first tile lies.
    first, bad, last = slide.read_patches([(40, 0), (0, 0), (0, 40)], 8, errors="return")
    assert np.array_equal(first, PIXELS[:8, 40:48]) and np.array_equal(last, PIXELS[40:48, :8])
    assert bad.kind == "internal" and "item 1" in str(bad)


def test_transcoding_to_bytes_and_to_a_file(tmp_path):
    converted, path = undula.transcode(svs()), tmp_path / "new.svs"
    assert [level["codec"] for level in undula.Slide(converted).info["levels"]] == ["HTJ2K", "HTJ2K"]
    undula.Slide(svs()).transcode(path)
    assert path.read_bytes() == converted and np.array_equal(undula.decode(path), PIXELS)
    with pytest.raises(FileExistsError):
        undula.Slide(path).transcode(path)
    undula.Slide(path).transcode(path, force=True, quality=30)
    assert path.stat().st_size < len(converted)
    with pytest.raises(ValueError, match="svs"):
        undula.transcode(svs(), format="jph")
