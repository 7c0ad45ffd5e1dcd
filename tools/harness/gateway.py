"""A gateway's process, and plain HTTP requests to it."""

import http.client
import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tools.harness.processes import SKILLWAY, Process, clean_environment, eventually


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)

    @property
    def data(self) -> Any:
        assert self.status == 200, self.text
        return self.json["data"]

    @property
    def code(self) -> str:
        """The error's code, or "success"."""
        return (self.json.get("error") or {"code": "success"})["code"]


@dataclass
class Gateway:
    process: Process
    http: str
    grpc: str
    # Sent unless a request gives its own.
    key: str | None = None

    @property
    def url(self) -> str:
        return f"http://{self.http}"

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        key: str | None = None,
        timeout: float = 90,
    ) -> Reply:
        """A body that is text or bytes goes as it is. `key=""` sends no key."""
        sent = {"Content-Type": "application/json", **(headers or {})}
        if key := self.key if key is None else key:
            sent["Authorization"] = f"Bearer {key}"
        if not (body is None or isinstance(body, str | bytes)):
            body = json.dumps(body)
        connection = http.client.HTTPConnection(self.http, timeout=timeout)
        try:
            connection.request(method, path, body.encode() if isinstance(body, str) else body, sent)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())
        finally:
            connection.close()

    def get(self, path: str, **more: Any) -> Reply:
        return self.request("GET", path, **more)

    def invoke(
        self,
        name: str,
        arguments: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        key: str | None = None,
        **body: Any,
    ) -> Reply:
        body = {"arguments": arguments or {}, **body}
        return self.request("POST", f"/v1/skills/{name}/invoke", body, headers, key=key)

    def split(self, name: str, weights: Mapping[str, float], **more: Any) -> Any:
        reply = self.request("PUT", f"/v1/skills/{name}/route", {"weights": weights, **more})
        assert reply.status == 200, reply.text
        return reply.json

    def versions(self, name: str) -> dict[str, Any]:
        listed = self.get(f"/v1/skills/{name}").json.get("versions", [])
        return {version["version"]: version for version in listed}

    def weights(self, name: str) -> dict[str, float]:
        return {version: v["weight"] for version, v in self.versions(name).items() if v["weight"]}

    def healthy(self, name: str, version: str | None = None) -> int:
        versions = [v for key, v in self.versions(name).items() if version in (None, key)]
        return sum(instance["healthy"] for v in versions for instance in v["instances"])

    def wait_for(self, name: str, version: str | None = None, instances: int = 1) -> None:
        """Until the skill has a route, and the version that many healthy instances."""
        eventually(
            lambda: self.healthy(name, version) >= instances and self.weights(name),
            what=f"{instances} healthy of {name} {version or ''}",
        )

    def is_ready(self) -> bool:
        try:
            return self.get("/readyz").status == 200
        except OSError:
            return False

    def wait_until_ready(self) -> None:
        self.process.wait_until(self.is_ready)

    def cli(self, *arguments: object, **more: Any) -> subprocess.CompletedProcess[str]:
        """Run an operator's command against this gateway."""
        key = more.pop("key", self.key) or ""
        environment = clean_environment() | {"SKILLWAY_URL": self.url, "SKILLWAY_API_KEY": key}
        return run_skillway(*arguments, env=environment | more.pop("env", {}), **more)


def run_skillway(*arguments: object, **more: Any) -> subprocess.CompletedProcess[str]:
    settings = {"env": clean_environment(), "timeout": 180, **more}
    command = [*SKILLWAY, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **settings)
