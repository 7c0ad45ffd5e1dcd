// How the canary's answers differed from the stable version's, in a replay or a shadow.

import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { badge, card, table } from "./widgets.js";

export function replayCard(status) {
  const { replay } = status;
  const leftOut = replay.left_out.map(({ skill, reason, calls }) =>
    h("li", `${skill}: ${calls ? `${plural(calls, "call")}, ` : ""}${reason}`));
  return card("Replay", replay.done ? "Finished" : "Not finished",
    h("div.padded.stack",
      h("p", `${count(replay.differing)} of ${plural(replay.replayed, "replayed call")} got a different answer.`),
      leftOut.length > 0 && h("div.muted.prose", h("b", "Left out"), h("ul", leftOut))),
    fieldsTable(status, replay.fields));
}

export function shadowCard(status) {
  const { shadow } = status;
  return card("Shadow", `${plural(shadow.copied, "call")} copied`,
    h("p.padded",
      `${count(shadow.differing)} of ${count(shadow.compared)} results differed. `,
      `The canary failed ${count(shadow.canary.failures)} and the stable version ${count(shadow.stable.failures)}.`),
    fieldsTable(status, shadow.fields));
}

// A field in which the stable version differs from itself as often is noise, such as a time.
function fieldsTable({ changed, skills }, fields) {
  const rows = fields.map((field) => {
    const pauses = changed.some(({ skill, path }) => path === field.path && (skills.length === 1 || skill === field.skill));
    return h("tr", { key: `${field.skill} ${field.path}` },
      h("td.wide.lead.mono.prose", skills.length > 1 && `${field.skill} `, field.path, " ", pauses && badge("paused", "Changed")),
      h("td.number", count(field.count)),
      h("td.number", count(field.only_canary)),
      h("td.number", count(field.only_stable)));
  });
  return rows.length > 0 && table(["Field", ">Differed", ">Only the canary", ">Stable from itself"], rows);
}
