// One request's calls, nested calls and attempts, as a waterfall drawn from the audit log.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { count, duration, moment, plural, who } from "./format.js";
import { badge, card, empty, heading, jsonBlock, skillLink, tag, toneOf } from "./widgets.js";

const MOST_RECORDS = 1000;

export function tracePage(page, id) {
  const top = (below) =>
    heading({
      above: h("a", { href: "#/audit" }, "Audit"),
      title: "Trace",
      beside: h("span.mono.muted.prose", id),
      below,
    });
  update(page.root, top());
  // Polled, since a trace grows while its calls run, and another gateway may not have written its rows yet.
  page.poll(3, async () => {
    const { records: newestFirst, cursor, hidden } = await get("v1/audit", { trace_id: id, limit: MOST_RECORDS });
    const records = newestFirst.toReversed();
    if (!records.length) {
      return update(page.root, top(), empty("No such trace", "It is not among the skills that you administer."));
    }
    const spans = spansOf(records);
    const from = Math.min(...spans.map((span) => span.start));
    const length = Math.max(...spans.map((span) => span.start + span.ms)) - from || 1;
    const calls = plural(records.filter((record) => ["call", "replay"].includes(record.kind)).length, "call");
    update(
      page.root,
      top(`${moment(records[0].at)}, by ${who(records[0].caller, records[0].user)}`),
      hidden > 0 &&
        h(
          "p.notice",
          `Not shown: ${plural(hidden, "more record")} of this trace, of skills that you do not administer.`,
        ),
      cursor &&
        h("p.notice", `This trace is too large to show whole. These are its latest ${count(records.length)} records.`),
      card(
        "Waterfall",
        `${calls} in ${duration(length)}`,
        h(
          "div.waterfall",
          h(
            "div.span.scale",
            h("span"),
            h(
              "div.times",
              [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", duration(part * length))),
            ),
          ),
          spans.map((span) => spanRow(span, from, length)),
        ),
      ),
      records.filter((record) => record.kind === "chat").map(chatCard),
    );
  });
}

function chatCard({ id, model, offered = [], input_tokens: input, output_tokens: output }) {
  return h(
    "div",
    { key: id },
    card(
      "Offered to the model",
      `${model ?? ""} · ${count(input)} tokens in, ${count(output)} out`,
      h(
        "div.row.wrap.padded",
        offered.length
          ? offered.map(({ skill, version }) => h("span", skillLink(skill), " ", h("span.mono.muted", version)))
          : "No skill.",
        h("a.push", { href: "#/explain" }, "Why these?"),
      ),
    ),
  );
}

// In the order of the tree: a call, its attempts, then the calls that it made.
function spansOf(records) {
  const ids = new Set(records.map((record) => record.id));
  const children = Map.groupBy(records, (record) => (ids.has(record.parent) ? record.parent : null));
  const below = (parent, depth) =>
    (children.get(parent) ?? []).flatMap((record) => [
      {
        key: record.id,
        name:
          record.kind === "call"
            ? h("b", record.skill)
            : `${record.kind} ${record.skill}${record.kind === "approval" ? ` by ${record.user ?? record.caller}` : ""}`,
        marks: [
          record.purpose !== record.kind && record.purpose,
          record.replayed ? "from the record, not run again" : record.resumed && "resumed",
        ],
        note: record.version,
        outcome: record.outcome,
        start: milliseconds(record.at),
        ms: (record.seconds ?? 0) * 1000,
        depth,
        detail: record,
      },
      ...(record.attempts ?? record.model_requests ?? []).map((attempt, place) => ({
        key: `${record.id} ${place}`,
        name: h("span.muted", `${record.kind === "chat" ? "model request" : "attempt"} ${place + 1}`),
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

function spanRow({ key, name, marks = [], note, outcome, start, ms, depth, detail, minor }, from, length) {
  const vars = { start: (start - from) / length, share: ms / length };
  return h(
    "details",
    { key },
    h(
      minor ? "summary.span.minor" : "summary.span",
      h("span.label", { vars: { depth } }, name, " ", h("span.mono.muted", note), " ", marks.filter(Boolean).map(tag)),
      h("span.track", h(`i.${toneOf(outcome)}`, { vars })),
      h("span.number", ms > 0 && duration(ms)),
      h("span", (!minor || outcome !== "success") && badge(outcome)),
      detail.stage && h("small.failure.muted.prose", `At ${detail.stage}: ${detail.message}`),
    ),
    jsonBlock(detail),
  );
}
