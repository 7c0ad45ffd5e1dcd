// One request's calls, nested calls and attempts, as a waterfall drawn from the audit log.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { duration, moment, plural, who } from "./format.js";
import { badge, card, empty, heading, jsonBlock, problem, toneOf } from "./widgets.js";

const MOST_RECORDS = 1000;

export async function tracePage(page, id) {
  const top = (below) =>
    heading({ above: h("a", { href: "#/audit" }, "Audit"), title: "Trace", beside: h("span.mono.muted", id), below });
  let found;
  try {
    found = await get("v1/audit", { trace_id: id, limit: MOST_RECORDS });
  } catch (error) {
    return update(page.root, top(), problem(error.message));
  }
  const records = found.records.toReversed();
  if (!records.length) {
    return update(page.root, top(), empty("No such trace", "It is not among the skills that you administer."));
  }
  const spans = spansOf(records);
  const from = Math.min(...spans.map((span) => span.start));
  const length = Math.max(...spans.map((span) => span.start + span.ms)) - from || 1;
  const calls = plural(records.filter((record) => record.kind === "call").length, "call");
  update(page.root,
    top(`${moment(records[0].at)}, by ${who(records[0].caller, records[0].user)}`),
    card("Waterfall", `${found.cursor ? "The latest " : ""}${calls} in ${duration(length)}`,
      h("div.waterfall",
        h("div.span.scale", h("span"), h("div.times", [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", duration(part * length))))),
        spans.map((span) => spanRow(span, from, length)))));
}

// In the order of the tree: a call, its attempts, then the calls that it made.
function spansOf(records) {
  const ids = new Set(records.map((record) => record.id));
  const children = Map.groupBy(records, (record) => (ids.has(record.parent) ? record.parent : null));
  const below = (parent, depth) => (children.get(parent) ?? []).flatMap((record) => [
    {
      name: record.kind === "call" ? h("b", record.skill) : `${record.kind} ${record.skill}`,
      note: record.version,
      outcome: record.outcome,
      start: milliseconds(record.at),
      ms: (record.seconds ?? 0) * 1000,
      depth,
      detail: record,
    },
    ...(record.attempts ?? []).map((attempt, place) => ({
      name: h("span.muted", `attempt ${place + 1}`),
      note: attempt.version === record.version ? "" : attempt.version,
      outcome: attempt.code ?? "success",
      start: attempt.started_at * 1000,
      ms: attempt.seconds * 1000,
      depth: depth + 1,
      detail: attempt,
      minor: true,
    })),
    ...below(record.id, depth + 1),
  ]);
  return below(null, 0);
}

// A Date drops the microseconds, which calls this short need.
function milliseconds(time) {
  return Date.parse(time) + Number(time.match(/\.\d{3}(\d{3})/)?.[1] ?? 0) / 1000;
}

function spanRow({ name, note, outcome, start, ms, depth, detail, minor }, from, length) {
  const vars = { start: (start - from) / length, share: ms / length };
  return h("details",
    h(minor ? "summary.span.minor" : "summary.span",
      h("span.label", { vars: { depth } }, name, " ", h("span.mono.muted", note)),
      h("span.track", h(`i.${toneOf(outcome)}`, { vars })),
      h("span.number", ms > 0 && duration(ms)),
      h("span", (!minor || outcome !== "success") && badge(outcome)),
      detail.stage && h("small.failure.muted.prose", `At ${detail.stage}: ${detail.message}`)),
    jsonBlock(detail));
}
