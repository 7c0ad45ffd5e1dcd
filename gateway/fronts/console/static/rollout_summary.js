// How a rollout is named and summed up, wherever it appears.

import { h } from "./dom.js";
import { ago, isRolling, until, words } from "./format.js";
import { address, badge, toneOf } from "./widgets.js";

const NAMES_SHOWN = 3;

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
  return h(
    "a.card.rollout.stack",
    { key: status.id, href: address("rollouts", status.id) },
    h(
      "div.row.wrap",
      h("b.prose", titleOf(status)),
      h("span.mono.muted.prose", versionsOf(status)),
      badge(status.state),
      h("span.muted.small.push", deadline ? `Decides within ${until(deadline)}` : `Started ${ago(status.started_at)}`),
    ),
    stepTrack(status),
    h("p.muted.prose", status.reason),
  );
}

export function stepTrack(status) {
  return h(
    "ol.steps",
    { "aria-label": "Steps" },
    status.steps.map((weight, place) => {
      const [tone, note] = stepState(status, place);
      return h(
        `li.${tone}`,
        { "aria-current": place === status.step && "step" },
        weight ? `${weight}%` : words(status.sources[place]),
        " ",
        h("small", note),
      );
    }),
  );
}

function stepState({ steps, step, skipped, state }, place) {
  if (skipped.includes(place)) return ["skipped", "Skipped"];
  if (place < step) return ["good", "Done"];
  if (place > step) return ["ahead", isRolling(state) ? "" : "Not reached"];
  // Only a promotion reaches the last step.
  if (state === "rolled_back" && step === steps.length - 1) return ["bad", "Undone"];
  return [toneOf(state), state === "running" ? "Now" : words(state)];
}
