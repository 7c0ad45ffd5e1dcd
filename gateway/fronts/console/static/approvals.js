// Calls that wait for a person's yes.
//
// A card keeps its place and its height whatever becomes of its call, and new cards go last. So a
// click always lands on the call that it was aimed at.

import { attempt, get, resultOf, send } from "./api.js";
import { tell } from "./dialog.js";
import { h, update } from "./dom.js";
import { ago, count, until, who } from "./format.js";
import { resultView } from "./result.js";
import { address, badge, button, empty, heading, jsonBlock, skillLink } from "./widgets.js";

const LOOKUPS_A_REFRESH = 25;
const pathOf = (id) => `v1/approvals/${encodeURIComponent(id)}`;
const isOpen = (held) => held.state === "waiting" || held.may_approve || held.may_decline;

// With an id, it shows that call alone, also after its end.
export function approvalsPage(page, id) {
  const entries = new Map();
  // The user for whom a key asked, if the link names one.
  const as = { user: page.query.get("user") };
  let [pages, hasMore, missing] = [1, false, null];

  async function answer(entry, approve) {
    if (entry.sending) return;
    Object.assign(entry, { sending: true, failure: null });
    draw();
    const { value: reply, error } = await attempt(resultOf(send("POST", pathOf(entry.held.id), { approve }, as)));
    await lookUp(entry);
    // An approver who may not see the result gets a reply that names no instance.
    if (reply?.instance) entry.result = reply;
    const wasTaken =
      reply?.state && (!reply.error || !approve || reply.instance || reply.error.code === "approval_required");
    entry.failure = wasTaken ? null : (error ?? reply.error).message;
    entry.sending = false;
    draw();
  }

  // Reads what has become of a call. Only its asker is given the result.
  async function lookUp(entry) {
    const { value, error } = await attempt(get(pathOf(entry.held.id), {}, as));
    entry.lookedAt = performance.now();
    if (value) Object.assign(entry, { held: value, result: value.result ?? entry.result });
    if (error?.code === "not_found") {
      entry.held = { ...entry.held, state: "unknown", may_approve: false, may_decline: false, message: error.message };
    }
    entry.settled = error ? error.code === "not_found" : !isOpen(value) && !value.running;
  }

  async function listed() {
    if (id) {
      const { value, error } = await attempt(get(pathOf(id), {}, as));
      if (error && error.code !== "not_found") throw error;
      missing = error;
      if (missing) page.leave();
      return value ? [value] : [];
    }
    const found = [];
    let cursor = null;
    for (let number = 0; number < pages && (cursor || !number); number++) {
      const reply = await get("v1/approvals", { cursor }, as);
      found.push(...reply.approvals.toReversed());
      cursor = reply.cursor;
    }
    hasMore = Boolean(cursor);
    return found;
  }

  function clearAnswered() {
    for (const [key, entry] of entries) if (!isOpen(entry.held) && !entry.sending) entries.delete(key);
    draw();
  }

  function showMore() {
    pages += 1;
    refresh();
  }

  function draw() {
    const all = [...entries.values()];
    update(
      page.root,
      heading({
        above: id && h("a", { href: "#/approvals" }, "Approvals"),
        title: id ? "Approval" : "Approvals",
        below: "Once it is approved, a held call runs as whoever asked for it.",
        actions: !id && button("Clear ended calls", all.some(({ held }) => !isOpen(held)) && clearAnswered),
      }),
      all.map((entry) => heldCard(page, entry, answer)),
      hasMore &&
        h(
          "div.more",
          { key: "more" },
          `${count(all.length)} are shown, and more are waiting.`,
          button("Show more", showMore),
        ),
      !all.length &&
        h(
          "section.card",
          { key: "none" },
          missing ? empty("No such call", missing.message) : empty("Nothing is waiting", "Held calls appear here."),
        ),
    );
  }

  update(page.root, heading({ title: "Approvals" }));
  const refresh = page.poll(2, async () => {
    const began = performance.now();
    const found = await listed();
    for (const held of found) {
      const entry = entries.get(held.id) ?? entries.set(held.id, { lookedAt: 0 }).get(held.id);
      // An answer that was given meanwhile is newer than this list.
      if (entry.lookedAt < began) Object.assign(entry, { held, result: held.result ?? entry.result, settled: false });
    }
    const ids = new Set(found.map((held) => held.id));
    const unlisted = [...entries.values()].filter(
      (entry) => !ids.has(entry.held.id) && !entry.settled && !entry.sending,
    );
    await Promise.all(
      unlisted
        .sort((a, b) => a.lookedAt - b.lookedAt)
        .slice(0, LOOKUPS_A_REFRESH)
        .map(lookUp),
    );
    draw();
  });
}

function heldCard(page, entry, answer) {
  const { held, sending, result, failure } = entry;
  const control = (text, allowed, approve, kind) =>
    button(text, allowed && !sending && (() => answer(entry, approve)), kind);
  const showResult = () => tell(`Result of ${held.skill}`, resultView(page, result));
  const asker = who(held.caller, held.user) + (held.user && !held.user_verified ? " (as the caller says)" : "");
  return h(
    "section.card.stack.padded.held",
    { key: held.id, "aria-label": `Call of ${held.skill}` },
    h(
      "div.row.wrap",
      page.identity.skills.length ? skillLink(held.skill) : h("b.prose", held.skill),
      h("span.mono.muted.prose", held.version),
      h("span.muted.prose", `asked by ${asker}`),
    ),
    // Never shortened: a person must be able to read all that they approve.
    jsonBlock(held.arguments, Infinity),
    Object.keys(held.defaults).length > 0 && [
      h("p.muted.small", "Left to their defaults:"),
      jsonBlock(held.defaults, Infinity),
    ],
    h(
      "div.answer",
      h(
        "div.outcome",
        { role: "status", tabindex: 0 },
        h(
          "div.row.wrap.tight",
          sending
            ? badge("sending", "Sending…")
            : result?.error
              ? badge("error", "Approved, and failed")
              : badge(held.state),
          h(
            "a.muted.small",
            { href: address("approvals", held.id) },
            `Asked ${ago(held.created_at)}`,
            isOpen(held) && `, expires in ${until(held.expires_at)}`,
          ),
          result && button("See the result", showResult, "link"),
        ),
        failure && isOpen(held) ? h("p.refused.prose", failure) : h("p.prose", held.message, approversOf(held)),
      ),
      h(
        "div.row.controls",
        control("Decline", held.may_decline, false, "plain"),
        control("Approve", held.may_approve, true, "primary"),
      ),
    ),
  );
}

function approversOf({ approved_by: approvers, approvers: wanted, state, may_approve: counts }) {
  const names = approvers.map(({ caller, user }) => user ?? caller).join(", ");
  return [
    names && ` The yes came from ${names}.`,
    state === "waiting" &&
      wanted.length > 0 &&
      !counts &&
      " You cannot approve it: that takes such a person, other than the one who asked.",
  ].filter(Boolean);
}
