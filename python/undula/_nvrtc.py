"""NVIDIA's wheel puts NVRTC where the dynamic loader does not look."""

import ctypes
import functools
import sys
from pathlib import Path


@functools.cache
def preload() -> None:
    """Loads it from there, if it is installed, so that it is found by its name afterwards."""
    for name in ("libnvrtc-builtins.so.*", "libnvrtc.so.*"):
        for folder in sys.path:
            for library in Path(folder).glob(f"nvidia/*/lib/{name}"):
                ctypes.CDLL(str(library))
