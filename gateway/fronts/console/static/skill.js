// One skill: its versions and instances, a form to call it, and what has changed.

import { get, skillPath } from "./api.js";
import { comparison } from "./comparison.js";
import { h, update } from "./dom.js";
import { moment, shares, who } from "./format.js";
import { healthOf, isWell } from "./health.js";
import { rolloutCard } from "./rollouts.js";
import { routeActions, switchAction } from "./route_actions.js";
import { callForm } from "./try_call.js";
import { badge, card, empty, heading, splitBar, table, tag } from "./widgets.js";

const HISTORY_ROWS = 8;
const INSTANCES_SHOWN = 12;

export function skillPage(page, name) {
  const admin = page.administers(name);
  const [top, bottom] = [h("div.stack"), h("div.stack")];
  const [form, compare] = [callForm(page, name), comparison(name)];
  const middle = h("div.columns", { hidden: true }, form.element, compare.element);
  page.root.append(top, middle, bottom);

  const refresh = page.poll(2, async () => {
    let skill;
    try {
      skill = await get(skillPath(name));
    } catch (error) {
      if (!["unknown_skill", "forbidden"].includes(error.code)) throw error;
      middle.hidden = true;
      update(bottom);
      // Each refusal is audited, so it is not asked for again and again.
      page.leave();
      return update(top, empty(`Cannot show ${name}`, error.message));
    }
    const health = healthOf(skill);
    const rollout = admin && skill.rollout && (await get(skillPath(name, "rollout")));
    update(top,
      heading({
        above: h("a", { href: "#/" }, "Skills"),
        title: name,
        beside: [badge(health.state), h("span.muted", health.cause)],
        below: skill.description,
        actions: admin && routeActions(skill, refresh),
      }),
      versionsCard(skill, admin && health.state !== "no_route" && refresh),
      rollout && rolloutCard(rollout));
    middle.hidden = false;
    await Promise.all([form.offer(skill.versions), compare.offer(skill.versions)]);
    if (admin && health.state !== "no_route") {
      update(bottom, historyCard(name, (await get(skillPath(name, "history"))).history));
    }
  });
}

// With `changed`, each version can be switched off and on.
function versionsCard(skill, changed) {
  const rows = skill.versions.map((version) =>
    h("tr", { key: version.version },
      h("td", h("div.row", h("b.mono", version.version), notes(version))),
      h("td.number", `${version.weight}%`),
      h("td", tag(version.effect)),
      h("td.wide", instances(version.instances)),
      h("td.number", changed && switchAction(skill, version, changed))));
  return card("Versions", splitBar(skill.versions),
    table(["Version", ">Weight", "Effect", "Instances", ""], rows));
}

function notes(version) {
  const noted = ["stable", "breaking", "disabled", "standing_in"].filter((note) => version[note]);
  return noted.map((note) => badge(note));
}

function instances(all) {
  if (!all.length) return h("span.muted", "None");
  const sickFirst = all.toSorted((a, b) => isWell(a) - isWell(b));
  const chips = sickFirst.slice(0, INSTANCES_SHOWN).map((instance) => {
    const state = !instance.healthy ? "down" : instance.ejected ? "ejected" : "healthy";
    const text = state === "healthy" ? instance.address : `${instance.address} ${state}`;
    return h("span.mono", { title: instance.id }, badge(state, text));
  });
  const left = all.length - chips.length;
  return h("div.row.wrap", chips, left > 0 && h("span.muted", `and ${left} more`));
}

function historyCard(name, history) {
  const rows = history.toSorted((a, b) => b.revision - a.revision).slice(0, HISTORY_ROWS).map((route) =>
    h("tr", { key: route.revision },
      h("td.muted", moment(route.at)),
      h("td", tag(route.action)),
      h("td", shares(route.weights)),
      h("td.wide.prose", route.reason),
      h("td.muted", who(route.by, route.user))));
  const audit = h("a", { href: `#/audit?${new URLSearchParams({ skill: name })}` }, "Audit log");
  return card("Route history", audit, table(["Time", "Change", "Weights", "Reason", "By"], rows));
}
