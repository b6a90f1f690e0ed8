"""The ways in which other libraries ask for loss, as options of `encode`."""

from collections.abc import Sequence
from typing import Any


def of_ratios(ratios: Sequence[float], pixel_bits: int) -> dict[str, Any]:
    """Each quality layer has a compression ratio. A last one of at most 1 means no loss."""
    *earlier, last = ratios
    if any(ratio <= 1 for ratio in earlier):
        raise ValueError("only the last quality layer can be without loss")
    options: dict[str, Any] = {"layers": [pixel_bits / ratio for ratio in earlier]} if earlier else {}
    return options | ({"rate": pixel_bits / last} if last > 1 else {})


def of_psnrs(decibels: Sequence[float]) -> dict[str, Any]:
    """A PSNR of 0 means no loss."""
    if len(decibels) > 1:
        raise ValueError("undula codes for one PSNR: give several quality layers as compression ratios")
    return {"target": ("psnr", decibels[0])} if decibels[0] else {}


def is_asked(options: dict[str, Any]) -> bool:
    return any(options.get(name) is not None for name in ("quality", "rate", "target"))
