"""Random patches of a slide, in batches for training.

python examples/patches.py slide.svs [--device cuda]
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

import undula


def batches(slide: undula.Slide, size: int, count: int, device: str) -> Iterator[Any]:
    """Each is (count, size, size, channels), and is decoded in one call. With CUDA it stays on the GPU."""
    random, (height, width, *_) = np.random.default_rng(0), slide.levels[0]
    while True:
        corners = random.integers(0, [width - size + 1, height - size + 1], (count, 2))
        yield slide.read_patches(corners, size, device=device)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    for step, batch in zip(range(3), batches(undula.Slide(args.slide), args.size, 32, args.device), strict=False):
        # torch.from_dlpack(batch) takes it without a copy, on either device.
        pixels = np.from_dlpack(batch, device="cpu")
        print(f"step {step}: {pixels.shape}, mean {pixels.mean():.1f}")
