// What a rollout has been judged on, signal by signal. Each count links to the calls behind it.

import { h } from "./dom.js";
import { count, duration, isRolling, percent, words } from "./format.js";
import { nameOf } from "./rollout_summary.js";
import { auditAddress, badge, card, empty, table } from "./widgets.js";

const SIGNALS = {
  faults: "Faults",
  invalid_arguments: "Model's invalid arguments",
  score: "Mean score",
};

export const signalName = (name) => SIGNALS[name] ?? words(name);

export function evidenceCard(status, changes) {
  // A rollout that a split or a deploy has ended keeps only the counts of its earlier steps.
  const evidence = status.evidence ?? changes.findLast((change) => change.figures)?.figures.evidence;
  const calls = (filters) =>
    auditAddress({
      rollout: status.id,
      skill: status.skills.length === 1 && status.skill,
      since: status.started_at,
      until: !isRolling(status.state) && changes.at(-1)?.at,
      ...filters,
    });
  const promotion = changes.find((change) => change.state === "promoted");
  const since = promotion && afterPromotion(status, promotion);
  const all = h("a", { href: calls({ side: "canary" }) }, "The canary's calls");
  if (!evidence) return card("Evidence", all, since, empty("None to show", "No step's counts are at hand."));
  // A replay ends when its calls are done, and does not time them.
  const isReplay = status.sources[status.step] === "replay";
  const rows = evidence.signals
    .filter((signal) => !(isReplay && signal.slower_than_ms))
    .map((signal) => {
      const filters = signal.slower_than_ms ? { slower_than_ms: signal.slower_than_ms } : { signal: signal.name };
      return h(
        "tr",
        { key: signal.name },
        h(
          "td.lead",
          signal.slower_than_ms
            ? [signalName(signal.name), h("span.muted", `: calls over ${duration(signal.slower_than_ms)}`)]
            : signalName(signal.name),
        ),
        ["canary", "stable"].map((side) => sample(signal, side, calls({ side, ...filters }))),
        h("td", verdict(signal, isRolling(status.state) && !isReplay)),
      );
    });
  const counted = `${count(evidence.canary.count)} canary and ${count(evidence.stable.count)} stable`;
  const picked = [evidence.canary.pick_rate, evidence.stable.pick_rate];
  return card(
    "Evidence",
    [h("span", `${counted} ${evidence.unit} at ${evidence.weight}%`), all],
    since,
    table(["Signal", `Canary ${nameOf(status, "canary")}`, `Stable ${nameOf(status, "stable")}`, "Verdict"], rows),
    !picked.includes(null) &&
      h(
        "p.muted.padded",
        `Models picked the canary in ${percent(picked[0])} of the sessions that were shown it, `,
        `and the stable version in ${percent(picked[1])}.`,
      ),
  );
}

// A promoted version's calls are no evidence any more, but they are why a promotion is undone.
function afterPromotion({ versions, skills, skill }, { at }) {
  const links = [...new Set(versions.map((each) => each.canary))].map((version) =>
    h(
      "a",
      { href: auditAddress({ skill: skills.length === 1 && skill, version, failed: true, since: at }) },
      ` Failures of ${version} since then.`,
    ),
  );
  return h("p.notice.inset", "These counts and the charts of failures and latency end at the promotion.", links);
}

function sample(signal, side, href) {
  const { bad, total, rate } = signal[side];
  if (rate === null) return h("td.muted", "–");
  // The gateway counts a score by what it falls short of 1.
  const isScore = signal.name === "score";
  const share = isScore ? 1 - rate : rate;
  const counts = isScore ? `of ${count(total)}` : `${count(bad)} / ${count(total)}`;
  return h(
    "td",
    h(
      "div.sample",
      h("b", isScore ? share.toFixed(2) : percent(share)),
      h("div.bar", h(`i.${side}`, { vars: { share } }), h("i", { vars: { share: 1 - share } })),
      rate > 0 ? h("a.small", { href, title: "Show these calls" }, counts) : h("small.muted", counts),
    ),
  );
}

function verdict({ verdict, needs }, active) {
  if (verdict === "passed") return badge(verdict);
  if (verdict === "watched") return badge(verdict, "Not required");
  return verdict === "undecided" && active ? badge(verdict, `Needs ${count(needs)} more`) : badge(verdict);
}
