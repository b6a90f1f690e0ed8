"""Small DICOM and volume files that state enormous sizes are refused at once, under a cap on memory."""

import gzip
import resource
import struct
import subprocess
import sys
import zlib

import pytest
from conftest import COMMAND

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
ITEM, SEQUENCE_END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0\0\0\0\0"


def element(group, number, vr, value, length=None):
    form = "<HH2s2xI" if vr in (b"OB", b"SQ") else "<HH2sH"
    return struct.pack(form, group, number, vr, len(value) if length is None else length) + value


def meta(syntax):
    uid = b"1.2.840.10008.1.2" + syntax
    return element(2, 1, b"OB", b"\0\1") + element(2, 0x10, b"UI", uid + b"\0" * (len(uid) % 2))


def image(side, frames):
    shorts = [(0x10, side), (0x11, side), (0x100, 16), (0x103, 0)]
    texts = element(0x28, 4, b"CS", b"MONOCHROME2 ") + element(0x28, 8, b"IS", b"%10d" % frames)
    return texts + b"".join(element(0x28, number, b"US", struct.pack("<H", value)) for number, value in shorts)


def encapsulated(syntax, side, frame, frames=1, table=b""):
    items = b"".join(ITEM + struct.pack("<I", len(part)) + part for part in (table, frame))
    return meta(syntax) + image(side, frames) + element(0x7FE0, 0x10, b"OB", items + SEQUENCE_END, 2**32 - 1)


def jpeg(marker, side, tables, scan):
    frame = b"\xff\xd8\xff" + struct.pack(">BHBHH4B", marker, 11, 8, side, side, 1, 1, 0x11, 0)
    return frame + tables + b"\xff\xda\0\x08\1\1\0" + scan + b"\0\0\0\0\xff\xd9"


def nifti(side, offset=352):
    header = bytearray(352)
    struct.pack_into("<i36x8h14x2h34xf", header, 0, 348, 3, side, side, side, 1, 1, 1, 1, 4, 16, offset)
    header[344:347] = b"n+1"
    return bytes(header)


def npy(text, length=None):
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(text) if length is None else length) + text


def tiff(changes):
    """Each tag has a count and a value."""
    tags = {256: (1, 8), 257: (1, 8), 258: (1, 8), 259: (1, 8), 262: (1, 1), 273: (1, 8), 279: (1, 8)} | changes
    entries = [struct.pack("<HHII", tag, 4, *entry) for tag, entry in sorted(tags.items()) if entry]
    return b"II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)


def jpvol(side, slices, channels=1):
    def box(kind, content):
        return struct.pack(">I4s", 8 + len(content), kind) + content

    start = box(b"jP  ", b"\r\n\x87\n") + box(b"ftyp", b"jpvl\0\0\0\0jpvl")
    head = start + box(b"vhdr", struct.pack(">H3IHBB", 1, side, side, slices, channels, 15, 1))
    head = (head + box(b"vidx", struct.pack(">QQI4x", 0, 2**62, 0)))[:-4]
    return head + struct.pack(">I", zlib.crc32(head))


HUFFMAN = b"\xff\xc4\0\x14\0\1" + bytes(16)
BOMBS = {
    "a value": meta(b".1") + element(9, 0x1000, b"OB", b"", 2**32 - 2),
    "native frames": meta(b".1") + image(65535, 2**31 - 1) + element(0x7FE0, 0x10, b"OB", b"ab"),
    "native rows": meta(b".1") + image(4000, 1) + element(0x7FE0, 0x10, b"OB", b"ab"),
    "compressed frames": encapsulated(b".5", 1, b"ab", frames=2**24),
    "offset table": encapsulated(b".5", 1, b"ab", table=b"\xfe\xff\xff\xff" * 4),
    "nesting": meta(b".1.99")
    + zlib.compress((element(8, 0x1140, b"SQ", b"", 2**32 - 1) + ITEM + b"\xff" * 4) * 900)[2:],
    "nifti": nifti(32767),
    "npy shape": npy(b"{'descr': '<u2', 'fortran_order': True, 'shape': (4000000000, 4000000000, 4000000000), }"),
    "npy header": npy(b"{", 2**32 - 1),
    "npy nesting": npy(b"(" * 180),
    "tiff values": tiff({273: (8_000_000, 8), 279: (8_000_000, 8)}),
    "tiff description": tiff({270: (2**32 - 1, 8)}),
    "tiff planes": tiff({257: (1, 2**32 - 1), 277: (1, 16000), 278: (1, 1), 284: (1, 2)}),
    "tiff tile": tiff({273: None, 279: None, 322: (1, 2**32 - 16), 323: (1, 16), 324: (1, 8), 325: (1, 8)}),
    "jpvol slices": jpvol(1, 2**32 - 1),
    "jpvol channels": jpvol(1, 1, 65535),
}
# Those of the smaller sides are within the limits.
for side in (65535, 12000, 3000):
    BOMBS |= {
        f"rle {side}": encapsulated(b".5", side, struct.pack("<3I", 2, 64, 66)),
        f"baseline {side}": encapsulated(b".4.50", side, jpeg(0xC0, side, b"", b"\0\x3f\0")),
        f"lossless {side}": encapsulated(b".4.70", side, jpeg(0xC3, side, HUFFMAN, b"\1\0\0")),
        f"jpeg-ls {side}": encapsulated(b".4.80", side, jpeg(0xF7, side, b"", b"\0\0\0")),
        f"nifti.gz {side}": gzip.compress(nifti(side // 20, 1e30)),
        f"tiff {side}": tiff({256: (1, side), 257: (1, side)}),
        f"jpvol {side}": jpvol(side, 2),
    }


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_states_too_much_is_refused(name, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    most = COMMAND.stat().st_size + 100_000_000
    (tmp_path / "in").write_bytes(BOMBS[name])
    lines = ["decode in -o out.npy --slices 0..1", "encode in -o out.jpvol", "transcode in -o out.dcm"]
    for line in lines:
        command = [COMMAND, *line.split(), "--device", "cpu", "--threads", "1"]
        result = subprocess.run(command, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
        assert result.returncode == 1 and "panic" not in result.stderr and "internal" not in result.stderr, (
            result.stderr
        )
        assert [path.name for path in tmp_path.iterdir()] == ["in"]
