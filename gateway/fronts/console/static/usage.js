// Calls, errors and model tokens by caller, user, skill or version.

import { attempt, get } from "./api.js";
import { h, update } from "./dom.js";
import { ago, count, moment, percent, words } from "./format.js";
import { auditAddress, empty, heading, problem, select, table } from "./widgets.js";

const LONGEST_SECONDS = 600;
const GROUPINGS = [
  ["skill", "By skill"],
  ["version", "By version"],
  ["caller", "By caller"],
  ["user", "By user"],
];
const PERIODS = [
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["90d", "Last 90 days"],
];

export async function usagePage(page) {
  const { by = "skill", since = "30d", skill, version } = Object.fromEntries(page.query);
  const periods = PERIODS.some(([value]) => value === since) ? PERIODS : [...PERIODS, since];
  const form = h(
    "form.toolbar",
    { onsubmit: page.applyFilters },
    select({ name: "by", "aria-label": "Group", onchange: page.applyFilters }, GROUPINGS, by),
    select({ name: "since", "aria-label": "Period", onchange: page.applyFilters }, periods, since),
    h("input", { name: "skill", value: skill, placeholder: "Only this skill", "aria-label": "Skill" }),
    h("input", { name: "version", value: version, placeholder: "Only this version", "aria-label": "Version" }),
    h("button.plain", "Filter"),
  );
  const list = h("div", empty("Counting…"));
  page.root.append(
    heading({
      title: "Usage",
      below: "Of the skills that you administer. Model tokens belong to chats, and a chat belongs to no skill.",
    }),
    h("section.card", form, list),
  );
  // Not polled, since it may read the whole audit log.
  const { value: report, error } = await attempt(
    get("v1/usage", { by, since, skill, version }, { seconds: LONGEST_SECONDS }),
  );
  if (error) return update(list, h("div.padded", problem(error.message)));
  update(
    list,
    report.rows.length
      ? table(
          [words(by), ">Calls", ">Errors", ">Chats", ">Tokens in", ">Tokens out", ">Last"],
          report.rows.map((each) => row(page, each, report)),
        )
      : empty("No calls", "Try a longer period."),
    h(
      "p.more.muted",
      `Since ${moment(report.since)}.`,
      report.omitted > 0 && ` ${count(report.omitted)} quieter rows are not shown.`,
    ),
  );
}

function row(page, usage, { by, since }) {
  const { caller, user, skill, version, calls, errors } = { ...Object.fromEntries(page.query), ...usage };
  const name =
    by === "caller" || by === "user"
      ? usage[by]
      : skill && [skill, by === "version" && (version ?? "(no version)")].filter(Boolean).join(" ");
  // The audit log has no filter for "no user" or "no version".
  const link = (text, filters) =>
    usage[by]
      ? h("a", { href: auditAddress({ kind: "call", caller, user, skill, version, since, ...filters }) }, text)
      : text;
  const byCaller = page.addressWith({ by: "caller", since: page.query.get("since"), skill, version });
  const callers = usage.skill && [" ", h("a.small", { href: byCaller }, "Who calls it")];
  return h(
    "tr",
    h(
      "td.wide.lead.prose",
      name ? [h("b", name), callers] : h("span.muted", by === "caller" || by === "user" ? "None named" : "Chats"),
    ),
    h("td.number", calls ? link(count(calls)) : "0"),
    h("td.number", errors ? link(`${count(errors)} (${percent(errors / calls)})`, { failed: true }) : "0"),
    ["chats", "input_tokens", "output_tokens"].map((figure) => h("td.number", count(usage[figure]))),
    h("td.number.muted", ago(usage.last_at)),
  );
}
