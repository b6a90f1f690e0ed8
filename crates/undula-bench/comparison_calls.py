"""The cases of comparison.py that run in its own process. Each is named group/what/input, and made on demand."""

import bisect
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, get_args

import dicom_series
import imagecodecs
import numpy as np
import openslide
import peers
import pydicom
from peers import ENCODERS, Array, planes_of

import undula

Side = Callable[[], Any]
Image = Array | list[Array]
DATA = Path(os.environ["UNDULA_DATA"])
SCRATCH = tempfile.TemporaryDirectory()
STYLES = {"bypass": 1, "reset": 2, "terminate": 4, "causal": 8, "predictable": 16, "segmark": 32, "all": 63}
PICTURES = {
    "photo": ("kodim05.jp2", 8),
    "large": ("flower.jp2", 8),
    "16 bits": ("landsat8_b4_16bit.jp2", 16),
    "14 bits": ("radiograph_ankle_14bit.jp2", 14),
}


@dataclass
class Case:
    ours: Side
    peers: dict[str, Side]
    agree: Callable[[Any, Any], bool]


Cases = Iterator[tuple[str, Callable[[], Case]]]


@cache
def picture(name: str) -> tuple[Image, int]:
    """With its depth."""
    if name in PICTURES:
        return undula.decode(DATA / "bench" / PICTURES[name][0]), PICTURES[name][1]
    photo = undula.decode(DATA / "bench/kodim23.jp2")
    grey = photo[..., 1].copy()
    made: dict[str, Image] = {
        "64x64": photo[200:264, 200:264].copy(),
        "64x64 grey": grey[200:264, 200:264].copy(),
        "4:2:0": [grey, photo[::2, ::2, 0].copy(), photo[::2, ::2, 2].copy()],
        "32 rows": grey.reshape(32, -1),
        "32 columns": grey.reshape(-1, 32),
        "flat": (grey > 200).astype("u1"),
    }
    return made[name], 8


def is_near(most: int, ours: Image, theirs: Image) -> bool:
    pairs = zip(planes_of(ours), planes_of(theirs), strict=True)
    return all(one.shape == other.shape and np.abs(one.astype("i4") - other).max() <= most for one, other in pairs)


def are_near(most: int, ours: Sequence[Image], theirs: Sequence[Image]) -> bool:
    return all(is_near(most, *pair) for pair in zip(ours, theirs, strict=True))


def each(sides: Sequence[Side]) -> Side:
    return lambda: [side() for side in sides]


def peer_encoder(coder: str, image: Image, bits: int, **options: Any) -> Callable[[], bytes]:
    return peers.encoder(coder, [plane.copy() for plane in planes_of(image)], bits, **options)


def decoding(file: bytes, **request: Any) -> Case:
    info, first = undula.info(file), undula.decode(file, raw=True, **request)
    out = first if isinstance(first, np.ndarray) else None
    ours = partial(undula.decode, file, raw=True, threads=1, out=out, **request)
    names = ["OpenJPEG"] + ["OpenJPH"] * (info["coder"] == "ht" and "region" not in request)
    most = 0 if info["reversible"] else 1 << max(1, *(component["bits"] - 10 for component in info["components"]))
    return Case(ours, {name: peers.decoder(name, file, **request) for name in names}, partial(is_near, most))


def decoding_theirs(coder: str, name: str, options: dict[str, Any], **request: Any) -> Case:
    file = peer_encoder(coder, *picture(name), **options)()
    case = decoding(file, **request)
    if coder == "ht" and "region" in request:
        # OpenJPH has no regions, and those of OpenJPEG 2.5.4 have wrong pixels with HT.
        whole, (x, y, width, height) = peers.decoder("OpenJPH", file), request["region"]
        case.peers["OpenJPH"] = lambda: whole()[0][y : y + height, x : x + width]
    return case


def encoding(coder: str, name: str, options: dict[str, Any]) -> Case:
    """With loss, undula gets the rate that gives the peer's size, or for HT a quality if one does."""
    image, bits = picture(name)
    peer, planes = peer_encoder(coder, image, bits, **options), planes_of(image)
    own = {key: value for key, value in options.items() if key not in ("step", "ratio")}
    ours: Any = partial(undula.encode, image, coder=coder, bits=bits, threads=1, **own)  # type: ignore[arg-type]
    if "ratio" in options or ("step" in options and len(ours(quality=100)) < len(peer())):
        ours = partial(ours, rate=8 * len(peer()) / planes[0].size)
    elif "step" in options:
        quality = 1 + bisect.bisect(range(1, 100), len(peer()), key=lambda quality: len(ours(quality=quality)))
        ours = partial(ours, quality=quality)

    def error(file: bytes) -> float:
        pairs = zip(peers.decoder(ENCODERS[coder], file)(), planes, strict=True)
        return sum(float(np.square(one.astype("f8") - other).sum()) for one, other in pairs)

    # A quarter more squared error is 1 dB.
    return Case(ours, {ENCODERS[coder]: peer}, lambda ours, theirs: error(ours) <= 1.25 * error(theirs))


def codings(coder: str) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """The group, the name, the picture and the peer's options."""

    def loss(step: float, ratio: float) -> dict[str, Any]:
        return {"step": step} if coder == "ht" else {"ratio": ratio}

    for name in "64x64", "64x64 grey", "32 rows", "32 columns":
        yield "sizes", name, name, {}
    yield "sizes", "64x64 lossy", "64x64", loss(0.03, 10)
    for block in (32, 32), (16, 16), (4, 4), (128, 32), (16, 256), (1024, 4):
        yield "blocks", f"{block[0]}x{block[1]}", "photo", {"block": block}
    yield "blocks", "32x32 lossy", "photo", {"block": (32, 32), **loss(0.03, 10)}
    for option, side in ("tile", 32), ("tile", 128), ("precincts", 32), ("precincts", 128):
        yield "partitions", f"{option} {side}", "photo", {option: side}
    if coder == "classic":
        yield "partitions", "12 layers", "photo", {"layers": 12}
    for name in "4:2:0", "16 bits", "flat":
        yield "samples", name, name, {}
    yield "loss", "4:2:0", "4:2:0", loss(0.03, 10)
    yield "loss", "16 bits, fine", "16 bits", loss(0.00005, 2.5)
    yield "loss", "14 bits", "14 bits", loss(0.001, 12)
    yield "loss", "very low rate", "photo", loss(0.4, 300)


def mixed_batch(direction: str, coders: list[str]) -> Case:
    """48 crops that differ in size, depth and channels."""
    random, images = np.random.default_rng(0), []
    for name in list(PICTURES) * 12:
        (image, bits), (height, width) = picture(name), random.integers(32, 300, 2)
        images.append((np.array(image)[100 : 100 + height, 100 : 100 + width].copy(), bits))
    if direction == "encode":
        encode = each([peer_encoder(coders[0], image, 8 * image.itemsize) for image, _ in images])
        options: dict[str, Any] = {"coder": coders[0], "threads": 1}
        ours = partial(undula.encode_batch, [image for image, _ in images], **options)
        return Case(ours, {ENCODERS[coders[0]]: encode}, lambda *both: are_near(0, *map(undula.decode_batch, both)))
    chosen = random.choice(coders, len(images))
    files = [peer_encoder(coder, *image)() for coder, image in zip(chosen, images, strict=True)]
    decode = each([peers.decoder(ENCODERS[coder], file) for coder, file in zip(chosen, files, strict=True)])
    name = ENCODERS[coders[0]] if len(coders) == 1 else "both"
    return Case(partial(undula.decode_batch, files, threads=1), {name: decode}, partial(are_near, 0))


def different_crops(coder: str, side: int) -> Case:
    """A call for each of 200. On one tiny file, again and again, the processor learns a scalar decoder's branches."""
    image, corners = np.array(picture("photo")[0]), np.random.default_rng(0).integers(512 - side, size=(200, 2))
    cases = [decoding(peer_encoder(coder, image[y : y + side, x : x + side, 1], 8)()) for y, x in corners]
    peer = each([case.peers[ENCODERS[coder]] for case in cases])
    return Case(each([case.ours for case in cases]), {ENCODERS[coder]: peer}, partial(are_near, 0))


def transcoding(file: bytes, decode: Side, coder: Any) -> Case:
    """The peers decode, into the same arrays each time, and encode."""
    encode = peers.encoder(coder, planes_of(decode()), 8)
    ours, peer = partial(undula.transcode, file, coder=coder, threads=1), each([decode, encode])
    return Case(ours, {"both": peer}, lambda ours, theirs: is_near(0, undula.decode(ours), theirs[0]))


def recoding(source: str, coder: str, name: str) -> Case:
    file = peer_encoder(source, *picture(name))()
    return transcoding(file, peers.decoder(ENCODERS[source], file), coder)


def from_jpeg(path: Path) -> Case:
    file = path.read_bytes()
    return transcoding(file, partial(imagecodecs.jpeg8_decode, file, out=imagecodecs.jpeg8_decode(file)), "ht")


def rendering(path: Path) -> Case:
    file = path.read_bytes()
    peer = partial(imagecodecs.jpeg2k_decode, file, numthreads=1)
    return Case(partial(undula.decode, file, threads=1), {"imagecodecs": peer}, partial(is_near, 2))


def dicom(syntax: dicom_series.Syntax) -> Case:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    dicom_series.write_series(undula.decode(DATA / "bench/mr_head_t1_48.tif"), 16, syntax, folder)
    peer = partial(dicom_series.with_pydicom, folder, None)
    return Case(partial(undula.decode, folder, threads=1), {"pydicom": peer}, np.array_equal)


def to_dicom(path: Path) -> Case:
    def peer() -> bytes:
        data, file = pydicom.dcmread(path), io.BytesIO()
        data.compress(pydicom.uid.JPEG2000Lossless)
        data.save_as(file)
        return file.getvalue()

    def agree(*files: bytes) -> bool:
        ours, theirs = (pydicom.dcmread(io.BytesIO(file)).pixel_array for file in files)
        return np.array_equal(ours, theirs)

    return Case(partial(undula.transcode, path, syntax="j2k-lossless", threads=1), {"pydicom": peer}, agree)


def slide(path: Path) -> Case:
    """Both sides open it anew, so that no tile is in a cache."""
    corners = np.random.default_rng(0).integers(1300, size=(8, 2)).tolist()

    def peer() -> list[Array]:
        with openslide.OpenSlide(path) as file:
            return [np.asarray(file.read_region(corner, 0, (224, 224)))[..., :3] for corner in corners]

    return Case(
        lambda: undula.Slide(path).read_patches(corners, 224, threads=1), {"OpenSlide": peer}, partial(are_near, 2)
    )


def volume(direction: str) -> Case:
    """A .jpvol, beside a codestream for each slice."""
    slices = undula.decode(DATA / "bench/mr_head_t1_48.tif").astype("u2")
    ours, encode = (
        partial(undula.encode_volume, slices, threads=1),
        each([peer_encoder("ht", one, 16) for one in slices]),
    )
    if direction == "encode":
        return Case(ours, {"OpenJPH": encode}, lambda ours, _: np.array_equal(undula.decode(ours), slices))
    decode = each([peers.decoder("OpenJPH", file) for file in encode()])
    return Case(partial(undula.decode, ours(), threads=1, out=slices.copy()), {"OpenJPH": decode}, partial(are_near, 0))


def calls() -> Cases:
    for coder in ENCODERS:
        for group, name, source, options in codings(coder):
            yield f"{group}/{coder} decode/{name}", partial(decoding_theirs, coder, source, options)
            yield f"{group}/{coder} encode/{name}", partial(encoding, coder, source, options)
    for coder, side in product(ENCODERS, (32, 64)):
        yield f"sizes/{coder} decode/200 different, {side}x{side} grey", partial(different_crops, coder, side)
    for name, style in STYLES.items():
        yield f"styles/classic decode/{name}", partial(decoding_theirs, "classic", "photo", {"style": style})
    for coder, direction in product(ENCODERS, ("decode", "encode")):
        yield f"batches/{coder} {direction}/mixed sizes", partial(mixed_batch, direction, [coder])
    yield "batches/decode/mixed coders", partial(mixed_batch, "decode", list(ENCODERS))
    parts: dict[str, dict[str, Any]] = {f"reduce {times}": {"reduce": times} for times in (1, 3, 5)}
    parts |= {f"region {side}": {"region": (333, 444, side, side)} for side in (16, 256)}
    for coder, (name, request) in product(ENCODERS, parts.items()):
        yield f"parts/{coder} decode/{name}", partial(decoding_theirs, coder, "14 bits", {}, **request)
    yield "parts/classic decode/4 layers of 12", partial(decoding_theirs, "classic", "photo", {"layers": 12}, layers=4)
    for (source, coder), name in product((("classic", "ht"), ("ht", "classic")), ("photo", "64x64")):
        yield f"transcoding/{source} to {coder}/{name}", partial(recoding, source, coder, name)
    for name in "rocket", "flower_crop_420_progressive", "flower_crop_422", "flower_crop_grey", "bicycles_restarts":
        yield f"transcoding/JPEG to ht/{name}", partial(from_jpeg, DATA / f"jpeg/{name}.jpg")
    for name, file in ("sYCC", "file2"), ("sYCC 4:2:0", "file3"), ("palette", "file9"):
        yield f"rendering/classic decode/{name}", partial(rendering, DATA / f"conformance/{file}.jp2")
    for syntax in get_args(dicom_series.Syntax):
        yield f"containers/DICOM series/{syntax}", partial(dicom, syntax)
    for name in "CT_small", "emri_small":
        yield f"containers/DICOM transcode/{name}", partial(to_dicom, DATA / f"dicom/{name}.dcm")
    for path in sorted(DATA.glob("bench/*.svs")):
        yield f"containers/slide patches/{path.stem}", partial(slide, path)
    for direction in "decode", "encode":
        yield f"containers/volume {direction}/MR", partial(volume, direction)
    for path in sorted([*DATA.glob("conformance/*.j*"), *DATA.glob("wild/*.j*")]):
        yield f"{path.parent.name}/{path.name}", partial(decoding, path.read_bytes())
