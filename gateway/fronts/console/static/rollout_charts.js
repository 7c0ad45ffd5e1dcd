// A rollout over time, from its recorded changes and from what this page has sampled since it opened.

import { now } from "./api.js";
import { lineChart } from "./chart.js";
import { duration, isRolling, percent } from "./format.js";
import { nameOf } from "./rollout_summary.js";

const FAILURES = ["faults", "invalid_output", "skill_errors"];

export function rolloutCharts(status, changes, samples) {
  const from = Date.parse(status.started_at);
  const to = Math.max(from + 1000, isRolling(status.state) ? now() : Date.parse(changes.at(-1).at));
  const points = [...recorded(changes, samples[0]?.at ?? Infinity), ...samples]
    .filter(({ at }) => at >= from && at <= to)
    .sort((a, b) => a.at - b.at);
  const line = (arm, values) => ({ arm, label: nameOf(status, arm), points: values });
  const measured = (valueOf) =>
    ["stable", "canary"].map((arm) =>
      line(
        arm,
        points.map(({ at, evidence }) => [at, valueOf(evidence, arm)]).filter(([, value]) => value !== null),
      ),
    );
  const weights = changes.flatMap(({ at, weight }, place) => {
    const next = changes[place + 1];
    return [
      [Date.parse(at), weight / 100],
      [next ? Date.parse(next.at) : to, weight / 100],
    ];
  });
  const latency = (evidence, arm) => evidence[arm].latency_ms.p90;
  return [
    lineChart({ title: "Weight", series: [line("canary", weights)], from, to, spell: percent, least: 1 }),
    lineChart({ title: "Failures", series: measured(failureRate), from, to, spell: percent, least: 0.04 }),
    lineChart({ title: "Latency, p90", series: measured(latency), from, to, spell: duration, least: 4 }),
  ];
}

// A change has the totals of the step before it. They span that whole step, unless it was sampled.
function recorded(changes, sampledSince) {
  return changes.slice(1).flatMap((change, place) => {
    const [began, at] = [Date.parse(changes[place].at), Date.parse(change.at)];
    const evidence = change.figures?.evidence;
    const times = at < sampledSince ? [began, at] : [at];
    return evidence ? times.map((time) => ({ at: time, evidence })) : [];
  });
}

function failureRate(evidence, arm) {
  const rates = evidence.signals.filter((s) => FAILURES.includes(s.name)).map((s) => s[arm].rate);
  return rates.includes(null)
    ? null
    : Math.min(
        1,
        rates.reduce((sum, rate) => sum + rate, 0),
      );
}
