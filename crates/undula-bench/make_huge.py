#!/usr/bin/env python3
"""Makes a codestream of 30,000 × 30,000 pixels with TLM and PLT, by repeating the tiles of a small one.

    make_huge.py IMAGE.ppm OUT.j2k

It encodes the top left 1,328 × 1,328 pixels of a binary PPM image of 8 bits, and needs opj_compress on the PATH.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

SIDE, TILE = 30_000, 1024
SMALL, COUNT = TILE + SIDE % TILE, -(-SIDE // TILE)
SOT, TLM, EOC = b"\xff\x90\x00\x0a", b"\xff\x55", b"\xff\xd9"


def encode_corner(image: Path) -> bytes:
    """Its four tiles have the sizes of the inner, right, bottom and last tiles of the huge image."""
    _, size, _, pixels = image.read_bytes().split(b"\n", 3)
    stride = 3 * int(size.split()[0])
    rows = b"".join(pixels[y * stride : y * stride + 3 * SMALL] for y in range(SMALL))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in.ppm").write_bytes(f"P6\n{SMALL} {SMALL}\n255\n".encode() + rows)
        command = f"opj_compress -i in.ppm -o out.j2k -t {TILE},{TILE} -c [256,256] -p RPCL -PLT"
        subprocess.run(command.split(), cwd=scratch, check=True, capture_output=True)
        return Path(scratch, "out.j2k").read_bytes()


def main(image: Path, out: Path) -> None:
    small = encode_corner(image)
    at = small.index(SOT)
    header, parts = small[:8] + SIDE.to_bytes(4) * 2 + small[16:at], []
    while small[at:] != EOC:
        parts.append(small[at : at + int.from_bytes(small[at + 6 : at + 10])])
        at += len(parts[-1])
    tiles = [parts[2 * (row == COUNT - 1) + (column == COUNT - 1)] for row in range(COUNT) for column in range(COUNT)]
    lengths = b"".join(index.to_bytes(2) + len(part).to_bytes(4) for index, part in enumerate(tiles))
    with out.open("wb") as file:
        file.write(header + TLM + (4 + len(lengths)).to_bytes(2) + b"\x00\x60" + lengths)
        file.writelines(SOT + index.to_bytes(2) + part[6:] for index, part in enumerate(tiles))
        file.write(EOC)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
