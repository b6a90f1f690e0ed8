#!/usr/bin/env python3
"""Makes tests/jpeg from a synthetic image.

Needs NumPy, imagecodecs, and cjpeg and djpeg of libjpeg-turbo 3 on the PATH. A file NAME.jpg or NAME_VARIANT.jpg has
libjpeg-turbo's pixels in NAME.pnm. The type P0 is CMYK, with 0 for no ink.
"""

import subprocess
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np

FOLDER = Path(__file__).resolve().parent / "jpeg"
WIDTH, HEIGHT = 45, 37
OPTIONS = {
    "colour": "",
    "colour_restarts": "-restart 1B -optimize",
    "colour_scans": "-scans scans.txt",
    "colour_progressive": "-progressive",
    "colour_arithmetic": "-arithmetic",
    "colour_both": "-arithmetic -progressive -restart 2",
    "deep": "-precision 12",
    "deep_progressive": "-precision 12 -progressive",
    "grey": "-grayscale",
    "rgb": "-rgb",
    "mixed": "-sample 4x2,2x1,1x1 -scans scans.txt",
}


def draw(channels: int, bits: int) -> np.ndarray:
    y, x, c = np.indices((HEIGHT, WIDTH, channels))
    level = 0.5 + 0.45 * np.sin(0.11 * (c + 1) * x + 2 * np.sin(0.2 * y + c)) + 0.15 * np.sign(np.sin(0.3 * (x + y)))
    level += np.random.default_rng(0).normal(0, 0.05, level.shape) * (x < WIDTH / 2)
    return np.array(np.rint(level.clip(0, 1) * (2**bits - 1)), ">u2" if bits > 8 else "u1")


def pnm(kind: int, image: np.ndarray, bits: int) -> bytes:
    return f"P{kind}\n{WIDTH} {HEIGHT}\n{2**bits - 1}\n".encode() + image.tobytes()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "scans.txt").write_text("0; 2; 1;")

        def run(command: str, data: bytes) -> bytes:
            return subprocess.run(command.split(), input=data, cwd=scratch, check=True, capture_output=True).stdout

        for name, options in OPTIONS.items():
            bits = 12 if name.startswith("deep") else 8
            jpeg = run(f"cjpeg -quality 90 {options}", pnm(6, draw(3, bits), bits))
            (FOLDER / f"{name}.jpg").write_bytes(jpeg)
            (FOLDER / f"{name.split('_')[0]}.pnm").write_bytes(run("djpeg", jpeg))

    for name in ("cmyk", "ycck"):
        jpeg = imagecodecs.jpeg8_encode(255 - draw(4, 8), 90, colorspace="CMYK", outcolorspace=name.upper())
        (FOLDER / f"{name}.jpg").write_bytes(jpeg)
        (FOLDER / f"{name}.pnm").write_bytes(pnm(0, 255 - imagecodecs.jpeg8_decode(jpeg, outcolorspace="CMYK"), 8))


if __name__ == "__main__":
    main()
