// Calls that wait for a person's yes.

import { get, now, resultOf, send } from "./api.js";
import { h, update } from "./dom.js";
import { ago, span, who } from "./format.js";
import { resultView } from "./try_call.js";
import { badge, button, empty, heading, jsonBlock, problem, skillLink } from "./widgets.js";

const MOST_SETTLED = 50;

export function approvalsPage(page) {
  // A settled call keeps its place, so that another's button never slides under the pointer.
  const entries = new Map();

  async function answer(entry, approve) {
    if (entry.sending) return;
    Object.assign(entry, { sending: true, failure: null });
    draw();
    try {
      entry.result = await resultOf(send("POST", `v1/approvals/${entry.held.id}`, { approve }));
    } catch (error) {
      entry.failure = error.message;
    }
    await refresh();
    entry.sending = false;
    draw();
  }

  function draw() {
    update(page.root,
      heading({ title: "Approvals", below: "A held call runs, as whoever asked, once it is approved." }),
      [...entries.values()].map((entry) => heldCard(page, entry, answer)),
      !entries.size && h("section.card", empty("Nothing is waiting", "Held calls appear here.")));
  }

  const refresh = page.poll(2, async () => {
    const { approvals } = await get("v1/approvals");
    for (const held of approvals.toSorted((a, b) => a.created_at.localeCompare(b.created_at))) {
      entries.set(held.id, Object.assign(entries.get(held.id) ?? {}, { held }));
    }
    const waiting = new Set(approvals.map((held) => held.id));
    for (const [id, entry] of entries) entry.waiting = waiting.has(id);
    const settled = [...entries.values()].filter((entry) => !entry.waiting);
    for (const { held } of settled.slice(0, -MOST_SETTLED)) entries.delete(held.id);
    draw();
  });
}

function heldCard(page, entry, answer) {
  const { held, waiting, sending, result, failure } = entry;
  const left = span(Date.parse(held.expires_at) - now());
  const controls = waiting && !sending
    ? [
      h("span.muted.small", `Expires in ${left}`),
      held.may_decline && button("Decline", () => answer(entry, false)),
      held.may_approve && button(held.state === "approved" ? "Run" : "Approve", () => answer(entry, true), "primary"),
    ]
    : badge("settled", sending ? "Sending…" : result ? "Answered" : "No longer waiting");
  return h("section.card.stack.padded.held", { key: held.id, "aria-label": `Call of ${held.skill}` },
    h("div.row.wrap",
      skillLink(held.skill),
      h("span.mono.muted", held.version),
      h("span.muted.prose", `asked by ${who(held.caller, held.user)}, ${ago(held.created_at)}`),
      h("div.row.push.controls", controls)),
    // Never shortened: a person must be able to read all that they approve.
    jsonBlock(held.arguments, Infinity),
    Object.keys(held.defaults).length > 0 && [h("p.muted.small", "Left to their defaults:"), jsonBlock(held.defaults, Infinity)],
    waiting && h("p.muted.prose", held.message),
    failure && problem(failure),
    h("div", { role: "status" }, result && answerView(page, result)));
}

function answerView(page, result) {
  if (result.error?.code === "approval_required") return h("p.prose", "Your yes is recorded.");
  if (!result.error && !result.instance) return h("p.prose", "Approved and run. Its result goes to its asker.");
  return resultView(page, result);
}
