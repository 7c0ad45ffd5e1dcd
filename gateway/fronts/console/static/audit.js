// The audit log, the newest first. Filters and the page are all in the address, so Back and links work.

import { attempt, get } from "./api.js";
import { h, update } from "./dom.js";
import { signalName } from "./evidence.js";
import { count, duration, moment, who, words } from "./format.js";
import {
  address,
  auditAddress,
  badge,
  button,
  checkbox,
  empty,
  field,
  heading,
  pager,
  problem,
  select,
  table,
  tag,
  traceLink,
} from "./widgets.js";

const ROWS = 50;
const NARROW_PIXELS = 760;
const TEXT_FILTERS = {
  skill: "Skill",
  version: "Version",
  caller: "Caller",
  user: "User",
  outcome: "Outcome",
  trace_id: "Trace id",
};
const TIME_FILTERS = { since: "From", until: "Until" };
// A link from a rollout's evidence sets these, which have no box of their own.
const ROLLOUT_FILTERS = ["rollout", "side", "signal", "slower_than_ms"];
const KINDS = [
  ["", "Everything"],
  ["call", "Calls"],
  ["chat", "Chats"],
  ["replay", "Replays and shadows"],
  ["approval", "Approvals"],
  ["route", "Route changes"],
  ["refusal", "Refusals"],
];

export function auditPage(page) {
  const { cursor, ...filters } = Object.fromEntries(page.query);
  const list = h("div");
  const form = h(
    "form.filters",
    { onsubmit: search },
    field("Kind", select({ name: "kind", onchange: search }, KINDS, filters.kind)),
    Object.entries(TEXT_FILTERS).map(([name, label]) => field(label, h("input", { name, value: filters[name] }))),
    Object.entries(TIME_FILTERS).map(([name, label]) =>
      field(label, h("input", { name, type: "datetime-local", step: 1, value: localTime(filters[name]) })),
    ),
    checkbox("failed", "Only failures", { value: "true", checked: Boolean(filters.failed), onchange: search }),
    h("button.plain", "Filter"),
  );
  // On a phone the boxes would fill the screen.
  const inUse = Object.keys(filters).length;
  const folded = h(
    "details.folded",
    { open: innerWidth > NARROW_PIXELS },
    h("summary", inUse ? `Filters (${inUse} in use)` : "Filters"),
    form,
  );
  page.root.append(heading({ title: "Audit" }), h("section.card", folded, rolloutNote(filters) ?? "", list));

  function search(event) {
    event.preventDefault();
    const typed = Object.fromEntries([...new FormData(form)].map(([name, text]) => [name, text.trim()]));
    // As the table spells it, or as the API does.
    typed.outcome = typed.outcome.toLowerCase().replaceAll(" ", "_");
    for (const name of Object.keys(TIME_FILTERS)) {
      const isUntouched = Date.parse(typed[name]) === Date.parse(localTime(filters[name]));
      typed[name] = isUntouched ? filters[name] : typed[name] && new Date(typed[name]).toISOString();
    }
    const wanted = auditAddress({
      ...typed,
      ...Object.fromEntries(ROLLOUT_FILTERS.map((name) => [name, filters[name]])),
    });
    if (wanted === location.hash) load();
    else location.hash = wanted;
  }

  async function load() {
    const { value, error } = await attempt(get("v1/audit", { ...filters, limit: ROWS, cursor }));
    if (error) return update(list, h("div.padded", problem(error.message)), h("div.more", button("Try again", load)));
    const none = value.cursor
      ? empty("None so far", "Older records have not been searched yet.")
      : empty("No records", "Filters match whole values.");
    update(
      list,
      value.records.length
        ? table(["Time", "Skill", "Outcome", "Detail", "Who", ">Took", "Trace"], value.records.map(row))
        : none,
      pager(
        cursor && auditAddress(filters),
        value.cursor && auditAddress({ ...filters, cursor: value.cursor }),
        button("Refresh", load),
      ),
    );
  }

  // Not polled: rows would run away from the reader, and a filter may search the whole log.
  load();
}

// As a datetime-local box wants it.
function localTime(time) {
  const at = new Date(time);
  return Number.isNaN(at.getTime()) ? "" : new Date(at - at.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

function rolloutNote({ rollout, side, signal, slower_than_ms: slower }) {
  if (!rollout) return null;
  const which =
    signal === "score"
      ? "scored below 1"
      : signal
        ? `counted under “${signalName(signal)}”`
        : slower
          ? `slower than ${duration(Number(slower))}`
          : "counted";
  return h(
    "p.notice.inset",
    `Calls ${which}${side ? ` on the ${side} side` : ""} in all steps of `,
    h("a", { href: address("rollouts", rollout) }, `rollout ${rollout}`),
    ". ",
    h("a", { href: "#/audit" }, "Clear the filters"),
  );
}

function row(record) {
  const detail = detailOf(record);
  // A call that another attempt rescued says "Success", which alone would hide the failure.
  const rescued = (record.attempts ?? []).filter(
    ({ code }, place, all) => code && (record.outcome === "success" || place < all.length - 1),
  );
  return h(
    "tr",
    { key: record.id },
    h("td.muted", moment(record.at)),
    h(
      "td.lead",
      h("b", (record.skill || record.request || record.kind).slice(0, 64)),
      " ",
      h("span.mono.muted", record.version),
      " ",
      record.purpose && tag(record.purpose),
    ),
    h(
      "td",
      badge(record.outcome),
      rescued.map(({ version, code }) => h("p.small.refused", `${version} first: ${words(code).toLowerCase()}`)),
      record.score !== undefined && h("p.small.muted", `Score ${record.score}`),
    ),
    h("td.wide", h("p.muted.line", { title: detail.slice(0, 1000) }, detail.slice(0, 300))),
    h("td.muted", who(record.caller, record.user).slice(0, 48)),
    h("td.number", record.seconds !== undefined && duration(record.seconds * 1000)),
    h("td", record.trace_id && traceLink(record.trace_id)),
  );
}

function detailOf({ kind, message, arguments: given, offered, input_tokens: input, output_tokens: output }) {
  if (message) return message;
  if (kind === "chat") return `${count(offered?.length ?? 0)} skills offered, ${count(input + output)} tokens`;
  return given == null ? "" : JSON.stringify(given);
}
