"""No Docker engine is needed: the services' commands run as local processes."""

import json
import re
import shutil
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from urllib.parse import urlsplit

import psycopg
import pytest

from skillway.skill_services.importing import skill_files
from tests.support.collector import Collector
from tests.support.data import ROOT
from tests.support.programs import program
from tools.harness.gateway import Gateway
from tools.harness.ports import reserved_port
from tools.harness.postgres import Postgres
from tools.harness.processes import Process, clean_environment, eventually

pytestmark = pytest.mark.slow

SECRETS = ("POSTGRES_PASSWORD", "OPERATOR_KEY", "APP_KEY", "METRICS_KEY")


@pytest.fixture
def checkout(tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    return tmp_path


def services_in(checkout):
    command = [program("docker-compose"), "config", "--format", "json"]
    environment = {k: v for k, v in clean_environment().items() if k not in SECRETS}
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def make_secrets(checkout):
    subprocess.run([checkout / "deploy/compose.sh", "secrets"], check=True)
    return dict(line.split("=", 1) for line in (checkout / ".env").read_text().splitlines())


def test_the_file_is_valid_has_no_secret_and_publishes_on_loopback_only(checkout):
    services = services_in(checkout)
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}
    assert [name for name in services if "healthcheck" not in services[name]] == ["first-split"]
    given = services["gateway"]["environment"] | services["postgres"]["environment"]
    assert {given[name] for name in SECRETS} == {""}
    examples = {path.stem for path in skill_files(ROOT / "skill_services/examples")}
    commands = (service.get("command") or [""] for service in services.values())
    assert {words[1].split(".")[-1] for words in commands if words[0] == "serve"} == examples


def test_secrets_are_made_once_and_keep_what_the_user_wrote(checkout):
    (checkout / ".env").write_text("APP_KEY=mine\r\nOPERATOR_KEY=\r\nSKILLWAY_MODEL=small")
    first = make_secrets(checkout)
    assert (first["APP_KEY"], first["SKILLWAY_MODEL"]) == ("mine", "small")
    assert len({first[name] for name in SECRETS} - {""}) == len(SECRETS)
    assert make_secrets(checkout) == first
    assert (checkout / ".env").stat().st_mode & 0o077 == 0
    assert services_in(checkout)["gateway"]["environment"]["OPERATOR_KEY"] == first["OPERATOR_KEY"]


class LocalServices:
    """Runs services on loopback, with other ports, and folders for their volumes."""

    def __init__(self, services, folder, stack, path, ports):
        self.services, self.folder, self.stack, self.path = services, folder, stack, path
        self.ports = defaultdict(reserved_port, ports)
        self.processes = {}

    def local(self, name, text):
        def port(found):
            # Each skill has this one to itself.
            return str(self.ports[name if found[0] == "50100" else found[0]])

        hosts = "|".join(self.services)
        text = re.sub(rf"0\.0\.0\.0|(?<![\w-])({hosts})(?=:\d+\b)", "127.0.0.1", text)
        text = re.sub(r"\b(8500|5432|4317|8080|50051|50100)\b", port, text)
        for volume in self.services[name].get("volumes", ()):
            (self.folder / volume["source"]).mkdir(exist_ok=True)
            text = text.replace(volume["target"], str(self.folder / volume["source"]))
        return text

    def environment(self, name):
        own = self.services[name].get("environment", {})
        consul = {"CONSUL_HTTP_ADDR": f"127.0.0.1:{self.ports['8500']}", "PATH": self.path}
        return clean_environment() | consul | {k: self.local(name, v) for k, v in own.items()}

    def start(self, name, entrypoint=("skillway",), more=()):
        service = self.services[name]
        for needed in service.get("depends_on", {}).keys() - {"postgres"}:
            self.wait_until_healthy(needed)
        words = [self.local(name, word) for word in service["command"]]
        if "--advertise" in words:
            assert words[words.index("--advertise") + 1] == name
            words[words.index("--advertise") + 1] = "127.0.0.1"
        command = [*(service.get("entrypoint") or entrypoint), *words, *more]
        log = self.folder / f"{name}.log"
        self.processes[name] = Process(command, log, self.environment(name), self.folder)
        self.stack.callback(self.processes[name].kill)
        return self.processes[name]

    def is_healthy(self, name):
        check = [self.local(name, word) for word in self.services[name]["healthcheck"]["test"][1:]]
        return not subprocess.run(check, env=self.environment(name), capture_output=True).returncode

    def wait_until_healthy(self, name):
        self.processes[name].wait_until(lambda: self.is_healthy(name))

    def start_consul(self):
        # The image's entrypoint adds the data folder.
        ports = {"http": self.ports["8500"], "serf_lan": reserved_port(), "server": reserved_port()}
        config = {"ports": ports | {"serf_wan": -1, "dns": -1}, "disable_update_check": True}
        config |= {"data_dir": str(self.folder / "consul"), "performance": {"raft_multiplier": 1}}
        (self.folder / "consul.json").write_text(json.dumps(config))
        self.start("consul", ["consul"], ["-config-file=consul.json"])


@pytest.mark.manual("deploying.md", "A first call")
def test_the_services_own_commands_make_a_working_mesh(checkout, path_with, manual):
    keys = make_secrets(checkout)
    services = services_in(checkout)
    with Postgres() as postgres, Collector() as jaeger, ExitStack() as stack:
        with psycopg.connect(postgres.url, autocommit=True) as database:
            database.execute(
                f"CREATE DATABASE {services['postgres']['environment']['POSTGRES_USER']}"
            )
        ports = {"5432": urlsplit(postgres.url).port, "4317": jaeger.port}
        local = LocalServices(services, checkout, stack, path_with(program("consul")), ports)
        assert not any(map(local.is_healthy, ("consul", "gateway", "mail")))
        local.start_consul()
        ours = services.keys() - {"consul", "postgres", "jaeger"}
        for name in sorted(ours, key=lambda name: (name == "first-split", name == "weather-v2")):
            local.start(name)
        split = local.processes["first-split"]
        assert split.popen.wait(120) == 0, split.log
        for name in ours - {"first-split"}:
            local.wait_until_healthy(name)

        address = f"127.0.0.1:{local.ports['8080']}"
        gateway = Gateway(local.processes["gateway"], address, "", keys["OPERATOR_KEY"])
        eventually(lambda: gateway.weights("get_weather") == {"1.0.0": 90, "2.0.0": 10})
        assert gateway.versions("get_weather")["1.0.0"]["stable"]
        documented = local.local("gateway", *manual.take("sh"))
        called = subprocess.run(
            ["sh", "-ec", documented], cwd=checkout, capture_output=True, text=True, check=True
        )
        result = json.loads(called.stdout)
        assert result["data"]["city"] == "Beijing"
        gateway.wait_for("order_place")
        assert gateway.invoke("order_place", {"item": "notebook"}).code == "success"
        assert gateway.get("/v1/skills", key="").status == 401
        assert "get_weather" in gateway.get("/metrics", key=keys["METRICS_KEY"]).text

        gateway.split("get_weather", {"1.0.0": 100})
        assert local.start("first-split").popen.wait(60) == 0
        assert gateway.weights("get_weather") == {"1.0.0": 100}
        eventually(lambda: len({span.service for span in jaeger.trace(result["trace_id"])}) == 2)


def test_the_image_is_sent_every_file_that_it_copies_and_no_other():
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    copies = [line.split()[1:-1] for line in lines if re.match("COPY [^-]", line)]
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    copied = {name for names in copies for name in names}
    assert "*" in ignored
    assert copied == {line[1:] for line in ignored if line.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
    assert {link.name for link in (ROOT / "skillway").iterdir() if link.is_symlink()} <= copied
