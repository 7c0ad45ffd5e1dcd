"""Serves each contract in the file ECHO_CATALOGUE with a handler that answers with what it got."""

import json
import os
from pathlib import Path

from skillway import Contract, Skill


def _echo(row: dict) -> Skill:
    async def handler(arguments, context):
        return {"skill": row["name"], "arguments": arguments}

    return Skill(Contract(**row, version="1.0.0", effect="read"), handler)


_lines = Path(os.environ["ECHO_CATALOGUE"]).read_text(encoding="utf-8").splitlines()
skills = [_echo(json.loads(line)) for line in _lines]
