"""Calls each operation of a document on a loopback server, and has the requests judged."""

import asyncio
import base64
import fcntl
import hashlib
import json
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from skillway.skill_services.adapters.openapi import openapi_skills
from skillway.skill_services.adapters.openapi.document import Document
from skillway.skill_services.adapters.openapi.entries import entries_of, named
from skillway.testing import ainvoke
from tools.openapi_check.arguments import arguments_for

VALIDATORS = ("openapi-core==0.23.1", "bravado-core==6.4.1", "qs-codec==1.6.3")
# How deep optional fields are filled in: not at all, and then down into the body's objects.
DEPTHS = (0, 3)


@dataclass(frozen=True)
class Report:
    operations: int
    served: int
    # The operations with a request that was not accepted, and why.
    exceptions: dict[str, list[str]]


def check(path: Path) -> Report:
    served, requests, exceptions = asyncio.run(_recorded(path))
    judged = judge(path, requests)
    for request, causes in zip(requests, judged["verdicts"], strict=True):
        if causes:
            exceptions.setdefault(request["skill"], []).extend(causes)
    return Report(judged["operations"], served, exceptions)


def judge(path, requests):
    command = [_python(), "-m", "judges", path.resolve()]
    given = json.dumps(requests).encode()
    return json.loads(subprocess.check_output(command, input=given, cwd=Path(__file__).parent))


async def _recorded(path):
    requests, exceptions = [], {}

    async def record(request):
        body = base64.b64encode(await request.content.read()).decode()
        sent = {"method": request.method.lower(), "target": request.raw_path, "body": body}
        requests.append(sent | {"headers": dict(request.headers)})
        return web.Response(status=204)

    entries = named(entries_of(Document(path)), "")
    async with (
        RawTestServer(record) as server,
        openapi_skills(path, "1.0.0", base_url=str(server.make_url(""))) as skills,
    ):
        for skill in skills:
            name = skill.contract.name
            for depth in DEPTHS:
                arguments = arguments_for(skill.contract, random.Random(name), depth)
                if arguments is None:
                    exceptions.setdefault(name, []).append("no arguments were found")
                elif error := (await ainvoke(skill, arguments)).error:
                    exceptions.setdefault(name, []).append(f"not sent: {error.message}")
                else:
                    requests[-1] |= {"skill": name, "key": entries[name].path}
    return len(skills), requests, exceptions


def _python():
    """The validators' own environment, installed once into the user's cache."""
    name = hashlib.sha256(" ".join((sys.version, *VALIDATORS)).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("skillway") / f"openapi-validators-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    python = folder / "bin" / "python"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "-qq", *VALIDATORS], check=True)
            (folder / "complete").touch()
    return python
