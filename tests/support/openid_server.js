// A real OpenID server on loopback. openid_server.py starts it and says how to use it.

const { createPublicKey, generateKeyPairSync, randomUUID, sign, verify } = require("node:crypto");
const { createServer } = require("node:http");
const { json, text } = require("node:stream/consumers");
const { Provider, errors } = require("oidc-provider");

const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const DAY = 86400;
const KEY_ID = randomUUID();
const LOGIN_PAGE = `<!doctype html><title>Issuer</title><link rel="icon" href="data:,">
<form method="post"><label>User <input name="user"></label><button>Continue</button>
<button name="cancel" value="1">Cancel</button></form>`;

const [port, given] = process.argv.slice(2);
const issuer = `http://127.0.0.1:${port}`;
const settings = JSON.parse(given);
const requests = [];
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

// As RFC 8252 asks, a native client's loopback redirect may have any port.
const publicClient = (client_id) => ({
  client_id,
  application_type: "native",
  token_endpoint_auth_method: "none",
  grant_types: ["authorization_code", "refresh_token"],
  redirect_uris: ["127.0.0.1", "localhost"].flatMap((h) => [`http://${h}/`, `http://${h}/callback`]),
});
const confidentialClient = ([client_id, client_secret]) => ({
  client_id, client_secret, grant_types: [EXCHANGE], response_types: [], redirect_uris: [],
});

const provider = new Provider(issuer, {
  clients: [
    ...settings.public_clients.map(publicClient),
    ...Object.entries(settings.confidential_clients).map(confidentialClient),
  ],
  jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: KEY_ID, alg: "RS256", use: "sig" }] },
  cookies: { keys: [randomUUID()] },
  clientBasedCORS: () => true,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
  extraTokenClaims: (_, token) => ({ azp: token.clientId, ...settings.users[token.accountId] }),
  issueRefreshToken: () => settings.refresh_tokens,
  ttl: {
    AccessToken: () => settings.lifetime,
    ...Object.fromEntries(["Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((k) => [k, DAY])),
  },
  features: {
    devInteractions: { enabled: false },
    revocation: { enabled: true, allowedPolicy: (_, client, token) => token.clientId === client.clientId },
    resourceIndicators: {
      enabled: true,
      defaultResource: (_, __, oneOf) => oneOf?.[0] ?? "urn:skillway",
      useGrantedResource: () => true,
      getResourceServerInfo: (_, resource) => ({
        scope: "skills", audience: settings.audience ?? resource, accessTokenFormat: "jwt",
      }),
    },
  },
});

const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");

function signed(claims) {
  const content = `${encode({ alg: "RS256", typ: "at+jwt", kid: KEY_ID })}.${encode(claims)}`;
  return `${content}.${sign("sha256", Buffer.from(content), privateKey).toString("base64url")}`;
}

function liveClaims(token = "") {
  const [header, payload, signature = ""] = token.split(".");
  const content = Buffer.from(`${header}.${payload}`);
  const genuine = verify("sha256", content, createPublicKey(privateKey), Buffer.from(signature, "base64url"));
  const claims = genuine && JSON.parse(Buffer.from(payload, "base64url"));
  return claims && claims.exp > Date.now() / 1000 ? claims : null;
}

function exchange(ctx) {
  const { subject_token, subject_token_type, audience, scope } = ctx.oidc.params;
  const subject = subject_token_type === ACCESS_TOKEN && liveClaims(subject_token);
  // RFC 8693, section 2.2.2, names these errors.
  if (!subject) throw new errors.InvalidRequest("subject_token is not a live access token");
  if (!audience || settings.refused_audiences.includes(audience)) throw new errors.InvalidTarget();
  const [iat, expires_in] = [Math.floor(Date.now() / 1000), settings.exchanged_lifetime];
  const { clientId } = ctx.oidc.client;
  const own = { aud: audience, azp: clientId, client_id: clientId, scope, jti: randomUUID() };
  const access_token = signed({ ...subject, ...own, iat, exp: iat + expires_in });
  ctx.body = { access_token, issued_token_type: ACCESS_TOKEN, token_type: "Bearer", expires_in };
}
provider.registerGrantType(EXCHANGE, exchange,
  ["subject_token", "subject_token_type", "requested_token_type", "audience", "scope"]);

provider.use(async (ctx, next) => {
  await next();
  if (!["authorization", "token", "revocation"].includes(ctx.oidc?.route)) return;
  requests.push({ route: ctx.oidc.route, status: ctx.status, ...ctx.query, ...ctx.oidc.body });
});

// Signing in asks for a name only, and consent is given without asking.
async function interact(request, response) {
  const { prompt, params, session, grantId } = await provider.interactionDetails(request, response);
  const finish = (result) => provider.interactionFinished(request, response, result);
  if (prompt.name === "login") {
    if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(LOGIN_PAGE);
    const form = new URLSearchParams(await text(request));
    const known = !form.has("cancel") && Object.hasOwn(settings.users, form.get("user"));
    return finish(known
      ? { login: { accountId: form.get("user") } }
      : { error: "access_denied", error_description: "Nobody signed in" });
  }
  const grant = grantId
    ? await provider.Grant.find(grantId)
    : new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
  const { missingOIDCScope = [], missingResourceScopes = {} } = prompt.details;
  for (const scope of missingOIDCScope) grant.addOIDCScope(scope);
  for (const [resource, scopes] of Object.entries(missingResourceScopes)) {
    grant.addResourceScope(resource, scopes.join(" "));
  }
  return finish({ consent: { grantId: await grant.save() } });
}

async function control(request, response) {
  Object.assign(settings, await json(request));
  response.end(JSON.stringify(requests));
}

const serve = provider.callback();
createServer((request, response) => {
  const own = request.url === "/control" ? control : request.url.startsWith("/interaction/") && interact;
  if (!own) return serve(request, response);
  own(request, response).catch((error) => response.writeHead(500).end(String(error)));
}).listen(port, "127.0.0.1", () => console.log(`Listening on ${issuer}`));
