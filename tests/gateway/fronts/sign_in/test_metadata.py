"""What a gateway tells a client that has not signed in. No test here reaches an issuer."""

import jsonschema_rs
import pytest
import yaml

from skillway.gateway.access.config import Config
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

PATH = "/.well-known/oauth-protected-resource"
ORIGIN = f"http://127.0.0.1:{reserved_port()}"
ISSUER = f"{ORIGIN}/realms/staff"
OIDC = {
    "issuer": ISSUER,
    "audience": "skillway",
    "client_id": "console",
    "scopes": ["openid", "offline_access", "api://skillway/access"],
}
KEYS_ONLY = "callers: {ops: {key_env: OPS, roles: []}}"


def start(mesh, *options):
    config = mesh.write("config.yaml", yaml.safe_dump({"oidc": OIDC}))
    return mesh.gateway("--config", config, *options, env={"OPS": "ops-key"})


@pytest.fixture(scope="module")
def gateway(module_mesh):
    return start(module_mesh)


def challenge(gateway, method="GET", path="/v1/skills", **more):
    reply = gateway.request(method, path, **more)
    assert reply.status == 401
    return reply.headers["WWW-Authenticate"]


@pytest.mark.parametrize(("path", "suffix"), [("/mcp", "/mcp"), ("/v1/chat/completions", "")])
def test_a_401_points_to_metadata_that_describes_what_was_asked_for(gateway, path, suffix):
    assert challenge(gateway, "POST", path) == (
        f'Bearer resource_metadata="{gateway.url}{PATH}{suffix}", '
        'scope="openid api://skillway/access"'
    )
    metadata = gateway.get(PATH + suffix).json
    assert metadata["resource"] == gateway.url + suffix
    assert metadata["authorization_servers"] == [ISSUER]
    assert metadata["scopes_supported"] == ["openid", "api://skillway/access"]
    own = {"client_id": "console", "scope": "openid offline_access api://skillway/access"}
    assert metadata["skillway_sign_in"] == own
    components = gateway.get("/openapi.json").json["components"]
    schema = components["schemas"]["ResourceMetadata"] | {"components": components}
    jsonschema_rs.validate(schema | {"additionalProperties": False}, metadata)


def test_a_refused_credential_is_called_invalid(gateway):
    assert challenge(gateway, key="guess").startswith('Bearer error="invalid_token", resource_')


@pytest.mark.parametrize("host", ["localhost:8080", "Skills.Example.com", "[::1]:80", "a_b"])
def test_without_a_public_url_the_resource_is_what_the_client_called(gateway, host):
    url, headers = f"http://{host.lower()}", {"Host": host}
    assert gateway.get(f"{PATH}/mcp", headers=headers).json["resource"] == f"{url}/mcp"
    assert f'"{url}{PATH}"' in challenge(gateway, headers=headers)


@pytest.mark.parametrize("host", ['a", scope="all', "a\\", "user@a", "a/b", "é", "a" * 300, ""])
def test_a_host_that_is_no_host_gives_way_to_the_gateways_address(gateway, host):
    assert challenge(gateway, headers={"Host": host}) == challenge(gateway)
    assert gateway.get(PATH, headers={"Host": host}).json["resource"] == gateway.url


@pytest.mark.parametrize(("method", "status"), [("OPTIONS", 204), ("GET", 200)])
def test_a_page_of_any_origin_may_read_the_metadata_and_nothing_else(gateway, method, status):
    headers = {"Origin": "https://app.example.com"}
    reply = gateway.request(method, f"{PATH}/mcp", headers=headers)
    allowed = [reply.headers[f"Access-Control-Allow-{what}"] for what in ("Origin", "Headers")]
    assert (reply.status, allowed) == (status, ["*", "*"])
    other = gateway.request(method, "/v1/skills", headers=headers)
    assert "Access-Control-Allow-Origin" not in other.headers


def test_the_public_url_wins_and_a_reload_changes_what_is_said(mesh):
    public = "https://example.com/skills"
    gateway = start(mesh, "--public-url", f"{public}/")
    assert gateway.get(f"{PATH}/mcp").json["resource"] == f"{public}/mcp"
    assert f'"{public}{PATH}"' in challenge(gateway)
    page = gateway.get("/").headers
    assert page["Content-Security-Policy"].endswith(f"connect-src 'self' {ORIGIN}")

    other = f"http://localhost:{reserved_port()}"
    mesh.write("config.yaml", yaml.safe_dump({"oidc": OIDC | {"authorization_server": other}}))
    eventually(lambda: gateway.get(PATH).json["authorization_servers"] == [other])
    assert gateway.get("/").headers["Content-Security-Policy"].endswith(f"'self' {other}")

    mesh.write("config.yaml", KEYS_ONLY)
    eventually(lambda: gateway.get(PATH).status == 404)
    assert challenge(gateway) == "Bearer"
    again = gateway.get("/", headers={"If-None-Match": page["ETag"]})
    assert again.status == 200
    assert again.headers["Content-Security-Policy"].endswith("connect-src 'self'")
    refused = gateway.cli("login", "--no-browser")
    assert (refused.returncode, "has no sign-in" in refused.stderr) == (1, True)


@pytest.mark.manual("sign-in.md", "Keycloak", "Microsoft Entra")
def test_the_manuals_settings_are_valid(manual):
    configs = [Config.model_validate(yaml.safe_load(text)) for text in manual.take("yaml")]
    assert [config.upstreams["crm"].grant for config in configs] == [
        "token_exchange",
        "on_behalf_of",
    ]


@pytest.mark.manual("sign-in.md", "MCP clients")
def test_the_manual_shows_the_real_challenge(mesh, manual):
    config = mesh.write("config.yaml", yaml.safe_dump({"oidc": OIDC | {"scopes": ["openid"]}}))
    gateway = mesh.gateway("--config", config, "--public-url", "https://skillway.example.com")
    assert manual.take("http") == [f"WWW-Authenticate: {challenge(gateway, 'POST', '/mcp')}\n"]
