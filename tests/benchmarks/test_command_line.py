import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wide --rows read* --rows raed", "No row matches 'raed'"),
        ("wide --seconds 0", "must be a number above 0"),
        ("rules --rounds 2", "--rounds does not apply to rules"),
        ("speed wide --against HEAD", "--against does not apply to speed"),
        ("wide --against no-such-ref", "no commit, branch or tag 'no-such-ref'"),
        ("sessions", "wrk not found"),
    ],
)
def test_mistake_is_refused_before_anything_is_measured(arguments, message, tmp_path):
    # With only git on PATH, the cases of `wide` also show that it asks for no load generator.
    (tmp_path / "git").symlink_to(shutil.which("git"))
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *arguments.split()],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode
    assert message in done.stderr
    assert "Traceback" not in done.stderr
