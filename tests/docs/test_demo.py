import subprocess
import sys

import pytest

from tests.support.data import ROOT
from tools.harness.processes import clean_environment

pytestmark = pytest.mark.slow


def test_the_demo_splits_rolls_back_promotes_and_catches_a_wrong_answer():
    command = [sys.executable, "-m", "tools.demo"]
    done = subprocess.run(
        command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    story = (
        "1.0.0=80 2.0.0=20",
        "invalid arguments from the model",
        "1.2.0=100",
        "answers differently in output.total. ",
        "All stopped",
    )
    assert sorted(story, key=done.stdout.index) == list(story)
