// The audit log, the newest first, with filters.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { duration, moment, who } from "./format.js";
import { badge, button, empty, heading, problem, select, table, traceLink } from "./widgets.js";

const ROWS = 50;
const TEXT_FILTERS = { skill: "Skill", caller: "Caller", user: "User", outcome: "Outcome", trace_id: "Trace id" };
const KINDS = [["", "Everything"], ["call", "Calls"], ["replay", "Replays"], ["approval", "Approvals"], ["route", "Route changes"], ["refusal", "Refusals"]];

export function auditPage(page) {
  const list = h("div");
  const form = h("form.toolbar", { onsubmit: search },
    select({ name: "kind", "aria-label": "Kind", onchange: search }, KINDS, page.query.get("kind")),
    Object.entries(TEXT_FILTERS).map(([name, label]) =>
      h("input", { name, placeholder: label, "aria-label": label, value: page.query.get(name) })),
    h("button.plain", "Filter"));
  page.root.append(heading({ title: "Audit" }), h("section.card", form, list));
  let filters = typed();
  // Where each page that led here began. With none, the newest page is shown.
  let cursors = [];
  let latest = 0;

  function typed() {
    const values = Object.fromEntries([...new FormData(form)].map(([name, text]) => [name, text.trim()]));
    // As the table spells it, or as the API does.
    return { ...values, outcome: values.outcome.toLowerCase().replaceAll(" ", "_") };
  }

  function search(event) {
    event.preventDefault();
    page.remember((filters = typed()));
    turnTo([]);
  }

  function turnTo(wanted) {
    cursors = wanted;
    load().catch((error) => update(list, h("div.padded", problem(error.message))));
  }

  async function load() {
    const turn = ++latest;
    const { records, cursor } = await get("v1/audit", { ...filters, limit: ROWS, cursor: cursors.at(-1) ?? "" });
    if (turn !== latest) return;
    update(list,
      records.length
        ? table(["Time", "Skill", "Outcome", "Detail", "Who", ">Took", "Trace"], records.map(row))
        : empty("No records", "Filters match whole values."),
      h("div.more",
        button("Refresh", () => turnTo(cursors)),
        cursors.length > 0 && button("Newer", () => turnTo(cursors.slice(0, -1))),
        cursor && button("Older", () => turnTo([...cursors, cursor]))));
  }

  // Not polled: rows would run away from the reader, and a filter may search the whole log.
  turnTo([]);
}

function row(record) {
  const detail = record.message ?? (record.arguments == null ? "" : JSON.stringify(record.arguments));
  return h("tr", { key: record.id },
    h("td.muted", moment(record.at)),
    h("td", h("b", (record.skill || record.request || "").slice(0, 64)), " ", h("span.mono.muted", record.version)),
    h("td", badge(record.outcome)),
    h("td.wide", h("p.muted.line", { title: detail.slice(0, 1000) }, detail.slice(0, 300))),
    h("td.muted", who(record.caller, record.user).slice(0, 48)),
    h("td.number", record.seconds !== undefined && duration(record.seconds * 1000)),
    h("td", record.trace_id && traceLink(record.trace_id)));
}
