"""Compiles CUDA sources for an H100, which takes no GPU, and checks their machine code.

Every kernel must have launch bounds, load from global memory only through the read-only cache, and keep nothing in
local memory.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
from importlib.metadata import files
from pathlib import Path


def installed(package, pattern):
    return next(str(file.locate()) for file in files(package) if file.match(pattern))


def compile_for_h100(source):
    ctypes.CDLL(installed("nvidia-cuda-nvrtc", "libnvrtc-builtins.so.*"))
    nvrtc = ctypes.CDLL(installed("nvidia-cuda-nvrtc", "libnvrtc.so.*"))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    options = (ctypes.c_char_p * 2)(b"--gpu-architecture=sm_90", b"--std=c++17")
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, None, 0, None, None) == 0
    assert nvrtc.nvrtcCompileProgram(program, len(options), options) == 0
    assert nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size)) == 0
    code = ctypes.create_string_buffer(size.value)
    assert nvrtc.nvrtcGetCUBIN(program, code) == 0
    return code.raw


for path in map(Path, sys.argv[1:]):
    with tempfile.NamedTemporaryFile() as cubin:
        Path(cubin.name).write_bytes(compile_for_h100(path.read_bytes()))
        listing = subprocess.check_output([installed("nvidia-cuda-nvdisasm", "bin/nvdisasm"), cubin.name], text=True)
    loads = re.findall(r"\b(?:LDG|LDL|LD)(?:\.\w+)* ", listing)
    assert "EIATTR_MAX_THREADS" in listing, f"{path.name} has no launch bounds"
    assert loads and all(".CONSTANT" in load for load in loads), f"{path.name} loads by {set(loads)}"
