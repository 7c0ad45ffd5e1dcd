// Asks for a key, on a gateway that has callers.

import { get, keepKey } from "./api.js";
import { h } from "./dom.js";
import { field, problem } from "./widgets.js";

export function signInForm(signedIn) {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const outcome = h("div");
  async function onsubmit(event) {
    event.preventDefault();
    keepKey(key.value.trim());
    try {
      await get("v1/identity");
      signedIn();
    } catch (error) {
      keepKey(null);
      outcome.replaceChildren(problem(error.message));
    }
  }
  return h("form.card.stack.sign-in", { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", "The console shows and does what this key's roles allow."),
    field("API key or token", key, "It stays in this tab, until you close it."),
    outcome,
    h("button.primary", "Sign in"));
}
