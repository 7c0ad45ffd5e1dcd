// How the canary's answers differed from the stable version's, in a replay or a shadow.

import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { badge, card, table } from "./widgets.js";

export function replayCard(status) {
  const { replay } = status;
  const leftOut = replay.left_out.map(({ skill, reason, calls }) =>
    h("li", `${skill}: ${calls ? `${plural(calls, "call")}, ` : ""}${reason}`),
  );
  return card(
    "Replay",
    replay.done ? "Finished" : "Not finished",
    h(
      "div.padded.stack",
      h(
        "p",
        `${count(replay.differing)} of ${plural(replay.replayed, "replayed call")} differed in some field. `,
        verdictOn(status, replay.fields),
      ),
      leftOut.length > 0 && h("div.muted.prose", h("b", "Left out"), h("ul", leftOut)),
    ),
    fieldsTable(status, replay.fields),
  );
}

export function shadowCard(status) {
  const { shadow } = status;
  return card(
    "Shadow",
    `${plural(shadow.copied, "call")} copied`,
    h(
      "p.padded",
      `${count(shadow.differing)} of ${count(shadow.compared)} results differed in some field. `,
      verdictOn(status, shadow.fields),
      `The canary failed ${count(shadow.canary.failures)} and the stable version ${count(shadow.stable.failures)}.`,
    ),
    fieldsTable(status, shadow.fields),
  );
}

function isChanged({ changed, skills }, field) {
  return changed.some(({ skill, path }) => path === field.path && (skills.length === 1 || skill === field.skill));
}

function verdictOn(status, fields) {
  if (fields.some((field) => isChanged(status, field))) return "The fields marked “Changed” have paused the rollout. ";
  return (
    fields.length > 0 &&
    "A field pauses the rollout only if the canary differs clearly more often than two stable runs do. "
  );
}

function fieldsTable(status, fields) {
  const rows = fields.map((field) =>
    h(
      "tr",
      { key: `${field.skill} ${field.path}` },
      h(
        "td.wide.lead.prose",
        h("span.mono", status.skills.length > 1 && `${field.skill} `, field.path),
        " ",
        isChanged(status, field)
          ? badge("paused", "Changed")
          : field.only_canary === 0 && badge("noise", "Varies between runs"),
      ),
      [field.count, field.only_canary, field.only_stable].map((times) =>
        h("td.number", times === undefined ? "–" : count(times)),
      ),
    ),
  );
  return rows.length > 0 && table(["Field", ">Differed", ">Only the canary", ">Only one stable run"], rows);
}
