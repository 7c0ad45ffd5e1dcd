"""A mesh whose gateway accepts the tokens of a real OpenID server."""

import pytest

from tests.support.openid_server import AUDIENCE, CONSOLE_CLIENT, DEFAULTS, OpenIdServer

SKILLS = """
from skillway import Context, skill

@skill(version="1.0.0", effect="read")
async def whoami(context: Context) -> str:
    "Names the caller and the user."
    return f"{context.caller} {context.user}"
"""
CONFIG = """
callers:
  ops: {{key_env: OPS, roles: [staff]}}
roles:
  staff: {{skills: ["*"]}}
  manager: {{}}
oidc: {{issuer: "{issuer}", audience: "{audience}", client_id: {client}}}
"""


def write_config(mesh, issuer, audience=AUDIENCE):
    text = CONFIG.format(issuer=issuer.url, audience=audience, client=CONSOLE_CLIENT)
    return mesh.write("sign-in.yaml", text)


@pytest.fixture(scope="module")
def running_issuer(module_mesh):
    with OpenIdServer(module_mesh.folder) as started:
        yield started


@pytest.fixture
def issuer(running_issuer):
    yield running_issuer
    running_issuer.configure(**DEFAULTS)


@pytest.fixture(scope="module")
def gateway(module_mesh, running_issuer, model):
    skills = module_mesh.write("whoami.py", SKILLS)
    module_mesh.serve(skills, "skillway.skill_services.examples.calculator", wait=False)
    config = write_config(module_mesh, running_issuer)
    options = ("--config", config, "--model-url", model.url, "--model", "scripted")
    started = module_mesh.gateway(*options, env={"OPS": "ops-key"}, key="ops-key")
    started.wait_for("whoami")
    started.wait_for("calculator")
    return started


@pytest.fixture
def url_audience(module_mesh, issuer, gateway):
    """The issuer makes a client's `resource` the audience, and the gateway expects its own URL."""

    def expect(audience, resource):
        write_config(module_mesh, issuer, audience)
        path = "/.well-known/oauth-protected-resource"
        gateway.process.wait_until(
            lambda: gateway.get(path).json["skillway_sign_in"].get("resource") == resource
        )

    issuer.configure(audience=None)
    expect(url := f"{gateway.url}/mcp", url)
    yield url
    expect(AUDIENCE, None)
