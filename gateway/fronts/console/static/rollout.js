// One rollout: where it stands, the canary against the stable version, and why each step came.

import { attempt, get, now, send } from "./api.js";
import { replayCard, shadowCard } from "./answer_differences.js";
import { ask, reasonField } from "./dialog.js";
import { h, update } from "./dom.js";
import { evidenceCard } from "./evidence.js";
import { ago, isRolling, moment, span, until, words } from "./format.js";
import { rolloutCharts } from "./rollout_charts.js";
import { nameOf, stepTrack, titleOf, versionsOf } from "./rollout_summary.js";
import { badge, button, card, empty, facts, heading, skillLink, table, tag } from "./widgets.js";

const MOST_SAMPLES = 600;
// Counts start again at each step, and the rates of the first few calls are noise.
const LEAST_PLOTTED = 30;

export function rolloutPage(page, id) {
  const above = () => h("a", { href: "#/rollouts" }, "Rollouts");
  let samples = [];
  update(page.root, heading({ above: above(), title: "Rollout" }));
  const refresh = page.poll(1, async () => {
    const { value: status, error } = await attempt(get(`v1/rollouts/${encodeURIComponent(id)}`));
    if (error?.code === "not_found") {
      page.leave();
      return update(page.root, empty("No such rollout", error.message));
    }
    if (error) throw error;
    const { evidence } = status;
    const active = isRolling(status.state);
    const counted = evidence ? Math.min(evidence.canary.count, evidence.stable.count) : 0;
    if (active && counted >= LEAST_PLOTTED) samples.push({ at: now(), evidence });
    if (samples.length > MOST_SAMPLES) samples = samples.filter((_, place) => place % 2 === 0);
    // The end of the watch after a promotion comes with whatever change ended it, which is not part of the rollout.
    const changes = status.history?.filter((change) => change.event !== "watch_ended");
    const cards = [
      evidenceCard(status, changes ?? []),
      status.replay && replayCard(status),
      status.shadow && shadowCard(status),
    ];
    document.title = `${titleOf(status)} · Rollouts · skillway`;
    update(
      page.root,
      heading({
        above: above(),
        title: status.skills.length > 1 ? titleOf(status) : skillLink(status.skill),
        beside: [h("span.mono.muted.pair.prose", versionsOf(status)), badge(status.state)],
        actions: active && actions(status, refresh),
      }),
      h("section.card.stack.padded", { key: "status" }, h("p.reason.prose", status.reason), stepTrack(status)),
      changes?.length > 0 && h("div.charts", { key: "charts" }, rolloutCharts(status, changes, samples)),
      h(
        "div.columns.uneven",
        { key: "columns" },
        h(
          "div.stack",
          status.steps[status.step] === 0 ? cards.toReversed() : cards,
          status.skills.length > 1 && skillsCard(status),
        ),
        h("div.stack", card("Settings", null, h("div.padded", settings(status))), timeline(changes)),
      ),
    );
  });
}

function settings(status) {
  const { state, deadline, watched_until: watched } = status;
  const due =
    state === "paused"
      ? "Moves back for as long as the rollout is paused"
      : deadline && `${moment(deadline)}, in ${until(deadline)}`;
  return facts([
    ["Started", `${moment(status.started_at)}, ${ago(status.started_at)}`],
    ["Deadline", deadline && due],
    ["Soak", `${span(status.soak * 1000)} a step`],
    ["Judge", status.judge && skillLink(status.judge)],
    ["First", status.first.map(tag)],
    ["Meant to change", status.accept.map(tag)],
    ["Watched until", watched && moment(watched)],
    ["Id", h("span.mono", status.id)],
  ]);
}

function skillsCard({ versions, uncalled }) {
  const rows = versions.map(({ skill, stable, canary }) =>
    h(
      "tr",
      { key: skill },
      h("td.wide.lead", skillLink(skill)),
      h("td.mono", stable),
      h("td.mono", canary),
      h("td", uncalled.includes(skill) && badge("degraded", "Canary not called")),
    ),
  );
  return card("Skills", `${versions.length}, which move together`, table(["Skill", "Stable", "Canary", ""], rows));
}

function timeline(changes) {
  if (!changes) return card("Steps and reasons", null, empty("Not available", "The gateway cannot reach its store."));
  return card(
    "Steps and reasons",
    null,
    h(
      "ol.timeline",
      changes
        .map((change, place) =>
          h(
            "li",
            { key: place },
            h(
              "div.row",
              h("b", `${change.action === "undo" ? "Undone" : words(change.event)}: canary at ${change.weight}%`),
              h("span.muted.small", `${moment(change.at)} · ${change.by}`),
            ),
            h("p.muted.prose", change.reason),
          ),
        )
        .toReversed(),
    ),
  );
}

function actions(status, changed) {
  const [canary, stable] = [nameOf(status, "canary"), nameOf(status, "stable")];
  // Pause and Abort carry only the id, since a step that has just passed is no reason to refuse them.
  const action = (verb, text, { kind, revision } = {}) =>
    button(
      verb,
      () =>
        ask({
          title: `${verb} ${titleOf(status)} ${canary}`,
          text,
          fields: reasonField(),
          confirm: verb,
          kind,
          act: ({ reason }) =>
            send("POST", `v1/rollouts/${status.id}/${verb.toLowerCase()}`, { reason, revision }).then(changed),
        }),
      kind,
    );
  const { revision } = status;
  return [
    status.state === "paused"
      ? action("Resume", resuming(status), { revision })
      : action("Pause", "It stays at this step. If the canary does worse, it is still rolled back."),
    action("Promote", `${canary} replaces ${stable} and gets every call now, without waiting for more evidence.`, {
      revision,
    }),
    action("Abort", `Every call goes back to ${stable}.`, { kind: "danger" }),
  ];
}

function resuming({ changed, sources, step, steps }) {
  const fields = changed.map(({ skill, path }) => `${skill} ${path}`).join(", ");
  return [
    fields && `This accepts the canary's different answers in: ${fields}.`,
    sources[step] === "first"
      ? `The canary gets ${steps[step + 1]}% of all calls at once.`
      : "It goes on to the next step once the evidence allows.",
  ];
}
