// Every skill that the caller may see, those that need attention first.

import { attempt, get } from "./api.js";
import { h, update } from "./dom.js";
import { count, isRolling, percent, plural, span } from "./format.js";
import { isPointingAt } from "./pointer.js";
import { rolloutCard } from "./rollout_summary.js";
import {
  address,
  auditAddress,
  badge,
  button,
  empty,
  heading,
  outages,
  select,
  skillLink,
  splitBar,
  table,
  tag,
  tile,
} from "./widgets.js";

const ROWS = 50;
const ROLLOUT_CARDS = 4;
const WORST_FIRST = ["down", "degraded", "no_route", "disabled", "healthy"];
const FILTERS = new Map([
  ["", ["All skills", () => true]],
  ["sick", ["Need attention", needsAttention]],
  ["rolling", ["Rolling out", (skill) => isRolling(skill.rollout)]],
]);

export function cataloguePage(page) {
  let [skills, seconds, shown] = [null, 0, ROWS];
  // The names in the table, in their order.
  let listed = [];
  const search = h("input", {
    type: "search",
    placeholder: "Search names and descriptions   ( / )",
    "aria-label": "Search skills",
    value: page.query.get("q"),
    oninput: narrow,
  });
  const options = [...FILTERS].map(([value, [text]]) => [value, text]);
  const filter = select({ "aria-label": "Show", onchange: narrow }, options, page.query.get("show"));
  const [notices, tiles, rollouts, list] = [h("div.stack"), h("div.tiles"), h("div.cards"), h("div")];
  const total = h("span.muted", { role: "status" });
  page.root.append(
    heading({ title: "Skills" }),
    notices,
    tiles,
    rollouts,
    h("section.card", h("form.toolbar", { onsubmit: openFirst }, search, filter, total), list),
  );

  function narrow() {
    shown = ROWS;
    page.remember({ q: search.value, show: filter.value });
    draw();
  }

  function openFirst(event) {
    event.preventDefault();
    list.querySelector("a.name")?.click();
  }

  function showMore() {
    shown += 4 * ROWS;
    draw();
  }

  function draw({ keepOrder = false } = {}) {
    if (!skills) return;
    const found = matching([...skills.values()].filter(FILTERS.get(filter.value)[1]), search.value);
    const names = found.map((skill) => skill.name);
    listed = [...new Set([...(keepOrder ? listed : []), ...names])].filter((name) => skills.has(name)).slice(0, shown);
    const rows = listed.map((name) => row(page, skills.get(name), seconds));
    update(total, `${count(found.length)} of ${count(skills.size)}`);
    update(
      list,
      rows.length
        ? table(["Skill", "Health", "Effect", "Traffic now", ">Calls / min", ">Errors", ">Instances"], rows)
        : nothing(skills.size, page.identity),
      found.length > shown && h("div.more", button("Show more", showMore)),
    );
  }

  page.poll(3, async () => {
    const [listing, report] = await Promise.all([get("v1/skills"), get("v1/health")]);
    const health = new Map(report.skills.map((each) => [each.name, each]));
    const all = listing.skills.filter(({ name }) => health.has(name)).map((s) => ({ ...s, ...health.get(s.name) }));
    all.sort((a, b) => urgency(a) - urgency(b) || a.name.localeCompare(b.name));
    [skills, seconds] = [new Map(all.map((skill) => [skill.name, skill])), report.seconds];
    update(notices, outages(report));
    update(tiles, summary(all, seconds));
    // Rows do not change places while the mouse is among them.
    draw({ keepOrder: isPointingAt(list) });
    if (!page.isAdmin) return;
    const { value } = await attempt(get("v1/rollouts", { active: true }));
    update(rollouts, value?.rollouts.slice(0, ROLLOUT_CARDS).map(rolloutCard));
  });
}

function needsAttention({ state }) {
  return state !== "healthy" && state !== "disabled";
}

function urgency(skill) {
  return 2 * WORST_FIRST.indexOf(skill.state) + (isRolling(skill.rollout) ? 0 : 1);
}

// Every word must occur. An exact name comes first, then names that hold the words.
function matching(skills, query) {
  const wanted = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (!wanted.length) return skills;
  const holds = (text) => wanted.every((word) => text.toLowerCase().includes(word));
  const rank = ({ name }) => (name.toLowerCase() === wanted.join("_") ? 0 : holds(name) ? 1 : 2);
  return skills.filter((skill) => holds(`${skill.name} ${skill.description}`)).sort((a, b) => rank(a) - rank(b));
}

function summary(skills, seconds) {
  const versions = skills.flatMap((skill) => skill.versions);
  const inState = (state) => skills.filter((skill) => skill.state === state).length;
  const sick = skills.filter(needsAttention).length;
  const rolling = skills.filter((skill) => isRolling(skill.rollout)).length;
  const back = skills.filter((skill) => skill.rollout === "rolled_back").length;
  const [calls, errors] = ["calls", "errors"].map((name) => skills.reduce((sum, skill) => sum + skill[name], 0));
  return [
    tile("Skills", count(skills.length), plural(versions.length, "version")),
    skills.some((skill) => skill.calls === null)
      ? tile("Calls a minute", "–", "The store cannot be read", "warn")
      : tile(
          "Calls a minute",
          perMinute(calls, seconds),
          `Mean of the last ${span(seconds * 1000)}; ${percent(errors / (calls || 1))} failed`,
        ),
    tile(
      "Need attention",
      count(sick),
      `${count(inState("down"))} down, ${count(inState("disabled"))} disabled`,
      inState("down") ? "bad" : sick ? "warn" : inState("disabled") ? "plain" : "good",
    ),
    tile("Skills rolling out", count(rolling), `${count(back)} rolled back`, rolling ? "active" : "plain"),
  ];
}

function perMinute(calls, seconds) {
  const rate = (calls * 60) / seconds;
  return count(rate < 10 ? Math.round(rate * 10) / 10 : Math.round(rate));
}

function row(page, skill, seconds) {
  const instances = skill.versions.flatMap((version) => version.instances);
  const healthy = instances.filter((instance) => instance.state === "healthy").length;
  const stable = skill.versions.find((version) => version.stable) ?? skill.versions.at(-1);
  const admin = page.administers(skill.name);
  const noted = isRolling(skill.rollout) || skill.rollout === "rolled_back";
  const href = admin ? address("rollouts", skill.rollout_id) : address("skills", skill.name);
  const rollout = skill.rollout === "running" ? "Rolling out" : undefined;
  return h(
    "tr",
    { key: skill.name },
    h(
      "td.wide.lead",
      h("div.row.wrap.tight", skillLink(skill.name), noted && h("a", { href }, badge(skill.rollout, rollout))),
      h("p.muted.line", skill.description.slice(0, 300)),
    ),
    h("td", badge(skill.state), skill.cause !== "" && h("p.muted.small.cause", skill.cause)),
    h("td", stable && tag(stable.effect)),
    h("td", splitBar(skill.shares, stable?.version)),
    h("td.number", skill.calls === null ? "–" : perMinute(skill.calls, seconds)),
    h("td.number", errorRate(skill, admin && auditAddress({ skill: skill.name, failed: true }))),
    h("td.number", `${healthy} / ${instances.length}`),
  );
}

function errorRate({ calls, errors }, href) {
  if (!calls) return "–";
  return errors && href ? h("a", { href }, percent(errors / calls)) : percent(errors / calls);
}

function nothing(total, identity) {
  if (!identity.skills.length) {
    return empty("Your roles may call no skill", h("a", { href: "#/approvals" }, "Go to the approvals"));
  }
  return total
    ? empty("No skill matches", "Try fewer words, or another filter.")
    : empty("No skills yet", "A skill appears here once its process has registered.");
}
