// Offers the issuer's sign-in if the gateway has one, and asks for a key.

import { get } from "./api.js";
import { keepKey } from "./credential.js";
import { h } from "./dom.js";
import { beginSignIn, signInOffer } from "./oauth.js";
import { button, field, problem } from "./widgets.js";

// `notice` says why the form is shown. With `askAgain`, the issuer asks anew who is there.
export function signInForm(signedIn, { notice, askAgain }) {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const intro = h("p.muted", "The console shows and does what your roles allow.");
  const submit = h("button.primary", "Sign in");
  const outcome = h("div", notice && problem(notice));
  const fail = (error) => outcome.replaceChildren(problem(error.message));
  async function onsubmit(event) {
    event.preventDefault();
    keepKey(key.value.trim());
    try {
      await get("v1/identity");
      signedIn();
    } catch (error) {
      keepKey(null);
      fail(error);
    }
  }
  signInOffer().then((offer) => {
    if (!offer) return;
    const begin = () => beginSignIn(offer, askAgain).catch(fail);
    const withIssuer = button(`Sign in with ${new URL(offer.issuer).hostname}`, begin, "primary");
    intro.after(withIssuer);
    submit.className = "plain";
    if (!key.value) withIssuer.focus();
  });
  return h(
    "form.card.stack.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    intro,
    field("API key or token", key, "It stays in this tab, until you close it."),
    outcome,
    submit,
  );
}
