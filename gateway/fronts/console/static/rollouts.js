// The latest rollout of each skill that has had one.

import { get, skillPath } from "./api.js";
import { h, update } from "./dom.js";
import { ago, words } from "./format.js";
import { isRolling } from "./health.js";
import { address, badge, empty, heading, skillLink, table, toneOf } from "./widgets.js";

// Each card costs a request, so the rest are only listed.
const CARDS = 12;

export function rolloutsPage(page) {
  page.poll(3, async () => {
    const skills = (await get("v1/skills")).skills
      .filter((skill) => skill.rollout && page.administers(skill.name))
      .sort((a, b) => urgency(b.rollout) - urgency(a.rollout));
    const rest = skills.slice(CARDS).map(({ name, rollout }) =>
      h("tr", { key: name },
        h("td.wide", skillLink(name)),
        h("td", h("a", { href: address("rollouts", name) }, badge(rollout)))));
    update(page.root,
      heading({ title: "Rollouts" }),
      h("div.cards", (await statusesOf(skills.slice(0, CARDS))).map(rolloutCard)),
      rest.length > 0 && h("section.card", table(["Skill", "Latest rollout"], rest)),
      !skills.length && h("section.card",
        empty("No rollouts yet", "Deploy a new version of a skill, then start one from its page.")));
  });
}

function urgency(state) {
  return isRolling(state) ? 2 : Number(state === "rolled_back");
}

export function statusesOf(skills) {
  return Promise.all(skills.map((skill) => get(skillPath(skill.name, "rollout"))));
}

export function rolloutCard(status) {
  return h("a.card.rollout.stack", { key: status.skill, href: address("rollouts", status.skill) },
    h("div.row.wrap",
      h("b", status.skill),
      h("span.mono.muted", `${status.stable} → ${status.canary}`),
      badge(status.state),
      h("span.muted.small.push", `Started ${ago(status.started_at)}`)),
    stepTrack(status),
    h("p.muted.prose", status.reason));
}

export function stepTrack({ steps, sources, step, state }) {
  return h("ol.steps", { "aria-label": "Steps" }, steps.map((weight, place) => {
    const tone = place < step ? "good" : place === step ? toneOf(state) : "ahead";
    return h(`li.${tone}`, { "aria-current": place === step && "step" }, weight ? `${weight}%` : words(sources[place]));
  }));
}
