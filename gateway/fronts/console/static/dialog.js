// Asks before a change.
//
// A dialog is not refreshed. What it says and what it sends are both fixed when it opens, and the
// request carries the revision or id that was shown, so the gateway refuses it if that is outdated.

import { h } from "./dom.js";
import { button, field, problem } from "./widgets.js";

export const reasonField = () =>
  field("Reason", h("input", { name: "reason", maxlength: 500 }), "For the history and the audit log.");

// `act` gets the form's values. If it fails, the dialog stays open and says why.
export function ask({ title, text, fields, confirm, kind = "primary", act }) {
  const outcome = h("div");
  const submit = h(`button.${kind}`, confirm);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      outcome.replaceChildren(problem(error.message));
      submit.disabled = false;
      submit.focus();
    }
  }
  const dialog = open(title,
    h("form.stack", { onsubmit },
      h("h2", title),
      [text].flat().filter(Boolean).map((paragraph) => h("p.prose", paragraph)),
      fields,
      h("div.row.end", button("Cancel", () => dialog.close()), submit),
      outcome));
}

export function tell(title, content) {
  const dialog = open(title,
    h("div.stack", h("h2", title), content, h("div.row.end", button("Close", () => dialog.close()))));
}

function open(title, content) {
  const dialog = h("dialog", { "aria-label": title }, content);
  dialog.addEventListener("close", () => dialog.remove());
  document.querySelector("dialog")?.close();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
