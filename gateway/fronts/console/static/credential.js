// The key or the tokens in use. They last as long as the tab, and no other tab or site can read them.

import { IssuerRefusal, renew } from "./oauth.js";

const KEY = "skillway.v1.key";
const LOGIN = "skillway.v1.login";
const RENEW_EARLY_MS = 30_000;
let renewal = null;

export function keepKey(key) {
  sessionStorage.removeItem(LOGIN);
  if (key) sessionStorage.setItem(KEY, key);
  else sessionStorage.removeItem(KEY);
}

// `login` is what oauth.js returns.
export function keepLogin(login) {
  sessionStorage.removeItem(KEY);
  sessionStorage.setItem(LOGIN, JSON.stringify(login));
}

export const savedLogin = () => JSON.parse(sessionStorage.getItem(LOGIN));

// What to send as the bearer token. One that could not be renewed is left for the gateway to refuse.
export async function bearer() {
  const login = savedLogin();
  if (login?.refreshToken && Date.now() > login.expiresAt - RENEW_EARLY_MS) {
    // One at a time, since an issuer may end the sign-in if a refresh token is spent twice.
    renewal ??= renewSaved(login).finally(() => (renewal = null));
    await renewal;
  }
  return savedLogin()?.accessToken ?? sessionStorage.getItem(KEY);
}

async function renewSaved(login) {
  const renewed = await renew(login).catch((error) =>
    error instanceof IssuerRefusal ? { ...login, refreshToken: null } : login,
  );
  // The user may have signed out meanwhile.
  if (savedLogin()?.accessToken === login.accessToken) keepLogin(renewed);
}
