"""JPEG 2000 and HTJ2K on the GPU and the CPU.

>>> import undula
>>> undula.decode("samples/ripples.jph", reduce=1).shape
(128, 192, 3)
>>> undula.info(undula.transcode("samples/ripples.jph", format="jp2"))["coder"]
'classic'
"""

from ._undula import *  # noqa: F403
from ._undula import __all__ as __all__
from ._undula import __version__ as __version__

# These are imported at their first use: they need NumPy, or libraries that may not be installed.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import dask as dask
    from . import pillow as pillow
    from . import pydicom as pydicom
    from . import zarr as zarr
    from ._lazy import LazyArray as LazyArray
    from ._lazy import open as open
else:

    def __getattr__(name: str) -> object:
        import importlib

        if name in ("LazyArray", "open"):
            return getattr(importlib.import_module("._lazy", __name__), name)
        if name in ("dask", "pillow", "pydicom", "zarr"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
