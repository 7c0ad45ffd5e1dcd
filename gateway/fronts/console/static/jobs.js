// The viewer's jobs, with their progress. A job is private to the caller and user who started it.

import { attempt, get, queryOf, send } from "./api.js";
import { ask, tell } from "./dialog.js";
import { h, update } from "./dom.js";
import { ago, count, moment } from "./format.js";
import { resultView } from "./result.js";
import {
  address,
  badge,
  button,
  card,
  empty,
  facts,
  heading,
  pager,
  problem,
  select,
  skillLink,
  table,
  traceLink,
} from "./widgets.js";

const ROWS = 50;
const STATES = [
  ["", "All jobs"],
  ["running", "Running"],
  ["waiting", "Waiting"],
  ["done", "Ended"],
  ["cancelled", "Cancelled"],
];
const pathOf = (id) => `v1/jobs/${encodeURIComponent(id)}`;
const hasEnded = ({ state }) => state === "done" || state === "cancelled";

export function jobsPage(page) {
  const { state, user, before } = Object.fromEntries(page.query);
  const list = h("div");
  const form = h(
    "form.toolbar",
    { onsubmit: page.applyFilters },
    select({ name: "state", "aria-label": "State", onchange: page.applyFilters }, STATES, state),
    // Someone who signed in is a user already. A key may have started jobs for any of its users.
    !page.identity.user && [
      h("input", { name: "user", value: user, placeholder: "For user", "aria-label": "User" }),
      h("button.plain", "Filter"),
    ],
  );
  page.root.append(
    heading({ title: "Jobs", below: "Your own jobs of the last seven days. Other people's jobs are private." }),
    h("section.card", form, list),
  );
  const refresh = page.poll(1, async () => {
    const { jobs } = await get("v1/jobs", { state, before, limit: ROWS }, { user });
    const rows = jobs.map((job) =>
      h(
        "tr",
        { key: job.id },
        h(
          "td.lead",
          h("a.name", { href: address("jobs", job.id) + queryOf({ user }) }, job.skill),
          " ",
          h("span.mono.muted", job.version),
        ),
        h("td", stateBadge(job)),
        h("td.wide", (job.progress || job.message !== "") && progress(job)),
        h("td.muted", moment(job.created_at)),
        h("td.number", !hasEnded(job) && cancelButton(job, user, refresh, "quiet")),
      ),
    );
    update(
      list,
      rows.length
        ? table(["Skill", "State", "Progress", "Started", ""], rows)
        : empty("No jobs", "To start one, tick “As a job” in a skill's form."),
      pager(
        before && page.addressWith({ state, user }),
        jobs.length === ROWS && page.addressWith({ state, user, before: jobs.at(-1).id }),
      ),
    );
  });
}

export function jobPage(page, id) {
  const user = page.query.get("user");
  const above = () => h("a", { href: `#/jobs${queryOf({ user })}` }, "Jobs");
  update(page.root, heading({ above: above(), title: "Job" }));
  const refresh = page.poll(1, async () => {
    const { value: job, error } = await attempt(get(pathOf(id), {}, { user }));
    if (error && error.code !== "not_found") throw error;
    if (error || hasEnded(job)) page.leave();
    if (error) return update(page.root, empty("No such job", error.message));
    const waitsForToken = job.state === "waiting" && !job.approval_id;
    const resume = () =>
      send("POST", `${pathOf(id)}/resume`).then(refresh, (refusal) => tell("Resume", problem(refusal.message)));
    update(
      page.root,
      heading({
        above: above(),
        title: skillLink(job.skill),
        beside: [h("span.mono.muted", job.version), stateBadge(job)],
        actions: !hasEnded(job) && [
          waitsForToken && button("Resume with my sign-in", resume),
          cancelButton(job, user, refresh, "danger"),
        ],
      }),
      h(
        "section.card.stack.padded",
        progress(job),
        facts([
          ["Started", moment(job.created_at)],
          ["Last change", ago(job.changed_at)],
          [
            "Waits for",
            job.approval_id &&
              h("a", { href: address("approvals", job.approval_id) + queryOf({ user }) }, "An approval"),
          ],
          ["Trace", page.administers(job.skill) && traceLink(job.trace_id)],
          ["Id", h("span.mono.prose", job.id)],
        ]),
      ),
      job.result && card("Result", null, h("div.padded", resultView(page, job.result, { user, isJobPage: true }))),
    );
  });
}

// A job that has ended has a message only if it failed.
function stateBadge({ state, message }) {
  if (state !== "done") return badge(state);
  return message ? badge("error", "Failed") : badge("success");
}

function progress(job) {
  const { message, done, total } = job.progress ?? {};
  const share = total > 0 && done != null ? Math.min(Math.max(done / total, 0), 1) : null;
  const amounts = done == null ? "" : total == null ? count(done) : `${count(done)} of ${count(total)}`;
  return h(
    "div.progress",
    job.message !== "" && h("p.prose", job.message),
    job.progress && h("div.row", h("span.muted.line", message), h("span.muted.small.push", amounts)),
    share !== null &&
      h(
        "div.bar",
        { role: "progressbar", "aria-valuenow": Math.round(share * 100) },
        h("i.stable", { vars: { share } }),
        h("i", { vars: { share: 1 - share } }),
      ),
  );
}

function cancelButton(job, user, changed, kind) {
  return button(
    "Cancel job",
    () =>
      ask({
        title: `Cancel the job of ${job.skill}`,
        text: `It started at ${moment(job.created_at)}. Its result will say whether anything has taken effect.`,
        confirm: "Cancel job",
        kind: "danger",
        act: () => send("DELETE", pathOf(job.id), "", { user }).then(changed),
      }),
    kind,
  );
}
