import csv
import os
from pathlib import Path

import pytest

import undula

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"


def host_devices():
    """Those that give NumPy arrays. UNDULA_DEVICES names the ones that must be there."""
    required = [name.split("/")[0] for name in os.environ.get("UNDULA_DEVICES", "").split(",") if name]
    return [name for name in dict.fromkeys(required or undula.devices()) if not name.startswith("cuda")]


@pytest.fixture(params=host_devices())
def device(request):
    return request.param


@pytest.fixture
def path():
    return lambda name: FIXTURES / name


@pytest.fixture
def read(path):
    return lambda name: path(name).read_bytes()


@pytest.fixture
def lossless(path):
    with path("expected.tsv").open() as table:
        return [row for row in csv.DictReader(table, delimiter="\t") if row["sha256"] != "-"]
