"""The cases of comparison.py that are whole processes, from file to file and without loss."""

import resource
import subprocess
from functools import partial
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
from comparison_calls import SCRATCH, Case, Cases, Side, picture
from peers import Array

import undula

FOLDER = Path(SCRATCH.name)
SIDES = {"8000x8000": 8_000, "30000x30000": 30_000}
ENCODERS = {"ht": ("ojph_compress", "-reversible", "true"), "classic": ("opj_compress",)}


class Command:
    """Its first run is under GNU time, since a child of this process would inherit its peak memory."""

    def __init__(self, output: Path, *words: str | Path) -> None:
        self.output, self.words, self.peak = output, [*words, "-o", output], 0

    @staticmethod
    def clock() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def __call__(self) -> Path:
        self.output.unlink(missing_ok=True)
        run = subprocess.run(self.words if self.peak else ["time", "-f", "%M", *self.words], capture_output=True)
        if run.returncode or not self.output.exists():
            raise RuntimeError(run.stderr.decode())
        self.peak = self.peak or 1024 * int(run.stderr.split()[-1])
        return self.output


def pixels(name: str) -> tuple[Array, int]:
    if name not in SIDES:
        return np.asarray(picture(name)[0]), picture(name)[1]
    grey = np.asarray(picture("large")[0])[..., 1]
    return np.pad(grey, [(0, SIDES[name] - side) for side in grey.shape], "symmetric"), 8


def write(path: Path, image: Array, bits: int) -> Path:
    if path.suffix in (".png", ".tif"):
        imagecodecs.imwrite(path, image)
        return path
    with path.open("wb") as file:
        file.write(f"P{3 + image.ndim}\n{image.shape[1]} {image.shape[0]}\n{(1 << bits) - 1}\n".encode())
        image.astype(image.dtype.newbyteorder(">"), copy=False).tofile(file)
    return path


def holds(path: Path, image: Array) -> bool:
    if path.suffix in (".pgm", ".ppm"):
        samples = np.memmap(path, image.dtype.newbyteorder(">"), "r", path.stat().st_size - image.nbytes, image.shape)
        return np.array_equal(samples, image)
    return np.array_equal(undula.decode(path) if path.suffix == ".j2c" else imagecodecs.imread(path), image)


def case(coder: str, direction: str, name: str, suffix: str) -> Case:
    """Where OpenJPH has no PNG, OpenJPEG still decodes HT."""
    image, bits = pixels(name)
    plain = "ppm" if image.ndim == 3 else "pgm"
    suffix = plain if suffix == "pnm" else suffix
    source = write(FOLDER / f"in.{suffix if direction == 'encode' else plain}", image, bits)
    theirs = Command(FOLDER / "theirs.j2c", *ENCODERS[coder], "-i", source)
    peers: dict[str, Side] = {ENCODERS[coder][0]: theirs}
    ours = Command(FOLDER / "ours.j2c", "undula", "encode", source, "--coder", coder, "--threads", "1")
    if direction == "decode":
        source, peer = theirs(), "ojph_expand" if coder == "ht" and suffix != "png" else "opj_decompress"
        peers = {peer: Command(FOLDER / f"theirs.{suffix}", peer, "-i", source)}
        ours = Command(FOLDER / f"ours.{suffix}", "undula", "decode", source, "--threads", "1")
    return Case(ours, peers, lambda *outputs: all(holds(path, image) for path in outputs))


def commands(huge: bool) -> Cases:
    inputs = [(name, "pnm") for name in ("64x64", "photo", "14 bits", "large")] + [("photo", "tif"), ("photo", "png")]
    for coder, direction in product(ENCODERS, ("decode", "encode")):
        sizes = ["8000x8000"] * (coder == "ht") + ["30000x30000"] * huge
        for name, suffix in inputs + [(size, "pnm") for size in sizes]:
            if (coder, direction, suffix) != ("ht", "encode", "png"):
                yield f"commands/{coder} {direction}/{name} {suffix}", partial(case, coder, direction, name, suffix)
