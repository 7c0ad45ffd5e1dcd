// Calls, errors and model tokens by caller, user, skill or version.

import { attempt, get } from "./api.js";
import { h, update } from "./dom.js";
import { ago, count, moment, percent, words } from "./format.js";
import { auditAddress, empty, heading, problem, select, table } from "./widgets.js";

const LONGEST_SECONDS = 600;
const GROUPINGS = [["skill", "By skill"], ["version", "By version"], ["caller", "By caller"], ["user", "By user"]];
const PERIODS = [["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"], ["90d", "Last 90 days"]];

export async function usagePage(page) {
  const { by = "skill", since = "30d", skill } = Object.fromEntries(page.query);
  function search(event) {
    event.preventDefault();
    location.hash = page.addressWith(Object.fromEntries(new FormData(form)));
  }
  const periods = PERIODS.some(([value]) => value === since) ? PERIODS : [...PERIODS, since];
  const form = h("form.toolbar", { onsubmit: search },
    select({ name: "by", "aria-label": "Group", onchange: search }, GROUPINGS, by),
    select({ name: "since", "aria-label": "Period", onchange: search }, periods, since),
    h("input", { name: "skill", value: skill, placeholder: "Only this skill", "aria-label": "Skill" }),
    h("button.plain", "Filter"));
  const list = h("div", empty("Counting…"));
  page.root.append(
    heading({ title: "Usage", below: "Of the skills that you administer. Model tokens belong to chats, and a chat belongs to no skill." }),
    h("section.card", form, list));
  // Not polled, since it may read the whole audit log.
  const { value: report, error } = await attempt(get("v1/usage", { by, since, skill }, { seconds: LONGEST_SECONDS }));
  if (error) return update(list, h("div.padded", problem(error.message)));
  update(list,
    report.rows.length
      ? table([words(by), ">Calls", ">Errors", ">Chats", ">Tokens in", ">Tokens out", ">Last"], report.rows.map((each) => row(each, report, skill)))
      : empty("No calls", "Try a longer period."),
    h("p.more.muted", `Since ${moment(report.since)}.`, report.omitted > 0 && ` ${count(report.omitted)} quieter rows are not shown.`));
}

function row(usage, { by, since }, onlySkill) {
  const { caller, user, skill = onlySkill, version, calls, errors } = usage;
  const name = by === "caller" || by === "user" ? usage[by] : skill && [skill, by === "version" && (version ?? "(no version)")].filter(Boolean).join(" ");
  // The audit log has no filter for "no user" or "no version".
  const link = (text, filters) =>
    (usage[by] ? h("a", { href: auditAddress({ kind: "call", caller, user, skill, version, since, ...filters }) }, text) : text);
  return h("tr",
    h("td.wide.lead.prose", name ? h("b", name) : h("span.muted", by === "caller" || by === "user" ? "None named" : "Chats")),
    h("td.number", calls ? link(count(calls)) : "0"),
    h("td.number", errors ? link(`${count(errors)} (${percent(errors / calls)})`, { failed: true }) : "0"),
    ["chats", "input_tokens", "output_tokens"].map((figure) => h("td.number", count(usage[figure]))),
    h("td.number.muted", ago(usage.last_at)));
}
