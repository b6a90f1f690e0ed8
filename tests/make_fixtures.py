#!/usr/bin/env python3
"""Makes tests/fixtures and samples/ from synthetic images.

Needs NumPy, and opj_compress, opj_decompress and ojph_compress on the PATH. A lossless file is kept only if
OpenJPEG decodes it to the samples that went in. expected.tsv has the hash of those, and each component's mean.
"""

import hashlib
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
ORDERS = ["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"]
FIRST_DEPTH = 42  # the offset of Ssiz in a codestream
Pair = tuple[int, int]


@dataclass
class Recipe:
    coder: str
    size: Pair
    steps: list[Pair] = field(default_factory=lambda: [(1, 1)])
    bits: int = 8
    signed: bool = False
    lossy: bool = False
    origin: Pair = (0, 0)
    options: str = ""
    pattern: str = "waves"

    def shapes(self) -> Iterator[Pair]:
        for step in self.steps:
            width, height = (
                -(-(start + size) // by) + (-start // by)
                for start, size, by in zip(self.origin, self.size, step, strict=True)
            )
            yield height, width


def draw(recipe: Recipe, shape: Pair, rng: np.random.Generator) -> np.ndarray:
    y, x = np.indices(shape)
    if recipe.pattern == "checks":
        level = (x // 5 + y // 3) % 2.0
    elif recipe.pattern == "stairs":
        level = x // 50_000 / 11
    else:
        a, b, c = rng.uniform(0.02, 0.2, 3)
        level = 0.5 + 0.3 * np.sin(a * x + 2 * np.sin(b * y)) + 0.15 * np.sign(np.sin(c * (x + y)))
        level += rng.normal(0, 0.01, shape) * (x < shape[1] / 2)
    samples = np.rint(level.clip(0, 1) * (2**recipe.bits - 1))
    return np.array(samples - (recipe.signed << (recipe.bits - 1)), "<i4")


def run(command: str, scratch: Path) -> None:
    subprocess.run(command.split(), cwd=scratch, check=True, capture_output=True, timeout=60)


def encode(recipe: Recipe, planes: list[np.ndarray], scratch: Path) -> bytes:
    (width, height), (x, y), bits, count = recipe.size, recipe.origin, recipe.bits, len(planes)
    samples, size = np.concatenate([plane.ravel() for plane in planes]), -(-bits // 8)
    # ojph_compress misreads some signs. The sign only moves the level shift, so it is set afterwards.
    signed = bits == 24 if recipe.coder == "ht" else recipe.signed
    samples += (recipe.signed - signed) << (bits - 1)
    packed = samples.view("u1").reshape(-1, 4)[:, :size].tobytes()
    if "-colour_trans true" in recipe.options:
        pixels = samples.reshape(count, -1).T.astype(f">u{size}").tobytes()
        source, packed = "in.ppm", f"P6\n{width} {height}\n{2**bits - 1}\n".encode() + pixels
        command = f"ojph_compress -image_offset {{{x},{y}}} -reversible {str(not recipe.lossy).lower()}"
    elif recipe.coder == "ht":
        source = "in.raw" if bits > 16 else "in.yuv"
        steps = ",".join(f"{{{across},{down}}}" for across, down in recipe.steps)
        command = f"ojph_compress -dims {{{x + width},{y + height}}} -image_offset {{{x},{y}}} -num_comps {count}"
        command += f" -signed {str(signed).lower()} -bit_depth {bits} -downsamp {steps}"
        command += f" -reversible {str(not recipe.lossy).lower()}"
    else:
        source, steps = "in.rawl", ":".join(f"{across}x{down}" for across, down in recipe.steps)
        command = f"opj_compress -d {x},{y} -F {width},{height},{count},{bits},{'us'[recipe.signed]}@{steps}"
        command += " -I" if recipe.lossy else ""
        if bits > 16:
            source = "in.pgx"
            packed = f"PG LM {'+-'[recipe.signed]} {bits} {width} {height}\n".encode() + samples.tobytes()
    (scratch / source).write_bytes(packed)
    run(f"{command} {recipe.options} -i {source} -o out.j2c", scratch)
    stream = bytearray((scratch / "out.j2c").read_bytes())
    stream[FIRST_DEPTH : FIRST_DEPTH + 3 * count : 3] = [recipe.signed << 7 | bits - 1] * count
    (scratch / "out.j2c").write_bytes(stream)
    return bytes(stream)


def decode(recipe: Recipe, scratch: Path) -> Iterator[np.ndarray]:
    for component, shape in enumerate(recipe.shapes()):
        # Given all subsampled components at once, opj_decompress would take them for sYCC.
        alone = len(set(recipe.steps)) > 1
        run("opj_decompress -i out.j2c -o out.pgx" + f" -c {component}" * alone, scratch)
        data = (scratch / f"out_{0 if alone else component}.pgx").read_bytes().split(b"\n", 1)[1]
        size = 1 if recipe.bits <= 8 else 2 if recipe.bits <= 16 else 4
        yield np.frombuffer(data, f">{'ui'[recipe.signed]}{size}").astype("<i4").reshape(shape)


def make(name: str, recipe: Recipe, rng: np.random.Generator) -> str:
    """Writes one file, and returns its row of expected.tsv."""
    planes = [draw(recipe, shape, rng) for shape in recipe.shapes()]
    with tempfile.TemporaryDirectory() as scratch:
        stream = encode(recipe, planes, Path(scratch))
        decoded = list(decode(recipe, Path(scratch)))
    slack = 2**recipe.bits / 8 if recipe.lossy else 0
    if any(np.abs(ours - theirs).mean() > slack for ours, theirs in zip(planes, decoded, strict=True)):
        raise ValueError(f"{name} does not decode to its source")
    (FIXTURES / name).write_bytes(stream)
    digest = "-" if recipe.lossy else hashlib.sha256(b"".join(plane.tobytes() for plane in planes)).hexdigest()
    depths = ",".join([f"{'us'[recipe.signed]}{recipe.bits}"] * len(planes))
    means = ",".join(f"{plane.mean():.3f}" for plane in decoded)
    return f"{name}\t{depths}\t{digest}\t{means}\t{recipe.options or '-'}"


def random_recipe(index: int, rng: np.random.Generator) -> Recipe:
    def pick(least: int, most: int) -> int:
        return int(rng.integers(least, most + 1))

    coder, lossy = ("ht", "classic")[index % 2], index // 2 % 3 == 2
    steps = [[(1, 1)], [(1, 1)] * 3, [(1, 1), (2, 2), (2, 2)], [(1, 1)] * 4, [(1, 1), (2, 1), (3, 2)]][index // 2 % 5]
    steps = steps[:3] if coder == "ht" else steps  # ojph_compress reads no more
    bits = [24, 16, 20, 12, 1][index // 10] if len(steps) == 1 else [8, 8, 10, 5, 16][pick(0, 4)]
    signed = bits > 1 and pick(0, 2) == 0
    # opj_compress reads subsampled planes only if the steps divide the size.
    unit = 6 if coder == "classic" and len(set(steps)) > 1 else 1
    size = (unit * pick(12 // unit, 130 // unit), unit * pick(12 // unit, 90 // unit))
    origin = (pick(0, 70), pick(0, 70)) if pick(0, 3) else (0, 0)
    levels, order, mct = pick(1, 5), ORDERS[pick(0, 4)], len(steps) >= 3 and len(set(steps)) == 1 and pick(0, 3) > 0
    across = pick(2, 7)
    block = f"{2**across},{2 ** pick(2, min(7, 12 - across))}"
    tile, tile_origin = f"{pick(24, 80)},{pick(24, 80)}", ",".join(str(max(0, at - pick(0, 20))) for at in origin)
    tiled, precinct = pick(0, 1), f"{2 ** pick(4, 6)},{2 ** pick(4, 6)}" * pick(0, 1)
    if coder == "ht":
        options = f"-num_decomps {levels} -prog_order {order} -block_size {{{block}}}" + " -colour_trans true" * mct
        options += f" -tile_size {{{tile}}} -tile_offset {{{tile_origin}}}" * tiled
        options += f" -precincts {{{precinct}}}" * bool(precinct) + " -tlm_marker true" * pick(0, 1)
        options += f" -qstep {2.0 ** -min(bits - 1, 12)}" * lossy
    else:
        options = f"-n {levels + 1} -p {order} -b {block} -mct {int(mct)} -M {pick(0, 63) * pick(0, 1)}"
        options += f" -t {tile} -T {tile_origin}" * tiled
        options += f" -c {','.join([f'[{precinct}]'] * (levels + 1))}" * bool(precinct)
        options += "".join(flag * pick(0, 1) for flag in (" -SOP", " -EPH", " -PLT", " -TLM", " -TP R"))
        options += " -r 12,4" if lossy else " -r 20,6,1" * pick(0, 1)
    return Recipe(coder, size, steps, bits, signed, lossy, origin, options)


RGB, SMALL = [(1, 1)] * 3, (61, 47)
NAMED = {
    "grey.j2k": Recipe("classic", SMALL, options="-n 4"),
    "rgb.j2k": Recipe("classic", SMALL, RGB, options="-n 4 -r 20,6,1"),
    "rgb.jhc": Recipe("ht", SMALL, RGB, options="-num_decomps 3 -colour_trans true"),
    "three.jhc": Recipe("ht", SMALL, RGB, options="-num_decomps 3"),
    "four.j2k": Recipe("classic", SMALL, [(1, 1)] * 4, options="-n 4 -mct 0"),
    "five.j2k": Recipe("classic", (20, 12), [(1, 1)] * 5, options="-n 3 -mct 0"),
    "420.jhc": Recipe("ht", SMALL, [(1, 1), (2, 2), (2, 2)], options="-num_decomps 3"),
    "signed.j2k": Recipe("classic", SMALL, bits=16, signed=True, options="-n 4"),
    "deep.jhc": Recipe("ht", SMALL, bits=24),
    "12_bits.j2k": Recipe("classic", SMALL, bits=12, options="-n 4"),
    "14_bits.jhc": Recipe("ht", SMALL, bits=14),
    "15_bits.jhc": Recipe("ht", SMALL, RGB, bits=15, options="-colour_trans true"),
    "no_levels.j2k": Recipe("classic", SMALL, options="-n 1"),
    "no_levels.jhc": Recipe("ht", SMALL, options="-num_decomps 0"),
    "parts.j2k": Recipe("classic", SMALL, options="-n 3 -t 32,32 -TP R"),
    "indexed.j2k": Recipe("classic", (96, 96), options="-n 3 -t 48,48 -b 16,16 -c [32,32] -TLM -PLT"),
    "large.j2k": Recipe("classic", (512, 384), lossy=True, options="-n 3 -t 64,64 -b 16,16 -TLM -PLT -r 4"),
    "checks.j2k": Recipe("classic", SMALL, lossy=True, options="-n 4 -r 6", pattern="checks"),
    "checks.jhc": Recipe("ht", SMALL, options="-num_decomps 3", pattern="checks"),
    "broad.jhc": Recipe("ht", (2100, 9), options="-num_decomps 1 -block_size {1024,4}"),
    "broad_deep.jhc": Recipe("ht", (300, 40), bits=16, lossy=True, options="-num_decomps 1 -block_size {128,32}"),
    "tall.jhc": Recipe("ht", (7, 1100), options="-num_decomps 0 -block_size {4,1024}"),
    "one_row.j2k": Recipe("classic", (546_583, 1), bits=16, options="-n 1 -b 1024,4", pattern="stairs"),
}


def make_sample() -> None:
    """Two sets of ripples that cross, in a JPH file."""
    y, x = np.indices((256, 384))
    wave = sum(np.cos(np.hypot(x - a, y - b) / 4) for a, b in ((120, 110), (270, 150)))
    colours = np.dstack([30 + x / 3, 90 + y / 3, 210 - x / 8]) + 22 * np.asarray(wave)[..., None]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "in.ppm").write_bytes(b"P6\n384 256\n255\n" + colours.clip(0, 255).astype("u1").tobytes())
        run("ojph_compress -i in.ppm -o out.j2c -qstep 0.02", Path(scratch))
        stream = Path(scratch, "out.j2c").read_bytes()

    def box(kind: bytes, body: bytes) -> bytes:
        return (8 + len(body)).to_bytes(4) + kind + body

    header = box(b"ihdr", (256).to_bytes(4) + (384).to_bytes(4) + bytes([0, 3, 7, 7, 0, 0]))
    header += box(b"colr", bytes([1, 0, 0, 0, 0, 0, 16]))
    boxes = [(b"jP  ", b"\r\n\x87\n"), (b"ftyp", b"jph \0\0\0\0jph "), (b"jp2h", header), (b"jp2c", stream)]
    (ROOT / "samples" / "ripples.jph").write_bytes(b"".join(box(*parts) for parts in boxes))


def main() -> None:
    rows = [make(name, recipe, np.random.default_rng(0)) for name, recipe in NAMED.items()]
    for index in range(50):
        rng = np.random.default_rng(index)
        for _ in range(50):
            recipe = random_recipe(index, rng)
            try:
                rows.append(make(f"random_{index:02}.{'jhc' if recipe.coder == 'ht' else 'j2k'}", recipe, rng))
                break
            except (subprocess.CalledProcessError, ValueError):
                continue  # the encoders refuse or spoil some geometries
        else:
            raise SystemExit(f"no encoder manages recipe {index}")
    (FIXTURES / "expected.tsv").write_text("\n".join(["file\tdepths\tsha256\tmeans\toptions", *rows, ""]))
    make_sample()


if __name__ == "__main__":
    main()
