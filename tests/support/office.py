"""A gateway with the example skills and a scripted model, and people who talk to it."""

import json
import re
import secrets
from contextlib import contextmanager
from pathlib import Path

from openai import OpenAI

from skillway.skill_services import examples
from tests.support.scripted_model import ScriptedModel

EXAMPLES = Path(examples.__file__).parent
KEYS = {"DESK_KEY": "desk-" + "k" * 32, "GUEST_KEY": "guest-" + "k" * 32}
CONFIG = """
callers:
  desk: {key_env: DESK_KEY, roles: [all]}
  guest: {key_env: GUEST_KEY, roles: [weather]}
roles:
  all: {skills: ["*"], admin: true}
  weather: {skills: [get_weather]}
"""
PROBES = '''
import asyncio, json
from pathlib import Path
from pydantic import SecretStr
from skillway import Context, SkillError, skill

def record(context, what):
    with Path(f"{context.user}.runs").open("a") as runs:
        print(json.dumps(what), file=runs)

@skill(version="1.0.0", confirm=False)
async def pay(amount: int, context: Context, until: str = "") -> str:
    """Pay a bill, without asking first."""
    record(context, amount)
    while until and not Path(until).exists():
        await asyncio.sleep(0.02)
    return f"paid {amount}"

@skill(version="1.0.0")
async def transfer(amount: int, context: Context, memo: str = "", pin: SecretStr | None = None):
    """Transfer money."""
    record(context, amount)
    return f"transferred {amount}"

@skill(version="1.0.0", effect="read", timeout=120)
async def meet(name: str, other: str = "", seconds: float = 0) -> str:
    """Wait for another call, or for some time."""
    Path(name).touch()
    while other and not Path(other).exists():
        await asyncio.sleep(0.02)
    await asyncio.sleep(seconds)
    return "met"

@skill(version="1.0.0", effect="read")
async def echo(context: Context, text: str = "nothing", times: int = 1) -> str:
    """Repeat a text."""
    record(context, text)
    return text * times

@skill(version="1.0.0", effect="read")
async def flaky(attempt: int, politely: bool = False) -> str:
    """Go wrong."""
    raise SkillError("No.") if politely else RuntimeError

@skill(version="1.0.0", effect="read", tags=["internal"])
async def weather_cache() -> str:
    """The weather, for programs."""
    return "warm"
'''


class Office:
    def __init__(self, mesh, model, *options):
        self.mesh = mesh
        self.model = model
        self._config = mesh.write("gateway.yaml", CONFIG)
        names = ("weather_v1.py", "meetings.py", "mail.py", "calculator.py")
        mesh.serve(mesh.write("probes.py", PROBES), *(EXAMPLES / n for n in names), wait=False)
        self.gateway = self.another_gateway(*options)

    def another_gateway(self, *options, **settings):
        env = {f"SKILLWAY_CHAT_{name.upper()}": str(value) for name, value in settings.items()}
        env |= KEYS | {"SKILLWAY_MODEL_API_KEY": "upstream-key"}
        options = ("--config", self._config, "--model-url", self.model.url, *options)
        gateway = self.mesh.gateway(*options, key=KEYS["DESK_KEY"], env=env)
        for name in ("pay", "transfer", "meet", "echo", "flaky", "get_weather", "mail_send"):
            gateway.wait_for(name)
        for name in ("mail_search", "meeting_create", "meeting_query", "meeting_modify"):
            gateway.wait_for(name)
        return gateway


@contextmanager
def open_office(mesh, *options):
    with ScriptedModel() as model:
        yield Office(mesh, model, *options)


class Person:
    """A new user of the official client, who keeps only what was said."""

    def __init__(self, office, stream=False):
        self.name = secrets.token_hex(6)
        self.headers = {"X-User-Id": self.name, "X-Time-Zone": "Asia/Shanghai"}
        self.messages = []
        self._office = office
        self._stream = stream

    def client(self, gateway=None):
        gateway = gateway or self._office.gateway
        return OpenAI(
            base_url=f"{gateway.url}/v1", api_key=gateway.key, default_headers=self.headers
        )

    def complete(self, messages, gateway=None, **more):
        with self.client(gateway) as client:
            asked = {"model": "scripted", "messages": messages, **more}
            if not self._stream:
                return client.chat.completions.create(**asked)
            usage = {"include_usage": True}
            with client.chat.completions.stream(**asked, stream_options=usage) as stream:
                return stream.get_final_completion()

    def say(self, text, *script, **more):
        """The answer, when the model follows this script."""
        self._office.model.script(*script)
        self.messages.append({"role": "user", "content": text})
        self.completion = self.complete(self.messages, **more)
        answer = self.completion.choices[0].message.content
        self.messages.append({"role": "assistant", "content": answer})
        return answer

    @property
    def reference(self):
        return re.search(r"\(ref (\w+)", self.messages[-1]["content"])[1]

    @property
    def runs(self):
        path = self._office.mesh.folder / f"{self.name}.runs"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def invoke(self, skill, arguments=None):
        return self._office.gateway.invoke(skill, arguments, self.headers).data
