"""JP2, JPH and bare codestreams for Pillow.

>>> undula.pillow.register()
>>> Image.open("scan.jp2").save("scan.jph")
"""

import math
import warnings
from typing import IO, Any

import numpy as np

# Pillow's own plug-in registers itself on import, and must not do that after this one.
from PIL import Image, ImageFile, Jpeg2KImagePlugin

from . import _pillow_save, _undula

__all__ = ["register"]

_MODES = {("grey", 1): "L", ("unspecified", 1): "L", ("RGB", 3): "RGB", ("unspecified", 3): "RGB", ("CMYK", 4): "CMYK"}


def register() -> None:
    """Takes over the format "JPEG2000" from Pillow's own plug-in, and adds "HTJ2K" for saving."""
    Image.register_open("JPEG2000", _File, Jpeg2KImagePlugin._accept)
    Image.register_decoder("undula", _Decoder)
    Image.register_save("JPEG2000", _pillow_save.classic)
    Image.register_save("HTJ2K", _pillow_save.high_throughput)
    Image.register_extensions("HTJ2K", [".jph", ".jhc", ".j2c"])
    Image.register_mime("HTJ2K", "image/jph")


def _arrangement(facts: "_undula._Info") -> tuple[str, list[int]]:
    """The mode of the stored pixels, and the channels that it has."""
    channels, space = facts["channels"], facts["colour_space"]
    chosen = [index for index, channel in enumerate(channels) if channel["role"] == "colour"]
    mode = _MODES.get((space, len(chosen)))
    if mode is None:
        raise OSError(f"Pillow has no mode for {len(channels)} channels of {space} colours: use undula.decode")
    is_bare = facts["container"] == "codestream" and len(channels) == len(chosen) + 1
    alphas = [index for index, channel in enumerate(channels) if "alpha" in channel["role"]]
    if mode != "CMYK" and (alphas or is_bare):
        chosen.append(alphas[0] if alphas else len(chosen))
        mode += "a" if channels[chosen[-1]]["role"] == "premultiplied alpha" else "A"
    if len(chosen) < len(channels):
        message = f"the mode {mode} holds {len(chosen)} of the {len(channels)} channels: undula.decode gives all"
        warnings.warn(message, _undula.Warning, stacklevel=2)
    bits, is_signed = channels[0]["bits"], channels[0]["signed"]
    if mode == "L" and bits > 8:
        mode = "I" if is_signed or bits > 16 else "I;16"
    return ("1" if mode == "L" and bits == 1 else mode), chosen


class _File(Jpeg2KImagePlugin.Jpeg2KImageFile):
    format_description = "JPEG 2000 and HTJ2K, through undula"

    def _open(self) -> None:
        assert self.fp is not None
        try:
            self._facts = facts = _undula.info(self.fp)
        except _undula.Error as error:
            raise OSError(str(error)) from error
        if "channels" not in facts:
            raise OSError("it is a volume: use undula.open")
        self._stored, self._chosen = _arrangement(facts)
        self._mode, self._size = self._stored.replace("RGBa", "RGBA"), (facts["width"], facts["height"])
        self._reduce = self._halvings = self.layers = 0
        self.codec = "j2k" if facts["container"] == "codestream" else "jp2"
        self.custom_mimetype = {"jph": "image/jph", "jpx": "image/jpx"}.get(facts["container"])
        self.tile = [ImageFile._Tile("undula", (0, 0, *self.size), self.fp.tell(), None)]
        resolution = facts["capture_resolution"] or facts["display_resolution"]
        described = {
            "bits": facts["channels"][0]["bits"],
            "comment": facts["comments"] and facts["comments"][0].encode(),
            "dpi": resolution and tuple(pixels * _pillow_save.INCH for pixels in resolution),
            "exif": facts["exif"] and _pillow_save.EXIF_MARK + facts["exif"].removeprefix(_pillow_save.EXIF_MARK),
            "icc_profile": facts["icc_profile"],
            "xmp": facts["xmp"] and facts["xmp"].encode(),
        }
        self.info.update((name, value) for name, value in described.items() if value)

    def _halved_size(self, times: int) -> tuple[int, int]:
        """A reduction rounds both edges up, so the size depends on the origin (T.800 B.5)."""

        def side(axis: int, length: int) -> int:
            step = math.gcd(*(component["subsampling"][axis] for component in self._facts["components"]))
            start = -(-self._facts["origin"][axis] // step)
            return (-start >> times) - (-(start + length) >> times)

        return side(0, self._facts["width"]), side(1, self._facts["height"])

    def _halve(self, times: int) -> None:
        if "dpi" in self.info:
            self.info["dpi"] = tuple(dots * 2.0 ** (self._halvings - times) for dots in self.info["dpi"])
        self._size, self._halvings = self._halved_size(times), times

    def draft(self, mode: str | None, size: tuple[int, int] | None) -> tuple[str, tuple[int, int, float, float]] | None:
        """Lets the wavelet halve the picture as long as it stays at least `size`. The mode is kept."""
        if not self.tile or size is None or self._reduce or self._halvings:
            return None
        sizes = map(self._halved_size, range(1, self._facts["levels"] + 1))
        self._halve(sum(width >= max(size[0], 1) and height >= max(size[1], 1) for width, height in sizes))
        width, height = (whole / 2**self._halvings for whole in (self._facts["width"], self._facts["height"]))
        return self.mode, (0, 0, min(width, self.width), min(height, self.height))

    def load_seek(self, pos: int) -> None:
        """With this method, `ImageFile.Parser` waits for the whole file."""
        assert self.fp is not None
        self.fp.seek(pos)

    def load(self) -> Any:
        if self.tile:
            if self._reduce:
                self._halve(self._reduce)
            options = {"reduce": self._halvings, "layers": self.layers or None, "components": self._chosen}
            channels = [self._facts["channels"][index] for index in self._chosen]
            self.tile = [self.tile[0]._replace(extents=(0, 0, *self.size), args=(self._stored, channels, options))]
        return ImageFile.ImageFile.load(self)


class _Decoder(ImageFile.PyDecoder):
    _pulls_fd = True

    def decode(self, buffer: Any) -> tuple[int, int]:
        stored, channels, options = self.args
        file: IO[bytes] | None = self.fd
        assert file is not None
        try:
            samples = _undula.decode(file, partial=ImageFile.LOAD_TRUNCATED_IMAGES, **options)
        except _undula.Error as error:
            raise OSError(str(error)) from error
        if samples.shape[:2] != (self.state.ysize, self.state.xsize):
            raise OSError(f"the picture has the shape {samples.shape}, which its header did not promise")
        if stored in ("I", "I;16"):
            if samples.dtype == np.uint32 and samples.max() >> 31:
                raise OSError("Pillow has no mode for unsigned samples of 32 bits: use undula.decode")
            samples = samples.astype(np.int32 if stored == "I" else "<u2", copy=False)
        elif any((channel["bits"], channel["signed"]) != (8, False) for channel in channels):
            planes = np.moveaxis(np.atleast_3d(samples), 2, 0)
            samples = np.dstack([_to_8_bits(plane, channel) for plane, channel in zip(planes, channels, strict=True)])
        self.set_as_raw(samples.tobytes(), "1;8" if stored == "1" else stored)
        return -1, 0


def _to_8_bits(plane: "_undula._Array", channel: "_undula._Channel") -> "_undula._Array":
    most = 2 ** channel["bits"] - 1
    values = plane.astype(np.int32 if channel["bits"] <= 16 else np.int64) + channel["signed"] * (most + 1) // 2
    scaled: _undula._Array = ((values * 255 + most // 2) // most).astype(np.uint8)
    return scaled
