// One rollout: where it stands, the canary against the stable version, and why each step came.

import { get, now, send, skillPath } from "./api.js";
import { lineChart } from "./chart.js";
import { h, update } from "./dom.js";
import { evidenceCard, shadowCard } from "./evidence.js";
import { ago, clock, duration, percent, shares, who } from "./format.js";
import { isRolling } from "./health.js";
import { stepTrack } from "./rollouts.js";
import { address, ask, badge, button, card, empty, field, heading } from "./widgets.js";

const MOST_SAMPLES = 600;
// Counts start again at each step, and the rates of the first few calls are noise.
const LEAST_PLOTTED = 30;
const FAILURES = ["faults", "invalid_output", "skill_errors"];

export function rolloutPage(page, name) {
  let [samples, changes, stage] = [[], [], ""];
  const refresh = page.poll(1, async () => {
    let status;
    try {
      status = await get(skillPath(name, "rollout"));
    } catch (error) {
      if (!["not_found", "unknown_skill", "forbidden", "conflict"].includes(error.code)) throw error;
      page.leave();
      return update(page.root, empty(`No rollout of ${name} to show`, error.message));
    }
    // The history comes from Consul, so it is read only when there is something new in it.
    const reached = `${status.started_at} ${status.step} ${status.state}`;
    if (reached !== stage) changes = changesOf(status, (await get(skillPath(name, "history"))).history);
    stage = reached;
    const active = isRolling(status.state);
    const { evidence } = status;
    const counted = evidence ? Math.min(evidence.canary.count, evidence.stable.count) : 0;
    if (active && counted >= LEAST_PLOTTED) samples.push({ at: now(), evidence });
    if (samples.length > MOST_SAMPLES) samples = samples.filter((_, place) => place % 2 === 0);
    update(page.root,
      heading({
        above: h("a", { href: "#/rollouts" }, "Rollouts"),
        title: h("a", { href: address("skills", name) }, name),
        beside: [h("span.mono.muted.pair", `${status.stable} → ${status.canary}`), badge(status.state)],
        actions: active && actions(status, refresh),
      }),
      h("section.card.stack.padded",
        h("div.row", h("p.reason.prose", status.reason), h("span.muted.push", `Started ${ago(status.started_at)}`)),
        stepTrack(status)),
      h("div.charts", charts(status, changes, samples)),
      h("div.columns.uneven",
        h("div.stack", evidenceCard(status), status.shadow && shadowCard(status.shadow)),
        timeline(changes)));
  });
}

// The route's revisions from the rollout's start to its end, the oldest first.
function changesOf(status, history) {
  const since = history
    .filter((route) => route.at >= status.started_at)
    .sort((a, b) => a.revision - b.revision);
  const end = isRolling(status.state) ? -1 : since.findLastIndex((route) => route.reason === status.reason);
  return end < 0 ? since : since.slice(0, end + 1);
}

function charts(status, changes, samples) {
  const from = Date.parse(status.started_at);
  const ended = !isRolling(status.state) && changes.length > 0;
  const to = Math.max(from + 1000, ended ? Date.parse(changes.at(-1).at) : now());
  const points = [...recorded(changes, samples[0]?.at ?? Infinity), ...samples]
    .filter(({ at }) => at >= from && at <= to)
    .sort((a, b) => a.at - b.at);
  const both = (pointsOf) =>
    ["stable", "canary"].map((arm) => ({ arm, label: status[arm], points: pointsOf(arm) }));
  const measured = (valueOf) =>
    both((arm) => points.map(({ at, evidence }) => [at, valueOf(evidence, arm)]).filter(([, v]) => v !== null));
  const weights = both((arm) =>
    changes.flatMap((route, place) => {
      const [weight, next] = [(route.weights[status[arm]] ?? 0) / 100, changes[place + 1]];
      return [[Date.parse(route.at), weight], [next ? Date.parse(next.at) : to, weight]];
    }));
  const latency = (evidence, arm) => evidence[arm].latency_ms.p90;
  return [
    lineChart({ title: "Share of traffic", series: weights, from, to, spell: percent, least: 1 }),
    lineChart({ title: "Failures", series: measured(failureRate), from, to, spell: percent, least: 0.04 }),
    lineChart({ title: "Latency, p90", series: measured(latency), from, to, spell: duration, least: 4 }),
  ];
}

// The history has each step's totals. Those of a step that was not sampled span the whole step.
function recorded(changes, sampledSince) {
  return changes.slice(1).flatMap((route, place) => {
    const [began, at] = [Date.parse(changes[place].at), Date.parse(route.at)];
    const evidence = route.figures?.evidence;
    const times = at < sampledSince ? [began, at] : [at];
    return evidence ? times.map((time) => ({ at: time, evidence })) : [];
  });
}

function failureRate(evidence, arm) {
  const rates = evidence.signals.filter((s) => FAILURES.includes(s.name)).map((s) => s[arm].rate);
  return rates.includes(null) ? null : Math.min(1, rates.reduce((sum, rate) => sum + rate, 0));
}

function timeline(changes) {
  return card("Steps and reasons", null,
    h("ol.timeline", changes.toReversed().map((route) =>
      h("li", { key: route.revision },
        h("div.row", h("b", shares(route.weights)), h("span.muted.small.push", `${clock(route.at)} · ${who(route.by, route.user)}`)),
        h("p.muted.prose", route.reason)))));
}

function actions({ skill, state, canary, stable }, changed) {
  const action = (verb, text, kind) => button(verb, () => ask({
    title: `${verb} ${skill} ${canary}`,
    text,
    fields: field("Reason", h("input", { name: "reason", maxlength: 500 }), "For the history."),
    confirm: verb,
    kind,
    act: (body) => send("POST", skillPath(skill, "rollout", verb.toLowerCase()), body).then(changed),
  }), kind);
  return [
    state === "paused"
      ? action("Resume", "It goes on to the next step once the evidence allows.")
      : action("Pause", "It stays at this step. If it does worse, it is still rolled back."),
    action("Promote", `${canary} gets every call now, without waiting for more evidence.`),
    action("Abort", `Every call goes back to ${stable}.`, "danger"),
  ];
}
