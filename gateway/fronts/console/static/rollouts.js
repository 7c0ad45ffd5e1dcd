// Every rollout: those under way as cards, and those that have ended as a list.

import { attempt, get } from "./api.js";
import { h, update } from "./dom.js";
import { ago, isRolling, moment, until, words } from "./format.js";
import { address, badge, card, empty, heading, problem, table, toneOf } from "./widgets.js";

const ROWS = 50;
const NAMES_SHOWN = 3;

export function rolloutsPage(page) {
  const { skill, before } = Object.fromEntries(page.query);
  const [underWay, past] = [h("div.cards"), h("div")];
  page.root.append(
    heading({
      above: skill && h("a", { href: "#/rollouts" }, "All rollouts"),
      title: skill ? `Rollouts of ${skill}` : "Rollouts",
    }),
    underWay,
    past);
  page.poll(3, async () => {
    const { rollouts: active } = await get("v1/rollouts", { skill, active: true });
    update(underWay, active.map(rolloutCard));
    const { value, error } = await attempt(get("v1/rollouts", { skill, before, limit: ROWS }));
    if (error) return update(past, card("Ended", null, h("div.padded", problem(error.message))));
    const rows = value.rollouts.filter(({ id }) => !active.some((each) => each.id === id)).map(row);
    const links = [
      before && h("a", { href: page.addressWith({ skill }) }, "Newest"),
      value.rollouts.length === ROWS && h("a", { href: page.addressWith({ skill, before: value.rollouts.at(-1).id }) }, "Older"),
    ].filter(Boolean);
    update(past, card("Ended", null,
      rows.length
        ? table(["Skills", "Versions", "End", "Reason", "Started"], rows)
        : empty("None yet", "Deploy a new version of a skill, then start a rollout from the skill's page."),
      links.length > 0 && h("div.more", links)));
  });
}

function row(status) {
  return h("tr", { key: status.id },
    h("td.lead", h("a.name", { href: address("rollouts", status.id) }, titleOf(status))),
    h("td.mono.muted", versionsOf(status)),
    h("td", badge(status.state)),
    h("td.wide.prose.muted", status.reason),
    h("td.muted", moment(status.started_at)));
}

export function titleOf({ skills }) {
  const left = skills.length - NAMES_SHOWN;
  return skills.slice(0, NAMES_SHOWN).join(", ") + (left > 0 ? ` and ${left} more` : "");
}

// The version of one side, which may differ between the skills of a rollout.
export function nameOf({ versions }, side) {
  const names = [...new Set(versions.map((each) => each[side]))];
  return names.slice(0, NAMES_SHOWN).join(", ") + (names.length > NAMES_SHOWN ? ", …" : "");
}

export const versionsOf = (status) => `${nameOf(status, "stable")} → ${nameOf(status, "canary")}`;

export function rolloutCard(status) {
  const deadline = isRolling(status.state) && status.state !== "paused" && status.deadline;
  return h("a.card.rollout.stack", { key: status.id, href: address("rollouts", status.id) },
    h("div.row.wrap",
      h("b.prose", titleOf(status)),
      h("span.mono.muted.prose", versionsOf(status)),
      badge(status.state),
      h("span.muted.small.push", deadline ? `Decides within ${until(deadline)}` : `Started ${ago(status.started_at)}`)),
    stepTrack(status),
    h("p.muted.prose", status.reason));
}

export function stepTrack(status) {
  return h("ol.steps", { "aria-label": "Steps" }, status.steps.map((weight, place) => {
    const [tone, note] = stepState(status, place);
    return h(`li.${tone}`, { "aria-current": place === status.step && "step" },
      weight ? `${weight}%` : words(status.sources[place]), " ", h("small", note));
  }));
}

function stepState({ steps, step, skipped, state }, place) {
  if (skipped.includes(place)) return ["skipped", "Skipped"];
  if (place < step) return ["good", "Done"];
  if (place > step) return ["ahead", isRolling(state) ? "" : "Not reached"];
  // Only a promotion reaches the last step.
  if (state === "rolled_back" && step === steps.length - 1) return ["bad", "Undone"];
  return [toneOf(state), state === "running" ? "Now" : words(state)];
}
