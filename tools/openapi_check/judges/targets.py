"""Matches a recorded request to its key in `paths`."""

import re
from urllib.parse import unquote


def path_values(sent):
    """The path parameters of a request, checked against the key that was recorded with it."""
    template, _, fixed = sent["key"].partition("#")[0].partition("?")
    path, _, query = sent["target"].partition("?")
    pieces = re.split(r"\{([^{}]*)\}", template)
    found = re.fullmatch("([^/]+)".join(map(re.escape, pieces[::2])), unquote(path))
    if not found or not set(filter(None, fixed.split("&"))) <= set(query.split("&")):
        raise ValueError(f"{sent['target']} is not {sent['key']}")
    return dict(zip(pieces[1::2], found.groups(), strict=True))
