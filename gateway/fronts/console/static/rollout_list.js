// Every rollout: those under way as cards, and those that have ended as a list.

import { attempt, get } from "./api.js";
import { h, update } from "./dom.js";
import { moment } from "./format.js";
import { rolloutCard, titleOf, versionsOf } from "./rollout_summary.js";
import { address, badge, card, empty, heading, pager, problem, table } from "./widgets.js";

const ROWS = 50;

export function rolloutsPage(page) {
  const { skill, before } = Object.fromEntries(page.query);
  const [underWay, past] = [h("div.cards"), h("div")];
  page.root.append(
    heading({
      above: skill && h("a", { href: "#/rollouts" }, "All rollouts"),
      title: skill ? `Rollouts of ${skill}` : "Rollouts",
    }),
    underWay,
    past,
  );
  page.poll(3, async () => {
    const { rollouts: active } = await get("v1/rollouts", { skill, active: true });
    update(underWay, active.map(rolloutCard));
    const { value, error } = await attempt(get("v1/rollouts", { skill, before, limit: ROWS }));
    if (error) return update(past, card("Ended", null, h("div.padded", problem(error.message))));
    const rows = value.rollouts.filter(({ id }) => !active.some((each) => each.id === id)).map(row);
    update(
      past,
      card(
        "Ended",
        null,
        rows.length
          ? table(["Skills", "Versions", "End", "Reason", "Started"], rows)
          : empty("None yet", "Deploy a new version of a skill, then start a rollout from the skill's page."),
        pager(
          before && page.addressWith({ skill }),
          value.rollouts.length === ROWS && page.addressWith({ skill, before: value.rollouts.at(-1).id }),
        ),
      ),
    );
  });
}

function row(status) {
  return h(
    "tr",
    { key: status.id },
    h("td.lead", h("a.name", { href: address("rollouts", status.id) }, titleOf(status))),
    h("td.mono.muted", versionsOf(status)),
    h("td", badge(status.state)),
    h("td.wide.prose.muted", status.reason),
    h("td.muted", moment(status.started_at)),
  );
}
