import pytest

from skillway.contracts.errors import SkillwayError
from skillway.discovery.consul_settings import ConsulSettings
from tests.discovery.simulated import simulated_process
from tests.support.probes import ask_consul, probed_gateway
from tools.harness.consul_proxy import by_request
from tools.harness.mesh import Mesh, local_consul
from tools.harness.processes import eventually


@pytest.mark.parametrize(
    ("address", "ssl", "url"),
    [
        ("", "", "http://127.0.0.1:8500"),
        ("consul:8500", "", "http://consul:8500"),
        ("consul", "", "http://consul:80"),
        ("consul", "true", "https://consul:443"),
        ("consul:80", "true", "https://consul:80"),
        ("http://consul:8501/", "1", "https://consul:8501"),
        ("https://consul.example.com", "", "https://consul.example.com:443"),
        ("https://example.com/consul/", "", "https://example.com:443/consul"),
        ("[::1]:8500", "", "http://[::1]:8500"),
        ("http://[::1]", "", "http://[::1]:80"),
    ],
)
def test_an_address_means_what_it_means_to_the_consul_command(address, ssl, url):
    environment = {"CONSUL_HTTP_ADDR": address, "CONSUL_HTTP_SSL": ssl}
    assert ConsulSettings.from_environment(environment).url == url


@pytest.mark.parametrize(
    "address", ["unix://", "ftp://consul", "consul:port", "consul:99999", ":8500", "a:b@consul"]
)
def test_a_wrong_address_is_refused_with_the_right_forms(address):
    with pytest.raises(SkillwayError, match="unix:///PATH"):
        ConsulSettings.from_environment({"CONSUL_HTTP_ADDR": address})


def test_a_missing_token_file_is_named(tmp_path):
    with pytest.raises(SkillwayError, match=r"absent.*CONSUL_HTTP_TOKEN_FILE"):
        ConsulSettings.from_environment({"CONSUL_HTTP_TOKEN_FILE": str(tmp_path / "absent")})


async def test_consul_may_be_under_a_path_of_a_proxy(mesh):
    async with (
        by_request([mesh.consul.address], "/consul") as address,
        simulated_process(f"http://{address}/consul", "one", 1, mesh.name),
    ):
        eventually(lambda: ask_consul(mesh.consul, f"catalog/service/{mesh.name}-one_0"))


def test_a_mesh_works_over_a_unix_socket(tmp_path_factory):
    # A socket's path must be short.
    folder = tmp_path_factory.mktemp("unix")
    address = f"unix://{folder}/http.sock"
    consul = local_consul(folder / "consul", addresses={"http": f"127.0.0.1 {address}"})
    with consul, Mesh(folder, consul=consul) as mesh:
        mesh.environment["CONSUL_HTTP_ADDR"] = address
        gateway, _ = probed_gateway(mesh)
        assert gateway.invoke("look").code == "success"
