import subprocess
import sys
from pathlib import Path

import numpy as np
from makers import ct_series, slide

import undula


def run(name, *arguments):
    script = Path(__file__).resolve().parents[2] / "examples" / name
    return subprocess.run([sys.executable, script, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def test_patches(tmp_path):
    (tmp_path / "slide.svs").write_bytes(slide(np.full((100, 150, 3), 77, np.uint8)))
    assert run("patches.py", tmp_path / "slide.svs", "--size=48").count("(32, 48, 48, 3), mean 77.0") == 3


def test_ct_series(tmp_path):
    volume = ct_series(tmp_path / "series", 3) - 1024
    assert f"(3, 128, 128), from {volume.min()} to {volume.max()} HU" in run("ct_series.py", tmp_path / "series")


def test_convert_archive(tmp_path):
    volume = ct_series(tmp_path / "in", 3, syntax="uncompressed")
    assert run("convert_archive.py", tmp_path / "in", tmp_path / "out") == "3 converted, 0 copied, 0 done before\n"
    assert np.array_equal(undula.decode(tmp_path / "out"), volume)
