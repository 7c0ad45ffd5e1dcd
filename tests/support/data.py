"""Public test data, which lies beside the checkout and is not part of the project."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"


def rows(name):
    if not (DATA / name).exists():
        pytest.skip(f"the public test file ../shared/data/{name} is absent")
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]
