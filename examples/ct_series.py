"""A folder of CT slices as one tensor in Hounsfield units.

python examples/ct_series.py series/
"""

import sys

import numpy as np
from numpy.typing import NDArray

import undula


def hounsfield(folder: str) -> NDArray[np.float32]:
    """The slices are sorted by position, and each has its own rescale."""
    rescale = np.array(undula.info(folder)["rescale"] or [[1, 0]], np.float32)
    slopes, intercepts = rescale.T[:, :, None, None]
    values: NDArray[np.float32] = undula.decode(folder).astype(np.float32) * slopes + intercepts
    return values


if __name__ == "__main__":
    # torch.from_dlpack takes it in the same way, without a copy.
    tensor = np.from_dlpack(hounsfield(sys.argv[1]))
    print(f"{tensor.shape}, from {tensor.min():.0f} to {tensor.max():.0f} HU")
    print(f"spacing in mm: {undula.info(sys.argv[1])['spacing']}")
