import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def path_with():
    """A PATH on which `skillway`, `python` and these programs come first."""

    def joined(*programs):
        folders = [Path(program).parent for program in (sys.executable, *programs)]
        return os.pathsep.join([*map(str, folders), os.environ["PATH"]])

    return joined
