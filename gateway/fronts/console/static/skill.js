// One skill: its versions and instances, a form to call it, and what has changed.

import { attempt, get, queryOf, skillPath } from "./api.js";
import { comparison } from "./contracts.js";
import { h, update } from "./dom.js";
import { ago, count, isRolling, moment, percent, plural, shares, span, who, words } from "./format.js";
import { rolloutCard } from "./rollout_summary.js";
import { routeActions, switchAction } from "./route_actions.js";
import { callForm } from "./try_call.js";
import {
  auditAddress,
  badge,
  button,
  card,
  empty,
  heading,
  outages,
  problem,
  splitBar,
  table,
  tag,
} from "./widgets.js";

const HISTORY_ROWS = 8;
const INSTANCES_SHOWN = 12;

export function skillPage(page, name) {
  const admin = page.administers(name);
  const above = () => h("a", { href: "#/" }, "Skills");
  const [top, latest, bottom] = [
    h("div.stack", heading({ above: above(), title: name })),
    h("div.stack"),
    h("div.stack"),
  ];
  const [form, compare] = [callForm(page, name), comparison(name)];
  const middle = h("div.columns", { hidden: true }, form.element, compare.element);
  page.root.append(top, latest, middle, bottom);
  let [refusal, rollout, history, wholeHistory] = [null, null, {}, false];

  const refresh = page.poll(2, async () => {
    const report = await get("v1/health", { skill: name });
    const [health] = report.skills;
    // Each refusal is audited, so a skill that is not there is asked for only once.
    if (!health && refusal) return;
    const { value: skill, error } = await attempt(get(skillPath(name)));
    if (error && !["unknown_skill", "forbidden"].includes(error.code)) throw error;
    refusal = error;
    for (const part of [latest, middle, bottom]) part.hidden = Boolean(error);
    if (error) return update(top, empty(`Cannot show ${name}`, error.message));
    if (!health) return;
    // A dialog asks for this when it opens, since the rollout is read after the buttons are drawn.
    skill.activeRollout = () =>
      isRolling(skill.rollout) && (rollout?.id === skill.rollout_id ? rollout : { skills: [] });
    update(
      top,
      heading({
        above: above(),
        title: name,
        beside: [badge(health.state), h("span.muted", health.cause)],
        below: skill.description,
        actions: admin && routeActions(skill, refresh),
      }),
      outages(report),
      versionsCard(
        skill,
        health,
        admin && skill.revision && !skill.disabled && refresh,
        recentCalls(health, report.seconds, admin),
      ),
    );
    await Promise.all([form.offer(skill.versions), compare.offer(skill.versions)]);
    // These need Consul, which may be slow to fail, so the next refresh does not wait for them.
    if (admin && skill.revision) showChanges(skill);
  });

  let reading = false;
  async function showChanges(skill) {
    if (reading) return;
    reading = true;
    if (history.value?.history.at(-1)?.revision !== skill.revision)
      history = await attempt(get(skillPath(name, "history")));
    drawHistory();
    rollout = skill.rollout && (await attempt(get(skillPath(name, "rollout")))).value;
    update(latest, rollout && rolloutCard(rollout));
    reading = false;
  }

  function drawHistory() {
    const showAll = () => {
      wholeHistory = true;
      drawHistory();
    };
    update(bottom, historyCard(name, history, !wholeHistory && showAll));
  }
}

function recentCalls({ name, calls, errors }, seconds, admin) {
  if (calls === null) return "Recent calls are unknown, since the store cannot be read.";
  const failed = `${count(errors)} failed`;
  return [
    `${plural(calls, "call")} in the last ${span(seconds * 1000)}, `,
    admin && errors > 0 ? h("a", { href: auditAddress({ skill: name, failed: true }) }, failed) : failed,
  ];
}

// `changed` is called after a version is disabled or enabled. Without it, there are no such buttons.
function versionsCard(skill, health, changed, calls) {
  const rows = skill.versions.map((version) =>
    h(
      "tr",
      { key: version.version },
      h("td.lead", h("div.row.wrap.tight", h("b.mono", version.version), notes(version))),
      h("td.number", `${version.weight}%`),
      h("td.number", shareNow(health, version.version)),
      h("td", tag(version.effect)),
      h(
        "td.wide",
        instances(
          version.instances,
          health.lost.filter((lost) => lost.version === version.version),
        ),
      ),
      h("td.number", changed && switchAction(skill, version, changed)),
    ),
  );
  const stable = skill.versions.find((version) => version.stable)?.version;
  return card(
    "Versions",
    [h("span", calls), splitBar(health.shares, stable)],
    table(["Version", ">Weight", ">Calls now", "Effect", "Instances", ""], rows),
  );
}

// A breaking version gets only sessions that were shown it, so the two shares can differ.
function shareNow(health, version) {
  const [calls, sessions] = [health.shares, health.session_shares].map((all) => (all[version] ?? 0) / 100);
  return [percent(calls), calls !== sessions && h("p.muted.small", `${percent(sessions)} of new sessions`)];
}

function notes(version) {
  const noted = ["stable", "breaking", "disabled", "withdrawn", "standing_in"].filter((note) => version[note]);
  return noted.map((note) => badge(note));
}

function instances(all, lost) {
  const gone = new Set(lost.map(({ address }) => address));
  const living = all.filter(({ state, address }) => state !== "down" || !gone.has(address));
  const chips = [
    ...lost.map(({ address, at }) => badge("died", `${address} died ${ago(at)}`)),
    ...living
      .toSorted((a, b) => (a.state === "healthy") - (b.state === "healthy"))
      .map(({ state, address }) =>
        badge(state, state === "healthy" ? address : `${address} ${words(state).toLowerCase()}`),
      ),
  ];
  if (!chips.length) return h("span.muted", "None");
  const left = chips.length - INSTANCES_SHOWN;
  return h("div.row.wrap.mono", chips.slice(0, INSTANCES_SHOWN), left > 0 && h("span.muted", `and ${left} more`));
}

// With `showAll`, only the latest changes are shown.
function historyCard(name, { value, error }, showAll) {
  const links = [
    h("a", { href: `#/rollouts${queryOf({ skill: name })}` }, "Rollouts"),
    h("a", { href: auditAddress({ skill: name }) }, "Audit log"),
  ];
  if (error) return card("Route history", links, h("div.padded", problem(error.message)));
  const all = value.history.toReversed();
  const rows = all
    .slice(0, showAll ? HISTORY_ROWS : Infinity)
    .map((route) =>
      h(
        "tr",
        { key: route.revision },
        h("td.muted", moment(route.at)),
        h("td", tag(route.action)),
        h("td", shares(route.weights)),
        h("td.wide.prose", route.reason),
        h("td.muted", who(route.by, route.user)),
      ),
    );
  const older = h("a", { href: auditAddress({ skill: name, kind: "route" }) }, "Older changes are in the audit log");
  return card(
    "Route history",
    links,
    table(["Time", "Change", "Weights", "Reason", "By"], rows),
    rows.length < all.length
      ? h("div.more", button(`Show all ${all.length} changes`, showAll))
      : all.at(-1)?.revision > 1 && h("div.more", older),
  );
}
