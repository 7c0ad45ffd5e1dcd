"""What the environment says about the server behind an adapter."""

import os
import re

from skillway.contracts.errors import SkillwayError

HEADERS_VARIABLE = "SKILLWAY_UPSTREAM_HEADERS"
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
HEADER_VALUE = re.compile(r"[\x20-\x7e]*")
# Matches the name of a header or parameter that probably holds a credential.
SECRET_NAME = re.compile("auth|key|token|secret|cookie|password|signature", re.IGNORECASE)


def upstream_headers() -> dict[str, str]:
    """Headers for every request that has no user's token, one `Name: value` a line."""
    headers = {}
    for number, line in enumerate(os.environ.get(HEADERS_VARIABLE, "").splitlines(), 1):
        if not line.strip():
            continue
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not (colon and HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(value)):
            # The line itself is not shown: it probably holds a secret.
            raise SkillwayError(
                f"Line {number} of {HEADERS_VARIABLE} is not a header. "
                "Write one a line, as in `Authorization: Bearer TOKEN`."
            )
        headers[name.lower()] = value
    return headers


def child_environment() -> dict[str, str]:
    """The environment for a wrapped program, without the mesh's settings, which hold tokens."""
    ours = ("SKILLWAY_", "CONSUL_", "OTEL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}
