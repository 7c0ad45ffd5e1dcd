"""The settings that are written for releases of Consul which the tests cannot run."""

import json
import os

import pytest
import yaml
from semver import Version

from skillway.contracts.errors import SkillwayError
from skillway.dev.consul_releases import settings_for
from tests.support.data import ROOT
from tools.harness.mesh import local_consul

REJOIN = "server_rejoin_age_max"


def config_for(said, folder, monkeypatch):
    program = folder / "consul"
    program.write_text(f"#!/bin/sh\necho '{said}'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    consul = local_consul(folder / "agent", keep=True)
    consul.start()
    consul.stop()
    return json.loads((folder / "agent" / "consul.json").read_text())


def wanted_by(tag):
    return settings_for(Version.parse(tag, optional_minor_and_patch=True))[REJOIN]


@pytest.mark.parametrize(
    ("release", "grpc_tls", "rejoin"),
    [
        ("1.7.3", None, None),
        ("1.13.9", None, None),
        ("1.14.0-beta1", -1, None),
        ("1.15.2", -1, None),
        ("1.15.3", -1, "87600h"),
        ("1.22.1+ent", -1, "87600h"),
        ("2.0.3", -1, "87600h"),
    ],
)
def test_each_release_gets_the_settings_that_it_knows(
    release, grpc_tls, rejoin, tmp_path, monkeypatch
):
    config = config_for(f"Consul v{release}\nRevision 1234", tmp_path, monkeypatch)
    assert (config["ports"].get("grpc_tls"), config.get(REJOIN)) == (grpc_tls, rejoin)
    assert config["ports"]["dns"] == -1
    assert "limits" not in config


def test_a_program_that_is_not_consul_is_named(tmp_path, monkeypatch):
    with pytest.raises(SkillwayError, match="names no release of Consul"):
        config_for("something else", tmp_path, monkeypatch)


def test_the_server_in_compose_starts_after_a_long_time_off():
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["consul"]
    config = json.loads(service["environment"]["CONSUL_LOCAL_CONFIG"])
    assert config == {REJOIN: wanted_by(service["image"].partition(":")[2])}


def test_the_servers_in_kubernetes_start_after_a_long_time_off():
    folder = ROOT / "k8s" / "consul"
    [image] = yaml.safe_load((folder / "kustomization.yaml").read_text())["images"]
    servers = next(yaml.safe_load_all((folder / "servers.yaml").read_text()))
    [container] = servers["spec"]["template"]["spec"]["containers"]
    assert f'-hcl={REJOIN}="{wanted_by(image["newTag"])}"' in container["args"]
