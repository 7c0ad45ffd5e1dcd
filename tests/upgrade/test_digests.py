"""A skill file that has not changed since a release keeps its contracts' digests."""

import json
from pathlib import Path

import pytest

from tests.upgrade.releases import CHECKOUT, Source
from tests.upgrade.scenario import SKILLS

pytestmark = pytest.mark.slow

PRINT_DIGESTS = Path(__file__).with_name("print_digests.py")


def digests(source, files):
    found = json.loads(source.python(PRINT_DIGESTS, *files))
    assert [path for path in found["modules"] if not Path(path).is_relative_to(source.folder)] == []
    return found["digests"]


def test_the_released_examples_keep_their_digests(released_source, tmp_path):
    examples = sorted(released_source.folder.glob("skill_services/examples/[!_]*.py"))
    assert examples
    # Copies, so that neither side takes them for modules of the release's package.
    files = [tmp_path / example.name for example in examples]
    for example, file in zip(examples, files, strict=True):
        file.write_bytes(example.read_bytes())
    files.append(SKILLS)
    assert digests(Source(CHECKOUT), files) == digests(released_source, files)
