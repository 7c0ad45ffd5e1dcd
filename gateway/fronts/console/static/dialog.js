// Asks before a change.
//
// A dialog is not refreshed. What it says and what it sends are both fixed when it opens, and the
// request carries the revision or id that was shown, so the gateway refuses it if that is outdated.

import { h } from "./dom.js";
import { button, field, problem } from "./widgets.js";

const LONGEST_LOCK_MS = 10_000;

export const reasonField = () =>
  field("Reason", h("input", { name: "reason", maxlength: 500 }), "For the history and the audit log.");

// `act` gets the form's values. If it fails, the dialog stays open and says why.
export function ask({ title, text, warning, fields, confirm, kind = "primary", act }) {
  const outcome = h("div");
  const submit = h(`button.${kind}`, confirm);
  const cancel = button("Cancel", () => dialog.close());
  async function onsubmit(event) {
    event.preventDefault();
    // A request that is on its way cannot be called back, so the dialog stays to show its answer.
    submit.disabled = cancel.disabled = true;
    outcome.replaceChildren(h("p.muted", "Sending…"));
    const late = setTimeout(() => {
      outcome.replaceChildren(problem("The gateway has not answered yet. The change may still take effect."));
      cancel.disabled = false;
      cancel.textContent = "Close";
    }, LONGEST_LOCK_MS);
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      outcome.replaceChildren(problem(error.message));
      submit.disabled = cancel.disabled = false;
      submit.focus();
    }
    clearTimeout(late);
  }
  const dialog = open(
    title,
    h(
      "form.stack",
      { onsubmit },
      h("h2", title),
      [text]
        .flat()
        .filter(Boolean)
        .map((paragraph) => h("p.prose", paragraph)),
      warning && h("p.notice", h("b", warning)),
      fields,
      h("div.row.end", cancel, submit),
      outcome,
    ),
  );
  dialog.addEventListener("cancel", (event) => cancel.disabled && event.preventDefault());
}

export function tell(title, content) {
  const dialog = open(
    title,
    h(
      "div.stack",
      h("h2", title),
      content,
      h(
        "div.row.end",
        button("Close", () => dialog.close()),
      ),
    ),
  );
  return dialog;
}

function open(title, content) {
  const dialog = h("dialog", { "aria-label": title }, content);
  dialog.addEventListener("close", () => dialog.remove());
  document.querySelector("dialog")?.close();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
