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
