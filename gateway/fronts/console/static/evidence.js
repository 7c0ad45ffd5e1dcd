// What a rollout has been judged on, signal by signal.

import { h } from "./dom.js";
import { count, percent, words } from "./format.js";
import { isRolling } from "./health.js";
import { badge, card, empty, table } from "./widgets.js";

const SIGNALS = {
  faults: "Crashes and timeouts",
  invalid_arguments: "Models' bad arguments",
  latency_p50: "Slower than stable's p50",
  latency_p90: "Slower than stable's p90",
  latency_p99: "Slower than stable's p99",
  // The rate is that of bad answers, as in every other row: 1 minus the mean score.
  score: "Score lost",
};

export function evidenceCard({ evidence, state, canary, stable }) {
  if (!evidence) return card("Evidence", null, empty("None to show", "No step's counts are at hand."));
  const rows = evidence.signals.map((signal) =>
    h("tr", { key: signal.name },
      h("td", SIGNALS[signal.name] ?? words(signal.name)),
      sample("canary", signal.canary),
      sample("stable", signal.stable),
      h("td", verdict(signal, isRolling(state)))));
  const counted = `${count(evidence.canary.count)} canary and ${count(evidence.stable.count)} stable`;
  const picked = [evidence.canary.pick_rate, evidence.stable.pick_rate];
  return card("Evidence", `${counted} ${evidence.unit} at ${evidence.weight}%`,
    table(["Signal", `Canary ${canary}`, `Stable ${stable}`, "Verdict"], rows),
    !picked.includes(null) && h("p.muted.padded",
      `Models picked the canary in ${percent(picked[0])} of the sessions that were shown it, `,
      `and the stable version in ${percent(picked[1])}.`));
}

function sample(arm, { bad, total, rate }) {
  if (rate === null) return h("td.muted", "–");
  return h("td", h("div.sample",
    h("b", percent(rate)),
    h("div.bar", h(`i.${arm}`, { vars: { share: rate } }), h("i", { vars: { share: 1 - rate } })),
    h("small.muted", `${count(bad)} / ${count(total)}`)));
}

function verdict({ verdict, needs }, active) {
  if (verdict === "passed") return badge(verdict, "No worse");
  return verdict === "undecided" && active ? badge(verdict, `Needs ${count(needs)} more`) : badge(verdict);
}

export function shadowCard(shadow) {
  const rows = shadow.fields.map(({ path, count: times }) =>
    h("tr", h("td.wide.mono.prose", path), h("td.number", count(times))));
  return card("Shadow", `${count(shadow.copied)} calls copied`,
    h("p.padded",
      `${count(shadow.differing)} of ${count(shadow.compared)} results differed. `,
      `The canary failed ${count(shadow.canary.failures)} and the stable version ${count(shadow.stable.failures)}.`),
    rows.length > 0 && table(["Field that differed", ">Results"], rows));
}
