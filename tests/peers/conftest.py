"""These tests run the command beside other software: see docs/testing.md for what they need."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(os.environ.get("UNDULA_COMMAND", ROOT / "target/debug/undula")).resolve()


class Command:
    """Runs programs in an empty folder."""

    def run(self, line):
        program, *arguments = line.split()
        return subprocess.run([COMMAND if program == "undula" else program, *arguments], capture_output=True, text=True)

    def __call__(self, line):
        result = self.run(line)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def refuses(self, line, *words):
        before, result = sorted(os.listdir()), self.run(line)
        assert result.returncode == 1 and result.stderr.count("\n") == 1, result.stderr
        assert all(word in result.stderr for word in words) and sorted(os.listdir()) == before, result.stderr

    def samples(self, name):
        self(f"undula decode {name} -o decoded.npy --force")
        return np.load("decoded.npy")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()


@pytest.fixture
def draw():
    """Waves with some noise, which span the whole range of a depth."""

    def draw(shape, bits=8, signed=False):
        y, x, channel = np.indices((*shape, 1)[:3])
        waves = np.sin(x / 9 + channel) * np.cos(y / 13) + np.random.default_rng(bits).normal(0, 0.04, y.shape)
        values = np.rint((waves - waves.min()) / (np.ptp(waves) or 1) * (2**bits - 1)) - signed * 2 ** (bits - 1)
        return values.reshape(shape).astype(f"{'ui'[signed]}{1 if bits <= 8 else 2 if bits <= 16 else 4}")

    return draw


@pytest.fixture
def data():
    return ROOT / os.environ.get("UNDULA_DATA", "../shared/data")
