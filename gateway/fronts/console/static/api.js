// The gateway's public API. Paths are relative, so the console also works below a proxy's prefix.

import { bearer } from "./credential.js";
import { parse } from "./json.js";

const READ_SECONDS = 35;
const TRUSTED_SKEW_MS = 2000;
let skew = 0;

class ApiError extends Error {
  // `result` is the gateway's refusal, if it answered at all.
  constructor(message, result) {
    super(message);
    this.result = result;
    this.code = result?.error.code;
  }
}

// The gateway's time: a wall display's own clock may be off.
export const now = () => Date.now() + skew;

export const skillPath = (...parts) => `v1/skills/${parts.map(encodeURIComponent).join("/")}`;

// Leaves out the values that are empty.
export function queryOf(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return query.size ? `?${query}` : "";
}

// `user` is the end user on whose behalf a key asks.
export function get(path, query = {}, { user, seconds = READ_SECONDS } = {}) {
  return exchange(path + queryOf(query), { signal: AbortSignal.timeout(seconds * 1000) }, { user });
}

// A body that is text goes as it is.
export function send(method, path, body = {}, { user, idempotencyKey } = {}) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return exchange(path, { method, body: text }, { user, idempotencyKey });
}

// For one part of a page, whose failure must not hide the other parts. It gives { value } or { error }.
export function attempt(request) {
  return request.then(
    (value) => ({ value }),
    (error) => ({ error }),
  );
}

// The result of a call, whether or not it succeeded.
export function resultOf(request) {
  return request.catch((error) => error.result ?? Promise.reject(error));
}

async function exchange(path, options, { user, idempotencyKey }) {
  const key = await bearer();
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = asBytes(`Bearer ${key}`);
  if (user) headers["X-User-Id"] = asBytes(user);
  if (idempotencyKey) headers["Idempotency-Key"] = idempotencyKey;
  let reply, answer;
  try {
    reply = await fetch(path, { ...options, headers, cache: "no-store" });
    answer = parse(await reply.text());
  } catch {
    const cause = reply ? `A proxy answered ${reply.status}.` : "The gateway did not answer.";
    const doubt = options.method ? " The request may or may not have taken effect." : "";
    throw new ApiError(cause + doubt);
  }
  const ahead = Date.parse(reply.headers.get("date")) - Date.now();
  skew = Math.abs(ahead) > TRUSTED_SKEW_MS ? ahead : 0;
  if (reply.ok) return answer;
  if (!answer?.error?.code) throw new ApiError(`A proxy answered ${reply.status}.`);
  throw new ApiError(answer.error.message, answer);
}

function asBytes(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}
