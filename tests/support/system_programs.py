"""Programs that only the system's package manager has."""

import os
import shutil

import pytest


def system_program(name, package):
    """Skips the test where it is absent, except in CI, which must install it."""
    if found := shutil.which(name):
        return found
    missing = f"{name} is not on PATH; Debian has it in the package {package}"
    if os.getenv("CI") == "true":
        pytest.fail(missing)
    pytest.skip(missing)
