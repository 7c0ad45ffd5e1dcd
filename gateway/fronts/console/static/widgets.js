// The pieces that pages share.

import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { percent, words } from "./format.js";
import { pretty } from "./json.js";

const LONGEST_SHOWN = 100_000;
const TONES = {
  good: "healthy success promoted passed approved compatible done offered",
  active: "running started starting waiting",
  warn:
    "degraded no_route disabled ejected not_ready paused blocked approval_required missing_context " +
    "skill_error invalid_arguments rate_limited forbidden unauthenticated unknown_skill too_large " +
    "expired void withdrawn",
  bad:
    "down stuck died error rolled_back worse breaking skill_crashed invalid_output " +
    "outcome_unknown unavailable timeout overloaded declined model_unavailable model_timeout model_refused " +
    "internal_error",
};
const toneByState = new Map(
  Object.entries(TONES).flatMap(([tone, states]) => states.split(" ").map((name) => [name, tone])),
);

export const toneOf = (state) => toneByState.get(state) ?? "plain";
export const badge = (state, text = words(state)) => h(`span.badge.${toneOf(state)}`, text);
export const tag = (text) => h("span.tag", text);
export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
export const auditAddress = (filters) => `#/audit${queryOf(filters)}`;
export const skillLink = (name) => h("a.name", { href: address("skills", name) }, name);
export const problem = (message) => h("p.problem", { role: "alert" }, message);

// What the gateway's health report says of the services that it depends on.
export function outages({ store_up: storeUp, consul_up: consulUp }) {
  return [
    !storeUp &&
      problem(
        "The gateway cannot reach its store. Reads go on, but other calls are refused and recent calls may be missing.",
      ),
    !consulUp &&
      problem(
        "The gateway cannot reach Consul. Calls go on, but new instances are not seen and routes cannot be changed.",
      ),
  ];
}

export function traceLink(id, text = id.slice(0, 8)) {
  return h("a.mono", { href: address("traces", id) }, text);
}

// Without `onclick` it is disabled, and keeps its place so that the buttons beside it do not move.
export function button(text, onclick, kind = "plain") {
  return h(`button.${kind}`, { type: "button", key: text, disabled: !onclick, onclick: onclick || null }, text);
}

// Links to the first page of a list and to the next one, where there is one.
export function pager(newest, older, ...others) {
  const links = [
    ...others,
    newest && h("a.button", { href: newest }, "Newest"),
    older && h("a.button", { href: older }, "Older"),
  ];
  return links.some(Boolean) && h("div.more", links);
}

export function heading({ above, title, beside, below, actions }) {
  return h(
    "header.heading",
    h("div", above && h("p.above", above), h("div.row", h("h1", title), beside), below && h("p.below", below)),
    h("div.row", actions),
  );
}

export function card(title, aside, ...content) {
  return h(
    "section.card",
    { "aria-label": title, key: title },
    h("header", h("h2", title), h("div.row.muted", aside)),
    content,
  );
}

export function tile(label, value, note, tone = "plain") {
  return h(`div.tile.${tone}`, h("span", label), h("strong", value), h("small", note));
}

export function empty(title, ...hint) {
  return h("div.empty", h("strong", title), h("p", hint));
}

// A column whose title starts with ">" holds numbers.
export function table(columns, rows) {
  const names = columns.map((title) => title.replace(/^>/, ""));
  const titles = names.map((name, place) => h(columns[place] === name ? "th" : "th.number", { scope: "col" }, name));
  // On a phone there is no row of titles, so each cell carries its own.
  for (const row of rows) [...row.cells].forEach((cell, place) => (cell.dataset.title = names[place]));
  return h("div.scroll", h("table", h("thead", h("tr", titles)), h("tbody", rows)));
}

// Leaves out the rows that have no value.
export function facts(rows) {
  const given = rows.filter(([, value]) => (Array.isArray(value) ? value.length : value));
  return h(
    "dl",
    given.map(([label, value]) => [h("dt", label), h("dd.row.wrap", value)]),
  );
}

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

export function checkbox(name, label, attributes) {
  return h("label.check", h("input", { type: "checkbox", name, ...attributes }), label);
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

// Where a skill's calls go now. `shares` is the gateway's per cent for each version.
export function splitBar(shares, stable) {
  const served = Object.entries(shares);
  if (!served.length) return h("span.muted", "No calls served");
  const kind = (version) => (version === stable ? "stable" : "canary");
  return h(
    served.length > 1 ? "div.split" : "div.split.whole",
    h(
      "div.bar",
      served.map(([version, share]) => h(`i.${kind(version)}`, { vars: { share } })),
    ),
    h(
      "div.keys",
      served.map(([version, share]) => h("span", version, " ", h("b", percent(share / 100)))),
    ),
  );
}
