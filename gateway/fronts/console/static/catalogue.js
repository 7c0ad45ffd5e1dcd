// Every skill that the caller may see, the sick ones first.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { count, plural } from "./format.js";
import { STATES, healthOf, isRolling, isSick, isWell } from "./health.js";
import { rolloutCard, statusesOf } from "./rollouts.js";
import {
  address, badge, button, empty, heading, select, skillLink, splitBar, table, tag, tile,
} from "./widgets.js";

const ROWS = 50;
const ROLLOUT_CARDS = 4;
const FILTERS = new Map([
  ["", ["All skills", () => true]],
  ["sick", ["Need attention", (skill) => isSick(skill.state)]],
  ["rolling", ["Rolling out", (skill) => isRolling(skill.rollout)]],
]);

export function cataloguePage(page) {
  let skills = null;
  let shown = ROWS;
  const search = h("input", {
    type: "search",
    placeholder: "Search names and descriptions   ( / )",
    "aria-label": "Search skills",
    value: page.query.get("q"),
    oninput: narrow,
  });
  const options = [...FILTERS].map(([value, [text]]) => [value, text]);
  const filter = select({ "aria-label": "Show", onchange: narrow }, options, page.query.get("show"));
  const [tiles, rollouts, list] = [h("div.tiles"), h("div.cards"), h("div")];
  const total = h("span.muted", { role: "status" });
  page.root.append(
    heading({ title: "Skills" }),
    tiles,
    rollouts,
    h("section.card", h("form.toolbar", { onsubmit: openFirst }, search, filter, total), list));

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

  function draw() {
    if (!skills) return;
    const found = matching(skills.filter(FILTERS.get(filter.value)[1]), search.value);
    const rows = found.slice(0, shown).map((skill) => row(page, skill));
    update(total, `${count(found.length)} of ${count(skills.length)}`);
    update(list,
      rows.length
        ? table(["Skill", "Health", "Effect", "Traffic", ">Instances"], rows)
        : nothing(skills.length, page.identity),
      found.length > shown && h("div.more", button("Show more", showMore)));
  }

  page.poll(3, async () => {
    skills = (await get("v1/skills")).skills.map((skill) => ({ ...skill, ...healthOf(skill) }));
    skills.sort((a, b) => urgency(a) - urgency(b) || a.name.localeCompare(b.name));
    update(tiles, summary(skills));
    draw();
    const rolling = skills.filter((s) => isRolling(s.rollout) && page.administers(s.name));
    update(rollouts, (await statusesOf(rolling.slice(0, ROLLOUT_CARDS))).map(rolloutCard));
  });
}

function urgency(skill) {
  return 2 * STATES.indexOf(skill.state) + (isRolling(skill.rollout) ? 0 : 1);
}

// Every word must occur. The very name comes first, then names that hold the words.
function matching(skills, query) {
  const wanted = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (!wanted.length) return skills;
  const holds = (text) => wanted.every((word) => text.toLowerCase().includes(word));
  const rank = ({ name }) => (name.toLowerCase() === wanted.join("_") ? 0 : holds(name) ? 1 : 2);
  return skills
    .filter((skill) => holds(`${skill.name} ${skill.description}`))
    .sort((a, b) => rank(a) - rank(b));
}

function summary(skills) {
  const versions = skills.flatMap((skill) => skill.versions);
  const instances = versions.flatMap((version) => version.instances);
  const well = instances.filter(isWell).length;
  const sick = skills.filter((skill) => isSick(skill.state));
  const down = sick.filter((skill) => skill.state === "down").length;
  const rolling = skills.filter((skill) => isRolling(skill.rollout)).length;
  const back = skills.filter((skill) => skill.rollout === "rolled_back").length;
  return [
    tile("Skills", count(skills.length), plural(versions.length, "version")),
    tile("Healthy instances", count(well), `of ${count(instances.length)}`),
    sick.length
      ? tile("Need attention", count(sick.length), `${count(down)} down`, down ? "bad" : "warn")
      : tile("Need attention", "0", "Nothing is sick", "good"),
    tile("Rolling out", count(rolling), `${count(back)} rolled back`, rolling ? "active" : "plain"),
  ];
}

function row(page, skill) {
  const instances = skill.versions.flatMap((version) => version.instances);
  const stable = skill.versions.find((version) => version.stable) ?? skill.versions.at(-1);
  const noted = isRolling(skill.rollout) || skill.rollout === "rolled_back";
  const href = address(page.administers(skill.name) ? "rollouts" : "skills", skill.name);
  const rollout = skill.rollout === "running" ? "Rolling out" : undefined;
  return h("tr", { key: skill.name },
    h("td.wide",
      h("div.row", skillLink(skill.name), noted && h("a", { href }, badge(skill.rollout, rollout))),
      h("p.muted.line", skill.description.slice(0, 300))),
    h("td", badge(skill.state), skill.cause && h("p.muted.small.cause", skill.cause)),
    h("td", stable && tag(stable.effect)),
    h("td", splitBar(skill.versions)),
    h("td.number", `${instances.filter(isWell).length} / ${instances.length}`));
}

function nothing(total, identity) {
  if (!identity.skills.length) {
    return empty("Your roles may call no skill", h("a", { href: "#/approvals" }, "Go to the approvals"));
  }
  return total
    ? empty("No skill matches", "Try fewer words, or another filter.")
    : empty("No skills yet", "Start one with ", h("code", "skillway serve FILE"), ".");
}
