// The pieces that pages share.

import { h } from "./dom.js";
import { words } from "./format.js";
import { pretty } from "./json.js";

const LONGEST_SHOWN = 100_000;
const TONES = {
  good: "healthy success promoted passed approved compatible",
  active: "running started",
  warn: "degraded no_route ejected paused blocked approval_required missing_context skill_error "
    + "invalid_arguments rate_limited forbidden unauthenticated unknown_skill too_large",
  bad: "down error rolled_back worse breaking skill_crashed invalid_output outcome_unknown "
    + "unavailable timeout overloaded",
};
const toneByState = new Map(
  Object.entries(TONES).flatMap(([tone, states]) => states.split(" ").map((name) => [name, tone])),
);

export const toneOf = (state) => toneByState.get(state) ?? "plain";
export const badge = (state, text = words(state)) => h(`span.badge.${toneOf(state)}`, text);
export const tag = (text) => h("span.tag", text);
export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
export const skillLink = (name) => h("a.name", { href: address("skills", name) }, name);
export const problem = (message) => h("p.problem", { role: "alert" }, message);

export function traceLink(id, text = id.slice(0, 8)) {
  return h("a.mono", { href: address("traces", id) }, text);
}

export function button(text, onclick, kind = "plain") {
  return h(`button.${kind}`, { type: "button", key: text, onclick }, text);
}

export function heading({ above, title, beside, below, actions }) {
  return h("header.heading",
    h("div",
      above && h("p.above", above),
      h("div.row", h("h1", title), beside),
      below && h("p.below", below)),
    h("div.row", actions));
}

export function card(title, aside, ...content) {
  return h("section.card", { "aria-label": title, key: title },
    h("header", h("h2", title), h("div.row.muted", aside)),
    content);
}

export function tile(label, value, note, tone = "plain") {
  return h(`div.tile.${tone}`, h("span", label), h("strong", value), h("small", note));
}

export function empty(title, ...hint) {
  return h("div.empty", h("strong", title), h("p", hint));
}

// A column whose title starts with ">" holds numbers.
export function table(columns, rows) {
  const titles = columns.map((title) =>
    h(title.startsWith(">") ? "th.number" : "th", { scope: "col" }, title.replace(/^>/, "")));
  return h("div.scroll", h("table", h("thead", h("tr", titles)), h("tbody", rows)));
}

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

export function checkbox(name, label) {
  return h("label.check", h("input", { type: "checkbox", name }), label);
}

export function select(attributes, choices, chosen) {
  return h("select", attributes, options(choices, chosen));
}

// A choice is its value, or a value and its text.
export function options(choices, chosen) {
  return choices.map((choice) => {
    const [value, text = value] = [choice].flat();
    return h("option", { value, key: value, selected: value === chosen }, text);
  });
}

export function jsonBlock(value, longest = LONGEST_SHOWN) {
  const text = pretty(value);
  const left = text.length - longest;
  const shown = left > 0 ? `${text.slice(0, longest)}\n… and ${left} more characters` : text;
  return h("pre", { tabindex: 0 }, shown);
}

// How a skill's calls are divided between its versions.
export function splitBar(versions) {
  const weighted = versions.filter((version) => version.weight);
  const kind = (version) => (version.stable ? "stable" : "canary");
  return h(weighted.length > 1 ? "div.split" : "div.split.whole",
    h("div.bar", weighted.map((v) => h(`i.${kind(v)}`, { vars: { share: v.weight } }))),
    h("div.keys", weighted.map((v) => h("span", v.version, " ", h("b", `${v.weight}%`)))));
}

// Asks before a change. `act` gets the form's values; if it fails, the dialog stays and says why.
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
  const dialog = h("dialog", { "aria-label": title },
    h("form.stack", { onsubmit },
      h("h2", title),
      h("p.muted", text),
      fields,
      outcome,
      h("div.row.end", button("Cancel", () => dialog.close()), submit)));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
