"""Spots Unicode spaces, which come with pasted text and which YAML does not treat as spaces."""

import re
import unicodedata

_ODD = re.compile("[\u00a0\u2000-\u200b\u202f\u3000]")


def odd_space_hint(content: bytes) -> str:
    """A sentence to append to an error in this file, or "" if the file has no such space."""
    for number, line in enumerate(content.decode(errors="replace").splitlines(), 1):
        if found := _ODD.search(line.partition(" #")[0]):
            name = unicodedata.name(found[0]).lower()
            return f" Line {number} has a {name} at character {found.end()}; type a plain one."
    return ""
