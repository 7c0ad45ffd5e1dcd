"""TLS on both fronts, to Consul, and mutual between gateway and skill."""

import datetime
import ipaddress
import ssl
import urllib.request

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from skillway import Client
from skillway.transport.network import Tls
from tools.harness.gateway import run_skillway
from tools.harness.mesh import Mesh, local_consul
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

ORDERS = "skillway.skill_services.examples.orders"


def write_certificates(folder, names):
    def issue(name, issuer=None, issuer_key=None):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        hosts = [x509.DNSName(name), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        day, signer = datetime.timedelta(days=1), issuer_key or key
        usage = x509.KeyUsage(True, False, False, False, False, not issuer, False, False, False)
        builder = x509.CertificateBuilder(
            issuer or subject,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        for extension, critical in (
            (x509.BasicConstraints(not issuer, None), True),
            (usage, True),
            (x509.SubjectAlternativeName(hosts), False),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
        ):
            builder = builder.add_extension(extension, critical)
        pem = serialization.Encoding.PEM
        (folder / f"{name}.crt").write_bytes(
            builder.sign(signer, hashes.SHA256()).public_bytes(pem)
        )
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        (folder / f"{name}.key").write_bytes(key.private_bytes(pem, *plain))
        return subject, key

    authority = issue("ca")
    for name in names:
        issue(name, *authority)


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    write_certificates(folder, ("consul", "skill", "skillway-gateway"))
    consul = local_consul(
        folder / "agent",
        ca_file=str(folder / "ca.crt"),
        cert_file=str(folder / "consul.crt"),
        key_file=str(folder / "consul.key"),
        verify_incoming_https=True,
    )
    consul.ports["https"] = reserved_port()
    with consul, Mesh(folder, consul=consul) as started:
        started.environment |= {
            "CONSUL_HTTP_ADDR": f"https://127.0.0.1:{consul.ports['https']}",
            "CONSUL_CACERT": "ca.crt",
            "CONSUL_CLIENT_CERT": "skill.crt",
            "CONSUL_CLIENT_KEY": "skill.key",
        }
        started.serve(
            ORDERS, "--tls-cert", "skill.crt", "--tls-key", "skill.key", "--tls-ca", "ca.crt"
        )
        yield started


def as_client(name):
    return (
        "--skill-tls-ca",
        "ca.crt",
        "--skill-tls-cert",
        f"{name}.crt",
        "--skill-tls-key",
        f"{name}.key",
    )


def test_a_workflow_runs_with_every_connection_encrypted(mesh):
    front = ("--tls-cert", "skillway-gateway.crt", "--tls-key", "skillway-gateway.key")
    gateway = mesh.gateway(
        *front, *as_client("skillway-gateway"), "--skill-tls-name", "skill", wait=False
    )
    gateway.process.wait_until(lambda: "Ready" in gateway.process.log)
    authority = mesh.folder / "ca.crt"
    with Client(gateway.grpc, tls=Tls(ca=authority)) as client:
        eventually(lambda: client.invoke("order_list").status == "success")
        assert client.invoke("order_place", {"item": "laptop"}).error.details["undone"]
    with Client(gateway.grpc) as plain:
        assert plain.invoke("order_list").error.code == "unavailable"
    url = f"https://{gateway.http}"
    assert (
        urllib.request.urlopen(
            f"{url}/readyz", context=ssl.create_default_context(cafile=authority)
        ).status
        == 200
    )
    assert (
        "order_list"
        in gateway.cli("skills", "--url", url, env={"SSL_CERT_FILE": str(authority)}).stdout
    )
    assert "CERTIFICATE_VERIFY_FAILED" in run_skillway("skills", "--url", url).stderr


@pytest.mark.parametrize("options", [as_client("skill"), ("--skill-tls-ca", "ca.crt"), ()])
def test_a_skill_accepts_only_a_gateways_certificate(mesh, options):
    gateway = mesh.gateway(*options)
    eventually(lambda: gateway.weights("order_list"))
    assert gateway.invoke("order_list").code == "unavailable"
