// The authorization code flow with PKCE. The browser talks to the issuer itself, as a public client.

const PENDING = "skillway.v1.pending";
const TIMEOUT_MS = 15_000;
// For an issuer that does not say how long its token lasts.
const ASSUMED_LIFETIME_SECONDS = 3600;

// The issuer answered with an OAuth error, so asking again would not help.
export class IssuerRefusal extends Error {
  constructor({ error, error_description: description }) {
    super(`The issuer refused the sign-in (${[error, description].filter(Boolean).join(": ")}).`);
  }
}

// The issuer and what to ask it for, or null if the gateway offers no sign-in.
export async function signInOffer() {
  const metadata = await fetchJson(".well-known/oauth-protected-resource").catch(() => null);
  const parameters = metadata?.skillway_sign_in;
  return parameters ? { issuer: metadata.authorization_servers[0], parameters } : null;
}

// Leaves for the issuer's page. With `askAgain`, the issuer does not reuse its own session.
export async function beginSignIn({ issuer, parameters }, askAgain) {
  if (!isSecureContext) throw new Error("A browser allows this sign-in only over HTTPS, or on localhost.");
  const found = await fetchJson(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
  if (found.issuer !== issuer) {
    throw new Error(`The gateway names the issuer ${issuer}, which calls itself ${found.issuer}.`);
  }
  const page = new URL(found.authorization_endpoint);
  const { origin, protocol } = new URL(issuer);
  if (new URL(found.token_endpoint).origin !== origin || !["https:", protocol].includes(page.protocol)) {
    throw new Error(`The console needs a sign-in page with HTTPS, and a token endpoint at ${origin}.`);
  }
  const [state, verifier, redirectUri] = [randomText(), randomText(), location.origin + location.pathname];
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  const query = {
    ...parameters,
    ...(askAgain && { prompt: "login" }),
    response_type: "code",
    redirect_uri: redirectUri,
    state,
    code_challenge: base64Url(new Uint8Array(digest)),
    code_challenge_method: "S256",
  };
  for (const [name, value] of Object.entries(query)) page.searchParams.set(name, value);
  const client = { issuer, parameters, tokenEndpoint: found.token_endpoint };
  sessionStorage.setItem(PENDING, JSON.stringify({ client, state, verifier, redirectUri, hash: location.hash }));
  location.assign(page);
}

// The new login if this load is the issuer's redirect, else null. Restores the page that was open.
export async function finishSignIn() {
  const answer = Object.fromEntries(new URLSearchParams(location.search));
  if (!("code" in answer || "error" in answer)) return null;
  const pending = JSON.parse(sessionStorage.getItem(PENDING));
  const isOurs = pending !== null && pending.state === answer.state;
  // The code must not stay in the history, or in a link that is copied.
  history.replaceState(null, "", location.pathname + (isOurs ? pending.hash : ""));
  if (!isOurs) throw new Error("That sign-in was not started in this tab. Sign in again.");
  sessionStorage.removeItem(PENDING);
  const { client, verifier, redirectUri } = pending;
  // RFC 9207: a code from one issuer must never be sent to another.
  if ((answer.iss ?? client.issuer) !== client.issuer) throw new Error("Another issuer answered that sign-in.");
  if ("error" in answer) throw new IssuerRefusal(answer);
  return requestTokens(client, {
    ...client.parameters,
    grant_type: "authorization_code",
    code: answer.code,
    code_verifier: verifier,
    redirect_uri: redirectUri,
  });
}

export function renew({ client, refreshToken }) {
  // Without `scope`, the issuer grants what it did before, which may be less than was asked for.
  const { scope, ...parameters } = client.parameters;
  return requestTokens(client, { ...parameters, grant_type: "refresh_token", refresh_token: refreshToken });
}

async function requestTokens(client, form) {
  const askedAt = Date.now();
  const answer = await fetchJson(client.tokenEndpoint, { method: "POST", body: new URLSearchParams(form) });
  if (!answer.access_token) throw new Error("The issuer answered without an access token.");
  return {
    client,
    accessToken: answer.access_token,
    refreshToken: answer.refresh_token ?? form.refresh_token,
    expiresAt: askedAt + (Number(answer.expires_in) || ASSUMED_LIFETIME_SECONDS) * 1000,
  };
}

async function fetchJson(url, options) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const reply = await fetch(url, { ...options, signal, redirect: "error" }).catch(() => {
    throw new Error(`${url} did not answer. It may be down, or not allow requests from ${location.origin}.`);
  });
  const answer = await reply.json().catch(() => null);
  if (reply.ok && answer) return answer;
  if ([400, 401].includes(reply.status) && answer?.error) throw new IssuerRefusal(answer);
  throw new Error(`${url} answered ${reply.status}, and not as an OpenID server does.`);
}

const randomText = () => base64Url(crypto.getRandomValues(new Uint8Array(32)));

function base64Url(bytes) {
  return btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
}
