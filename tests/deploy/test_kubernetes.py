"""A real API server checks the manifests; the pods' commands then run as local processes."""

import base64
import json
import re
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from skillway.dev.programs import installed_program
from tests.support.cluster import Cluster
from tests.support.data import ROOT
from tools.harness.gateway import Gateway
from tools.harness.ports import reserved_port
from tools.harness.postgres import Postgres
from tools.harness.processes import Process, clean_environment, eventually

pytestmark = pytest.mark.slow

FOLDERS = sorted(path.parent for path in (ROOT / "k8s").rglob("kustomization.yaml"))
DRY_RUN = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        # A dry run creates no namespace for the objects that follow it.
        for namespace in (ROOT / "k8s").rglob("namespace.yaml"):
            started.kubectl("apply", "-f", namespace)
        yield started


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_each_folder_passes_a_server_side_dry_run(cluster, folder):
    assert "server dry run" in cluster.kubectl(*DRY_RUN, "-k", folder)


@pytest.mark.parametrize("folder", ["consul", "gateway", "skill"])
def test_the_dry_run_refuses_a_pod_that_is_not_restricted(cluster, folder):
    text = cluster.kubectl("kustomize", ROOT / "k8s" / folder)
    lax = text.replace("runAsNonRoot: true", "runAsNonRoot: false")
    assert "PodSecurity" in cluster.run(*DRY_RUN, "-f", "-", stdin=lax).stderr


def test_selectors_pick_out_one_workload_each(cluster):
    text = "---\n".join(cluster.kubectl("kustomize", ROOT / name) for name in ("k8s", "k8s/canary"))
    specs = [(item["metadata"], item.get("spec", {})) for item in yaml.safe_load_all(text)]
    pods = [
        (m["namespace"], s["template"]["metadata"]["labels"]) for m, s in specs if "template" in s
    ]
    for metadata, spec in specs:
        if selector := spec.get("selector"):
            wanted = selector.get("matchLabels", selector).items()
            found = [ns for ns, labels in pods if wanted <= labels.items()]
            assert found == [metadata["namespace"]], metadata["name"]


def test_each_build_gets_a_deployment_of_its_own_whatever_its_id(cluster, path_with):
    def deploy(build):
        command = [ROOT / "k8s/build.sh", "apply", build, *DRY_RUN[1:], "-o", "json"]
        environment = cluster.environment | {"PATH": path_with(cluster.kubectl_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    builds = ["1234567", "1e34567", "a" * 64, "a" * 63 + "b", "Main.7", "main-7", "main-"]
    names = set()
    for build in builds:
        done = deploy(build)
        assert done.returncode == 0, done.stderr
        [made] = (item for item in json.loads(done.stdout)["items"] if item["kind"] == "Deployment")
        [container] = made["spec"]["template"]["spec"]["containers"]
        assert {"name": "SKILLWAY_BUILD", "value": build} in container["env"]
        assert container["image"].endswith(f":{build}")
        names.add(made["metadata"]["name"])
    assert len(names) == len(builds)
    assert "Use a commit hash" in deploy("feature/x").stderr


class LocalPods:
    """Does a kubelet's work on loopback: arguments, variables and volumes from the API server."""

    def __init__(self, cluster, folder, stack, path):
        self.cluster, self.folder, self.stack, self.path = cluster, folder, stack, path
        self.gossip = [reserved_port() for _ in range(4)]
        self.http = [reserved_port() for _ in range(4)]

    def get(self, namespace, kind, name):
        return json.loads(self.cluster.kubectl("get", "-n", namespace, kind, name, "-o", "json"))

    def secret(self, namespace, name):
        data = self.get(namespace, "secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def local(self, text):
        servers = ", ".join(f'"127.0.0.1:{port}"' for port in self.gossip[:3])
        text = text.replace('"consul-server.consul.svc"', servers).replace("0.0.0.0", "127.0.0.1")
        return text.replace("consul-agent.consul.svc:8500", f"127.0.0.1:{self.http[3]}")

    def start(self, namespace, workload, pod, ports=None, more=()):
        spec = self.get(namespace, *workload.split("/"))["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        root = self.folder / pod
        variables = {each["name"]: self._value(namespace, pod, each) for each in container["env"]}

        def local(text):
            text = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], self.local(text))
            text = re.sub(r"(?<=[= ])/(etc|consul)/", lambda found: f"{root}{found[0]}", text)
            return re.sub(r"(?<=:)\d+$", lambda found: str(ports[int(found[0])]), text)

        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in container["volumeMounts"]:
            (place := root / mount["mountPath"][1:]).mkdir(parents=True)
            for name, text in self._files(namespace, volumes.get(mount["name"], {})).items():
                (place / name).write_text(local(text))
        command = [*container.get("command", ["skillway"]), *map(local, container["args"]), *more]
        # The Consul of the tests is older than this setting.
        command = [word for word in command if "server_rejoin_age_max" not in word]
        environment = clean_environment() | variables | {"PATH": self.path}
        process = Process(command, root / "log", environment, root)
        self.stack.callback(process.kill)
        return process

    def start_consul(self, workload, number):
        ports = f"http={self.http[number]} serf_lan={self.gossip[number]} server={reserved_port()}"
        more = ["-bind=127.0.0.1", f"-hcl=ports {{{ports}}}"]
        return self.start("consul", workload, f"consul-{number}", more=more)

    def _value(self, namespace, pod, variable):
        match variable.get("valueFrom"):
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self.secret(namespace, name)[key]
            case {"fieldRef": {"fieldPath": field}}:
                return "127.0.0.1" if field == "status.podIP" else pod
        return self.local(variable["value"])

    def _files(self, namespace, volume):
        if "configMap" in volume:
            return self.get(namespace, "configmap", volume["configMap"]["name"])["data"]
        return self.secret(namespace, volume["secret"]["secretName"]) if "secret" in volume else {}


@pytest.mark.manual("deploying.md", "Installing", "Deploying a build")
def test_the_documented_install_makes_a_working_mesh_with_acls(
    cluster, tmp_path, path_with, manual
):
    install, deploy = manual.take("sh")
    path = path_with(cluster.kubectl_path, installed_program("consul", "consul"))
    with Postgres() as postgres, ExitStack() as stack:
        pods = LocalPods(cluster, tmp_path, stack, path)
        environment = cluster.environment | {
            "PATH": path,
            "CONSUL": "consul",
            "CONSUL_HTTP_ADDR": f"127.0.0.1:{pods.http[0]}",
        }
        steps = re.sub(r"postgresql://\S+", postgres.url, install)
        script = Process(["sh", "-ec", steps], tmp_path / "install.log", environment, ROOT)
        stack.callback(script.kill)
        script.wait_until(lambda: "secret/consul-agent created" in script.log)
        servers = [pods.start_consul("statefulset/consul-server", number) for number in range(3)]
        assert script.popen.wait(180) == 0, script.log + servers[0].log
        agent = pods.start_consul("daemonset/consul-agent", 3)
        agent.wait_until(lambda: "Synced node info" in agent.log)

        keys = pods.secret("skillway", "gateway-keys")
        ports = {8080: reserved_port(), 50051: reserved_port()}
        process = pods.start("skillway", "deployment/gateway", "gateway", ports)
        gateway = Gateway(process, f"127.0.0.1:{ports[8080]}", "", keys["operator"])
        pods.start("weather", "deployment/get-weather", "stable", {50100: reserved_port()})
        gateway.wait_until_ready()
        gateway.wait_for("get_weather", "1.0.0")
        assert gateway.invoke("get_weather", {"city": "Beijing"}, key=keys["app"]).data

        subprocess.run(["sh", "-ec", deploy], cwd=ROOT, env=environment, check=True)
        pods.start("weather", "deployment/get-weather-4f2a9c1", "canary", {50100: reserved_port()})
        secrets = cluster.kubectl("get", "secrets", "-A", "-o", "yaml")
        subprocess.run(["sh", "-ec", steps], cwd=ROOT, env=environment, check=True)
        assert cluster.kubectl("get", "secrets", "-A", "-o", "yaml") == secrets
        gateway.wait_for("get_weather", "1.0.0+4f2a9c1")
        assert gateway.weights("get_weather") == {"1.0.0": 100}
        assert gateway.cli("rollout", "start", "get_*", "+4f2a9c1").returncode == 0
        eventually(lambda: "skillway_rollout_deciding 1.0" in gateway.get("/metrics").text)

        team = {"CONSUL_HTTP_TOKEN": pods.secret("weather", "consul-token")["token"]}
        command = ["skillway", "serve", "skillway.skill_services.examples.calculator"]
        foreign = subprocess.run(
            command, env=environment | team, capture_output=True, text=True, timeout=90
        )
        assert "does not let this token" in foreign.stderr
